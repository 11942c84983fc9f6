/* The coordinator's place on disk: a lock, the database, and each job's files under jobs/. */
#pragma once

#include "common/background.h"
#include "common/error.h"

#include <stdint.h>
#include <uv.h>

struct state_directory {
    struct background *brief, *lengthy; /* for a few chunks, and for what may take seconds */
    /* Both are NULL for a private coordinator, whose files are nameless and in memory. */
    char *path, *database;
    int lock;
    int64_t buffered; /* bytes in memory on their way to or from job files */
    int deleting;     /* files that are being deleted, whose room is not free yet */
};

/* Makes the directory if need be, and locks it. `path` may be NULL. Close it even after a failure.
 */
bool state_directory_open(struct state_directory *directory, uv_loop_t *loop, const char *path,
                          struct error *error);
void state_directory_close(struct state_directory *directory);

/* The path of jobs/JOB.KIND, which the caller frees, or NULL for a private coordinator. */
char *state_directory_job_path(const struct state_directory *directory, uint64_t job,
                               const char *kind);

/* Deletes the job files that `wanted` disowns, and returns their number. It blocks. */
int state_directory_sweep(const struct state_directory *directory,
                          bool (*wanted)(void *context, uint64_t job, const char *kind),
                          void *context);

/* Flushes the names of job files, and all that the database has committed. It blocks, and any
 * thread may call it. */
bool state_directory_flush(const struct state_directory *directory, struct error *error);

int64_t state_directory_free_bytes(const struct state_directory *directory);

/* How many bytes one connection may have buffered: plenty, unless many are busy at once. */
int64_t state_directory_allowance(const struct state_directory *directory);
