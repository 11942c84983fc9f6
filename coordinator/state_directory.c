#include "coordinator/state_directory.h"

#include "common/machine.h"
#include "common/memory.h"
#include "common/paths.h"
#include "proto/checksum.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum {
    CONNECTION_BUFFER_LIMIT = 8 * CHUNK_SIZE,
    CROWDED_BYTES = 16 << 20
};

static bool lock(struct state_directory *directory, struct error *error)
{
    char *path = memory_format("%s/lock", directory->path);
    directory->lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    free(path);
    if (directory->lock >= 0 && flock(directory->lock, LOCK_EX | LOCK_NB) == 0)
        return true;
    if (errno == EWOULDBLOCK)
        return error_set(error, STATUS_FAILED,
                         "another coordinator is using %s; stop it, or choose another --state-dir",
                         directory->path);
    return error_set(error, STATUS_FAILED, "cannot lock %s: %s; choose another --state-dir",
                     directory->path, strerror(errno));
}

bool state_directory_open(struct state_directory *directory, uv_loop_t *loop, const char *path,
                          struct error *error)
{
    *directory = (struct state_directory){background_create(loop, 4), background_create(loop, 16),
                                          .lock = -1};
    if (path == NULL)
        return true;
    directory->path = memory_copy_text(path);
    directory->database = memory_format("%s/jobs.db", path);
    char *jobs = memory_format("%s/jobs", path);
    bool made = paths_make_directory(jobs, error);
    free(jobs);
    return made && lock(directory, error);
}

void state_directory_close(struct state_directory *directory)
{
    background_close(directory->brief);
    background_close(directory->lengthy);
    if (directory->lock >= 0)
        close(directory->lock);
    free(directory->path);
    free(directory->database);
}

char *state_directory_job_path(const struct state_directory *directory, uint64_t job,
                               const char *kind)
{
    if (directory->path == NULL)
        return NULL;
    return memory_format("%s/jobs/%" PRIu64 ".%s", directory->path, job, kind);
}

int state_directory_sweep(const struct state_directory *directory,
                          bool (*wanted)(void *context, uint64_t job, const char *kind),
                          void *context)
{
    if (directory->path == NULL)
        return 0;
    char *path = memory_format("%s/jobs", directory->path);
    DIR *listing = opendir(path);
    free(path);
    if (listing == NULL)
        return 0;
    int removed = 0;
    for (struct dirent *entry; (entry = readdir(listing)) != NULL;) {
        char *end;
        uint64_t job = strtoull(entry->d_name, &end, 10);
        if (isdigit((unsigned char)entry->d_name[0]) && entry->d_name[0] != '0' && *end == '.' &&
            !wanted(context, job, end + 1))
            removed += unlinkat(dirfd(listing), entry->d_name, 0) == 0;
    }
    closedir(listing);
    return removed;
}

bool state_directory_flush(const struct state_directory *directory, struct error *error)
{
    /* SQLite holds no lock on its log, so closing this descriptor of it releases none. */
    static const char *const names[] = {"jobs", "jobs.db-wal", "."};
    bool flushed = true;
    for (size_t i = 0; directory->path != NULL && flushed && i < COUNT_OF(names); i++) {
        char *path = memory_format("%s/%s", directory->path, names[i]);
        int descriptor = open(path, O_RDONLY | O_CLOEXEC);
        if (descriptor < 0 || fsync(descriptor) != 0)
            flushed = error_set(error, STATUS_FAILED, "cannot flush %s: %s", path, strerror(errno));
        if (descriptor >= 0)
            close(descriptor);
        free(path);
    }
    return flushed;
}

int64_t state_directory_free_bytes(const struct state_directory *directory)
{
    return directory->path == NULL ? 0 : machine_free_disk(directory->path);
}

int64_t state_directory_allowance(const struct state_directory *directory)
{
    return directory->buffered < CROWDED_BYTES ? CONNECTION_BUFFER_LIMIT : CHUNK_SIZE;
}
