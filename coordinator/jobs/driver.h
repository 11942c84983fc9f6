/* Carries out what a job's life cycle decides. Only for use within a pass. */
#pragma once

#include "coordinator/jobs/attempt.h"

/* For whoever moves an attempt's blocks. */
struct attempt_handler {
    /* More of its input is there. With `retry`, reads and writes that failed are to be tried too.
     */
    void (*woken)(void *owner, struct attempt *attempt, bool retry);
    /* It is about to be destroyed. */
    void (*ending)(void *owner, struct attempt *attempt);
    void *owner;
};

void driver_advance(struct job *job, const struct attempt_handler *handler);

/* Stops all work, and leaves the job as the next start can take it up. */
void driver_suspend(struct job *job, const struct attempt_handler *handler);

/* Brings the record's progress up to date, and returns what the job waits for, or NULL. The text
 * lasts until the next call. */
const char *driver_observe(struct job *job);
