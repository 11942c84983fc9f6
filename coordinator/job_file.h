/* One file of a job, shared by counting references. It is opened on first use, and closed or
 * deleted after the last release, all off the loop: so nothing that is still in flight can find it
 * gone, or bring it back. Functions belong to the loop's thread unless they say that they block. */
#pragma once

#include "coordinator/state_directory.h"

struct job_file;

struct job_file *job_file_open(struct state_directory *directory, uint64_t job, const char *kind);

/* Stands for an inherited descriptor, which stays open. */
struct job_file *job_file_lend(struct state_directory *directory, int descriptor);

/* These three accept NULL. The last two clear the pointer. */
struct job_file *job_file_retain(struct job_file *file);
void job_file_release(struct job_file **pointer);
void job_file_discard(struct job_file **file);

/* Sends what is written on to the disk at once, so that a later flush has little to wait for. */
void job_file_write_through(struct job_file *file);

/* `error` is NULL after success. */
typedef void job_file_written(void *context, int64_t size, const struct error *error);

/* Takes over `bytes`, which came from malloc. A file's writes happen and are reported in order. */
void job_file_write(struct job_file *file, int64_t offset, void *bytes, int64_t size,
                    job_file_written *written, void *context);

/* The rest block, and any thread may call them while a reference is held. */

/* Returns -1 on failure. */
int job_file_descriptor(struct job_file *file, struct error *error);
bool job_file_read(struct job_file *file, int64_t offset, void *bytes, int64_t size,
                   struct error *error);
bool job_file_flush(struct job_file *file, struct error *error);

/* The checksum of a range as one block; 0 if it cannot be read, or `*stop` was set. */
uint64_t job_file_checksum(struct job_file *file, int64_t offset, int64_t size,
                           const _Atomic bool *stop);
