/* One job's files, jobs/ID.TOKEN.KIND. No descriptor outlasts the operation that opened it.
 *
 * Whatever changes the files goes through the job's queue, so nothing that is still in flight can
 * bring a deleted file back. Reads need only a reference. */
#pragma once

#include "common/background.h"
#include "coordinator/store/record.h"

/* Threads for a read or write of a few chunks, and for what may take seconds. */
struct file_threads {
    struct background *brief, *lengthy;
};

struct job_files;

/* With a NULL directory the files are nameless and in memory. `threads` is borrowed, and only the
 * queue needs it. */
struct job_files *job_files_create(const char *directory, uint64_t id, uint64_t token,
                                   const struct file_threads *threads);

/* These three belong to the loop's thread. */
struct job_files *job_files_retain(struct job_files *files);
void job_files_release(struct job_files *files);

/* Runs `work` off the loop after all that was queued before it, and then `done` on the loop. */
void job_files_queue(struct job_files *files, bool lengthy, background_step *work,
                     background_step *done, void *context);

/* The rest block, and any thread may call them. Their errors name the file. */

/* The caller frees it. */
char *job_files_path(const struct job_files *files, enum job_file file);

/* `flags` are those of open(). Returns a descriptor, which the caller closes, or -1. */
int job_files_open(struct job_files *files, enum job_file file, int flags, struct error *error);

/* Whether the file is known to be missing, or shorter than `size`. */
bool job_files_lacks(const struct job_files *files, enum job_file file, int64_t size);

/* Closes the descriptor, if there is one, and passes `succeeded` on. */
bool job_files_close(const struct job_files *files, enum job_file file, int descriptor,
                     bool succeeded, struct error *error);

bool job_files_read(struct job_files *files, enum job_file file, int64_t offset, void *bytes,
                    int64_t size, struct error *error);

/* With `eager`, the bytes start for the disk at once, so that a later flush has little to wait for.
 */
bool job_files_write(struct job_files *files, enum job_file file, int64_t offset, const void *bytes,
                     int64_t size, bool eager, struct error *error);

/* Flushes the files' contents and names. After a failure, they are next read from the disk itself.
 */
bool job_files_flush(struct job_files *files, file_set set, struct error *error);

/* A file that is not there is no error. */
bool job_files_delete(struct job_files *files, file_set set, struct error *error);

/* Whether `name` is exactly that of a job's file. */
bool job_files_parse_name(const char *name, uint64_t *id, uint64_t *token, enum job_file *file);

/* Flushes one file or directory. */
bool job_files_flush_path(const char *path, struct error *error);
