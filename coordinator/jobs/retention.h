/* What the state directory lets go of. A result that was never fetched is not among it. Only for
 * use within a pass. */
#pragma once

#include "coordinator/jobs/table.h"

enum {
    /* Ended jobs without a result are remembered until there are this many newer ones. */
    HISTORY_LIMIT = 10000
};

/* Deletes results that were last fetched before that time, and the oldest records without one. */
void retention_expire(struct job_table *table, double fetched_before);

/* Deletes fetched results, the earliest first, if that can free `bytes`. Returns whether it did. */
bool retention_make_room(struct job_table *table, int64_t bytes);

/* The bytes of the results of all jobs in that phase. */
int64_t retention_result_bytes(const struct job_table *table, enum job_phase phase);
