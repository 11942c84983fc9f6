#include "coordinator/jobs/retention.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum {
    BATCH = 100 /* jobs that expire at a time */
};

/* Returns false if a client is using the job. */
static bool tell_if_idle(struct job_table *table, uint64_t id, enum life_event_kind kind)
{
    struct job *job = job_table_load(table, id, &(struct error){0});
    if (job == NULL || job->references > 0)
        return false;
    job_table_tell(table, job, kind, NULL);
    return true;
}

static int compare_fetches(const void *first, const void *second)
{
    const struct job_summary *a = first, *b = second;
    return (a->fetched_at > b->fetched_at) - (a->fetched_at < b->fetched_at);
}

/* Returns the bytes that it frees, and stops at `enough` of them or at `most` jobs. */
static int64_t delete_fetched(struct job_table *table, double before, int64_t enough, size_t most)
{
    const job_summaries *index = store_index(table->services->store);
    job_summaries due = {0};
    for (size_t i = 0; i < index->count; i++)
        if (index->items[i].phase == JOB_FETCHED && index->items[i].fetched_at < before)
            *ARRAY_PUSH(&due) = index->items[i];
    if (due.count > 0)
        qsort(due.items, due.count, sizeof *due.items, compare_fetches);
    int64_t freed = 0;
    for (size_t i = 0; i < due.count && i < most && freed < enough; i++) {
        if (!tell_if_idle(table, due.items[i].id, LIFE_EXPIRE))
            continue;
        freed += due.items[i].result_bytes;
        log_info(&table->services->log, "deleted the fetched result of job %" PRIu64,
                 due.items[i].id);
    }
    free(due.items);
    return freed;
}

void retention_expire(struct job_table *table, double fetched_before)
{
    delete_fetched(table, fetched_before, INT64_MAX, BATCH);
    const job_summaries *index = store_index(table->services->store);
    uint64_t old[BATCH];
    size_t seen = 0, count = 0;
    for (size_t i = index->count; i-- > 0 && count < BATCH;)
        if (lifecycle_kept_files(index->items[i].phase) == FILE_BIT(FILE_TASKS) &&
            ++seen > HISTORY_LIMIT)
            old[count++] = index->items[i].id;
    for (size_t i = 0; i < count; i++)
        tell_if_idle(table, old[i], LIFE_FORGET);
}

int64_t retention_result_bytes(const struct job_table *table, enum job_phase phase)
{
    const job_summaries *index = store_index(table->services->store);
    int64_t bytes = 0;
    for (size_t i = 0; i < index->count; i++)
        bytes += index->items[i].phase == phase ? index->items[i].result_bytes : 0;
    return bytes;
}

bool retention_make_room(struct job_table *table, int64_t bytes)
{
    return retention_result_bytes(table, JOB_FETCHED) >= bytes &&
           delete_fetched(table, INFINITY, bytes, SIZE_MAX) >= bytes;
}
