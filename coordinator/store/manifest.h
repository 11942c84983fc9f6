/* A manifest is a job's record in a file: a checksum of 8 bytes, and the record in msgpack. These
 * functions block, and any thread may call them. */
#pragma once

#include "coordinator/store/job_files.h"

/* For the result's manifest, it first gives the outputs their headers. */
bool manifest_write(struct job_files *files, enum job_file file, const struct job_record *record,
                    struct error *error);

/* Fails only if the file cannot be read. If it is `*sound`, the caller releases the record. */
bool manifest_read(struct job_files *files, enum job_file file, struct job_record *record,
                   bool *sound, struct error *error);

/* The checksum of a file's first `size` bytes as one block; 0 if it is shorter. */
bool manifest_sum_file(struct job_files *files, enum job_file file, int64_t size,
                       const _Atomic bool *stop, uint64_t *checksum, struct error *error);

/* Finds which of the files in `set` are not as the record describes them. It fails if one cannot be
 * read, and soon after `*stop` is set. */
bool manifest_verify(struct job_files *files, const struct job_record *record, file_set set,
                     const _Atomic bool *stop, file_set *damaged, struct error *error);
