/* Preloaded by shortage.py.
 *
 * $SHORTAGE_THREADS is the number of threads that a process may have at once, beside its first.
 * While the file $SHORTAGE_FLAG exists, a worker's calls that $SHORTAGE_CALL names (pread or
 * pwrite) fail with EIO, and each adds a byte to that file. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NEXT(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

static atomic_long threads;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved
int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                   void *argument)
{
    const char *limit = getenv("SHORTAGE_THREADS");
    if (limit != NULL && threads >= strtol(limit, NULL, 10))
        return EAGAIN;
    threads++;
    return NEXT(pthread_create)(thread, attributes, run, argument);
}

int pthread_join(pthread_t thread, void **result)
{
    threads--;
    return NEXT(pthread_join)(thread, result);
}

static bool fails(const char *call)
{
    const char *chosen = getenv("SHORTAGE_CALL"), *path = getenv("SHORTAGE_FLAG");
    if (chosen == NULL || path == NULL || strcmp(chosen, call) != 0 ||
        strcmp(program_invocation_short_name, "invgrid-worker") != 0)
        return false;
    int flag = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (flag < 0)
        return false;
    bool noted = write(flag, "x", 1) == 1;
    close(flag);
    errno = EIO;
    return noted;
}

ssize_t pread(int descriptor, void *bytes, size_t count, off_t offset)
{
    return fails("pread") ? -1 : NEXT(pread)(descriptor, bytes, count, offset);
}

ssize_t pwrite(int descriptor, const void *bytes, size_t count, off_t offset)
{
    return fails("pwrite") ? -1 : NEXT(pwrite)(descriptor, bytes, count, offset);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
