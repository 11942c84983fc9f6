/* Preloaded into the coordinator by state.py, where it also stands under SQLite.
 *
 * While the file $FLAKY_FLAG exists, one call on files in $FLAKY_ONE_IN fails with EIO, as drawn
 * from $FLAKY_SEED; with $FLAKY_CALL, only calls of that name do. The process kills itself before
 * its change to a file number $FLAKY_DEATH. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../../common/random.h"

#define ORIGINAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

static atomic_long calls, changes;

static long setting(const char *name)
{
    const char *text = getenv(name);
    return text != NULL ? strtol(text, NULL, 10) : 0;
}

static bool fails(const char *call, bool is_change)
{
    if (is_change && ++changes == setting("FLAKY_DEATH"))
        raise(SIGKILL);
    const char *flag = getenv("FLAKY_FLAG"), *only = getenv("FLAKY_CALL");
    long one_in = setting("FLAKY_ONE_IN");
    if (flag == NULL || one_in == 0 || (only != NULL && strcmp(only, call) != 0) ||
        access(flag, F_OK) != 0 || random_mix(setting("FLAKY_SEED"), calls++) % one_in != 0)
        return false;
    errno = EIO;
    return true;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, bugprone-macro-parentheses)
#define FLAKY(type, name, is_change, parameters, arguments)                                        \
    type name parameters                                                                           \
    {                                                                                              \
        return fails(#name, is_change) ? -1 : ORIGINAL(name) arguments;                            \
    }

#define FLAKY_OPEN(name)                                                                           \
    int name(const char *path, int flags, ...)                                                     \
    {                                                                                              \
        va_list rest;                                                                              \
        va_start(rest, flags);                                                                     \
        mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;                                  \
        va_end(rest);                                                                              \
        return fails(#name, flags & O_CREAT) ? -1 : ORIGINAL(name)(path, flags, mode);             \
    }

FLAKY_OPEN(open)
FLAKY_OPEN(open64)
FLAKY(ssize_t, pread, false, (int file, void *to, size_t size, off_t at), (file, to, size, at))
FLAKY(ssize_t, pread64, false, (int file, void *to, size_t size, off64_t at), (file, to, size, at))
FLAKY(ssize_t, pwrite, true, (int file, const void *from, size_t size, off_t at),
      (file, from, size, at))
FLAKY(ssize_t, pwrite64, true, (int file, const void *from, size_t size, off64_t at),
      (file, from, size, at))
FLAKY(int, fsync, true, (int file), (file))
FLAKY(int, fdatasync, true, (int file), (file))
FLAKY(int, unlink, true, (const char *path), (path))
FLAKY(int, link, true, (const char *from, const char *to), (from, to))
FLAKY(int, rename, true, (const char *from, const char *to), (from, to))
// NOLINTEND(readability-inconsistent-declaration-parameter-name, bugprone-macro-parentheses)
