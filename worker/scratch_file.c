#include "worker/scratch_file.h"

#include "common/memory.h"
#include "common/paths.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define PREFIX ".invgrid-scratch-"

int scratch_file_create(const char *directory)
{
    struct error ignored; /* opening fails too */
    paths_make_directory(directory, &ignored);
    int descriptor = open(directory, O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, 0600);
    if (descriptor >= 0 || (errno != EOPNOTSUPP && errno != EISDIR))
        return descriptor;
    char *path = memory_format("%s/" PREFIX "XXXXXX", directory);
    descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor >= 0)
        unlink(path);
    free(path);
    return descriptor;
}

void scratch_file_sweep(const char *directory)
{
    DIR *listing = opendir(directory);
    if (listing == NULL)
        return;
    for (const struct dirent *entry; (entry = readdir(listing)) != NULL;) {
        struct stat status;
        if (fnmatch(PREFIX "??????", entry->d_name, 0) == 0 &&
            fstatat(dirfd(listing), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            S_ISREG(status.st_mode) && status.st_size == 0 && status.st_uid == geteuid())
            unlinkat(dirfd(listing), entry->d_name, 0);
    }
    closedir(listing);
}
