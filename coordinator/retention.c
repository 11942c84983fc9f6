#include "coordinator/retention.h"

#include "coordinator/jobs.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static bool is_wanted(void *context, uint64_t id, const char *kind)
{
    struct coordinator *coordinator = context;
    struct job_record record;
    struct error error;
    /* Only a job's own record can prove that a file is the coordinator's, and spent. */
    if (!job_store_load(coordinator->store, id, &record, &error))
        return true;
    bool kept = !job_made_file(&record, kind) || job_keeps_file(&record, kind);
    codec_release(&job_record_schema, &record);
    return kept;
}

void retention_remove_orphans(struct coordinator *coordinator)
{
    int count = state_directory_sweep(&coordinator->directory, is_wanted, coordinator);
    if (count > 0)
        log_info(&coordinator->log, "deleted %d files that their jobs no longer need", count);
}

/* NULL if a client is using it. */
static struct job *load_idle(struct coordinator *coordinator, uint64_t id)
{
    struct error ignored;
    struct job *job = jobs_load(coordinator->jobs, id, &ignored);
    return job != NULL && job->references == 0 ? job : NULL;
}

/* Returns the bytes that it frees, and stops at `enough`. */
static int64_t delete_fetched(struct coordinator *coordinator, double before, int64_t enough)
{
    int64_t freed = 0;
    job_ids ids = job_store_list(coordinator->store, LIST_FETCHED, before);
    for (size_t i = 0; i < ids.count && freed < enough; i++) {
        struct job *job = load_idle(coordinator, ids.items[i]);
        if (job == NULL)
            continue;
        freed += job->record.result_bytes;
        job_delete_result(job);
        log_info(&coordinator->log, "deleted the fetched result of job %" PRIu64, ids.items[i]);
    }
    free(ids.items);
    return freed;
}

void retention_expire(struct coordinator *coordinator)
{
    double before = coordinator_time(coordinator) - (double)coordinator->settings.keep_fetched;
    delete_fetched(coordinator, before, INT64_MAX);
    job_ids ids = job_store_list(coordinator->store, LIST_BEYOND_HISTORY, 0);
    for (size_t i = 0; i < ids.count; i++) {
        struct job *job = load_idle(coordinator, ids.items[i]);
        if (job != NULL)
            job_forget(job);
    }
    free(ids.items);
}

bool retention_make_room(struct coordinator *coordinator, int64_t bytes)
{
    if (job_store_result_bytes(coordinator->store, RESULT_FETCHED) < bytes)
        return false;
    for (int64_t freed = 1; bytes > 0 && freed > 0; bytes -= freed)
        freed = delete_fetched(coordinator, INFINITY, bytes);
    return bytes <= 0;
}
