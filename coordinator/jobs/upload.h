/* A job's upload, from chunks to its files. A chunk that cannot be written is held for a retry. */
#pragma once

#include "coordinator/jobs/job.h"

/* Takes over the part's next chunk, which came from malloc. */
void upload_receive(struct job *job, int part, void *bytes, int64_t size, uint64_t checksum);

void upload_retry(struct job *job);
void upload_drop_held(struct job *job);

/* The bytes that have come in and are not yet in the files. */
int64_t upload_backlog(const struct job *job);
int64_t upload_written(const struct job *job);
double upload_share(const struct job *job);
