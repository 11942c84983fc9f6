#pragma once

/* Removes a directory and all that is in it. */
void directory_remove(const char *path);
