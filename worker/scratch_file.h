/* Files without a name, which go with the process however it ends. */
#pragma once

/* Makes the directory too, if need be. Returns a descriptor, or -1 with errno set. */
int scratch_file_create(const char *directory);

/* Where the file system lacks O_TMPFILE, a file has a name for an instant, while it is still empty.
 * This removes those whose process was killed in that instant. */
void scratch_file_sweep(const char *directory);
