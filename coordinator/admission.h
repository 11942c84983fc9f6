/* Whether a job is taken at all, and when it may start. */
#pragma once

#include "coordinator/job.h"

enum {
    UNFINISHED_JOB_LIMIT = 1000,
    /* Left free on the coordinator's disk, for records and timelines. */
    DISK_RESERVE_BYTES = 8 << 20
};

/* Refuses, with the numbers, a job that cannot run. It may delete fetched results to make room:
 * while files are being deleted it fails with STATUS_OK, and should be asked again. */
bool admission_check(struct coordinator *coordinator, const struct submission *submission,
                     struct error *error);

/* Begins a queued job's round, or sets its obstacle, or fails it. */
void admission_try_start(struct job *job);
