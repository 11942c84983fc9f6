#include "invctl/formats/temporary.h"

#include "common/machine.h"
#include "common/memory.h"
#include "common/paths.h"
#include "common/text.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    LINK_DEPTH_LIMIT = 40
};

static char *fresh_name(const char *directory)
{
    return memory_format("%s/.invgrid-%016" PRIx64, directory, machine_random_id());
}

static int open_spool(const char *directory, struct error *error)
{
    int descriptor = open(directory, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (descriptor < 0 && errno == EOPNOTSUPP) {
        char *name = fresh_name(directory);
        descriptor = open(name, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
        if (descriptor >= 0)
            unlink(name);
        free(name);
    }
    if (descriptor < 0)
        error_format(error, STATUS_FAILED, "cannot make a temporary file in %s: %s", directory,
                     strerror(errno));
    return descriptor;
}

int temporary_spool(const char *directory, struct error *error)
{
    char *path = directory ? memory_copy_text(directory) : paths_default(PATH_SCRATCH_DIRECTORY);
    int descriptor = paths_make_directory(path, error) ? open_spool(path, error) : -1;
    free(path);
    return descriptor;
}

bool temporary_check_room(int descriptor, int64_t bytes, struct error *error)
{
    struct statvfs disk;
    /* Some file systems state no size at all. */
    if (fstatvfs(descriptor, &disk) != 0 || disk.f_blocks == 0 ||
        (double)disk.f_bavail * (double)disk.f_frsize >= (double)bytes)
        return true;
    return error_set(error, STATUS_FAILED, "it needs %s of disk, but only %s is free",
                     text_bytes(bytes).text,
                     text_bytes((int64_t)(disk.f_bavail * disk.f_frsize)).text);
}

bool temporary_reserve(int descriptor, int64_t bytes, struct error *error)
{
    if (!temporary_check_room(descriptor, bytes, error))
        return false;
    if (TEMP_FAILURE_RETRY(fallocate(descriptor, 0, 0, bytes)) == 0 ||
        (errno == EOPNOTSUPP && ftruncate(descriptor, bytes) == 0))
        return true;
    return error_set(error, STATUS_FAILED, "cannot reserve %s: %s", text_bytes(bytes).text,
                     strerror(errno));
}

static char *directory_of(const char *path)
{
    char *copy = memory_copy_text(path);
    char *directory = memory_copy_text(dirname(copy));
    free(copy);
    return directory;
}

/* Unlike realpath, this follows a link to a file that does not exist yet. */
static void follow_links(struct draft *draft)
{
    char link[PATH_MAX];
    for (int depth = 0; depth < LINK_DEPTH_LIMIT; depth++) {
        ssize_t length = readlink(draft->target, link, sizeof link - 1);
        if (length < 0)
            return;
        link[length] = '\0';
        free(draft->target);
        draft->target = link[0] == '/' ? memory_copy_text(link)
                                       : memory_format("%s/%s", draft->directory, link);
        free(draft->directory);
        draft->directory = directory_of(draft->target);
    }
}

bool draft_locate(struct draft *draft, const char *path, struct error *error)
{
    *draft = (struct draft){
        .descriptor = -1, .target = memory_copy_text(path), .directory = directory_of(path)};
    follow_links(draft);
    draft->name = fresh_name(draft->directory);
    if (access(draft->target, W_OK) != 0 && errno != ENOENT)
        return error_set(error, STATUS_BAD_INPUT, "%s", strerror(errno));
    if (access(draft->directory, W_OK | X_OK) != 0)
        return error_set(error, STATUS_BAD_INPUT, "directory %s: %s", draft->directory,
                         strerror(errno));
    return true;
}

static bool creation_failed(const struct draft *draft, struct error *error)
{
    return error_set(error, STATUS_BAD_INPUT, "cannot make a file in %s: %s", draft->directory,
                     strerror(errno));
}

bool draft_create(struct draft *draft, struct error *error)
{
    draft->descriptor = open(draft->directory, O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);
    if (draft->descriptor < 0 && errno == EOPNOTSUPP)
        return draft_create_named(draft, error);
    return draft->descriptor >= 0 || creation_failed(draft, error);
}

/* The child of a threaded process: only async-signal-safe calls. It keeps no other descriptor, so
 * that it holds nobody's pipe or socket open, and it outlives signals sent to the whole group. */
static _Noreturn void sweep_after_parent(const char *name, int pipe_end)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    dup2(pipe_end, STDIN_FILENO);
    closefrom(STDIN_FILENO + 1);
    char byte;
    while (read(STDIN_FILENO, &byte, 1) < 0 && errno == EINTR)
        continue;
    unlink(name);
    _exit(0);
}

bool draft_create_named(struct draft *draft, struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return creation_failed(draft, error);
    pid_t janitor = fork();
    if (janitor == 0)
        sweep_after_parent(draft->name, ends[0]);
    close(ends[0]);
    if (janitor < 0) {
        close(ends[1]);
        return creation_failed(draft, error);
    }
    setpgid(janitor, janitor);
    draft->janitor = janitor;
    draft->janitor_pipe = ends[1];
    struct stat old;
    mode_t mode = stat(draft->target, &old) == 0 ? 0600 : 0666;
    draft->descriptor = open(draft->name, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode);
    return draft->descriptor >= 0 || creation_failed(draft, error);
}

static void inherit_permissions(const struct draft *draft)
{
    struct stat old;
    if (stat(draft->target, &old) != 0)
        return;
    bool same_group = fchown(draft->descriptor, old.st_uid, old.st_gid) == 0 ||
                      fchown(draft->descriptor, (uid_t)-1, old.st_gid) == 0;
    /* What one group was allowed must not pass to another. */
    mode_t mode = old.st_mode & ACCESSPERMS;
    fchmod(draft->descriptor, same_group ? mode : (mode & ~S_IRWXG) | (mode & S_IRWXO) << 3);
}

static bool link_in(const struct draft *draft)
{
    char path[sizeof "/proc/self/fd/-2147483648"];
    snprintf(path, sizeof path, "/proc/self/fd/%d", draft->descriptor);
    return linkat(AT_FDCWD, path, AT_FDCWD, draft->name, AT_SYMLINK_FOLLOW) == 0;
}

bool draft_publish(struct draft *draft, struct error *error)
{
    inherit_permissions(draft);
    /* NFS reports a full disk only when the data is flushed, which closing would do anyway. */
    bool named = draft->janitor != 0 ? fdatasync(draft->descriptor) == 0 : link_in(draft);
    if (named && rename(draft->name, draft->target) == 0)
        return true;
    error_format(error, STATUS_FAILED, "%s", strerror(errno));
    unlink(draft->name);
    return false;
}

void draft_close(struct draft *draft)
{
    if (draft->descriptor >= 0)
        close(draft->descriptor);
    if (draft->janitor != 0) {
        close(draft->janitor_pipe);
        TEMP_FAILURE_RETRY(waitpid(draft->janitor, NULL, 0));
    }
    free(draft->target);
    free(draft->directory);
    free(draft->name);
}
