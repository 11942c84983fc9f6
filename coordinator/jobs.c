#include "coordinator/jobs.h"

#include "common/machine.h"
#include "common/text.h"
#include "coordinator/admission.h"
#include "coordinator/round.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* A crash loses the counters of at most this long. */
#define SAVE_SECONDS 0.1

struct jobs *jobs_create(struct coordinator *coordinator)
{
    struct jobs *jobs = memory_allocate(1, sizeof *jobs);
    jobs->coordinator = coordinator;
    return jobs;
}

struct job *jobs_find(const struct jobs *jobs, uint64_t id)
{
    for (size_t i = 0; i < jobs->open.count; i++)
        if (jobs->open.items[i]->record.id == id && !jobs->open.items[i]->forgotten)
            return jobs->open.items[i];
    return NULL;
}

struct round *jobs_find_round(const struct jobs *jobs, uint64_t id)
{
    for (size_t i = 0; i < jobs->rounds.count; i++)
        if (jobs->rounds.items[i]->id == id)
            return jobs->rounds.items[i];
    return NULL;
}

size_t jobs_count_unfinished(const struct jobs *jobs)
{
    size_t count = 0;
    for (size_t i = 0; i < jobs->open.count; i++)
        count += !job_record_ended(&jobs->open.items[i]->record);
    return count;
}

static struct job *open_job(struct jobs *jobs, const struct job_record *record)
{
    struct job *job = job_create(jobs->coordinator, record);
    *ARRAY_PUSH(&jobs->open) = job;
    return job;
}

struct job *jobs_load(struct jobs *jobs, uint64_t id, struct error *error)
{
    struct job *job = jobs_find(jobs, id);
    struct job_record record;
    if (job == NULL && job_store_load(jobs->coordinator->store, id, &record, error))
        job = open_job(jobs, &record);
    return job;
}

struct job *jobs_add(struct jobs *jobs, const struct submission *submission, struct error *error)
{
    struct coordinator *coordinator = jobs->coordinator;
    struct job_record record = {.id = job_store_next_id(coordinator->store),
                                .submission = *submission,
                                .submitted_at = coordinator_time(coordinator),
                                .uploaded = submission->lent,
                                .edition = machine_random_id()};
    job_store_save(coordinator->store, &record);
    if (!jobs_commit(jobs, error)) {
        error_format(error, STATUS_FAILED,
                     "the coordinator cannot store a job (%s); make room in its state directory",
                     error->message);
        return NULL;
    }
    const struct matrix_layout *a = &submission->request.inputs[0];
    coordinator_note(coordinator, record.id, "submitted by %s: %s, %" PRId64 " x %" PRId64,
                     submission->user, operation_names[submission->request.operation], a->rows,
                     a->columns);
    struct job *job = open_job(jobs, &record);
    admission_try_start(job);
    job_observe(job);
    return job;
}

static void resume(struct job *job)
{
    struct job_record *record = &job->record;
    /* The table of blocks may have lost its end, so a client's place in it means nothing now. */
    record->edition = machine_random_id();
    record->result_bytes = 0;
    for (size_t i = 0; i < job->blocks.count; i++)
        record->result_bytes += shape_bytes(job->blocks.items[i].shape);
    ledger_add_restart(&record->ledger, job_age(job));
    job->input_doubted = record->uploaded;
    if (record->round.id != 0 && record->uploaded) {
        round_resume(job);
    } else {
        record->round.id = 0;
        record->state = JOB_QUEUED;
        admission_try_start(job);
    }
    coordinator_note(job->coordinator, record->id, "goes on after a restart");
}

void jobs_resume(struct jobs *jobs)
{
    job_ids ids = job_store_list(jobs->coordinator->store, LIST_UNFINISHED, 0);
    for (size_t i = 0; i < ids.count; i++) {
        struct error error;
        struct job *job = jobs_load(jobs, ids.items[i], &error);
        if (job != NULL)
            resume(job);
        else
            log_warning(&jobs->coordinator->log, "%s", error.message);
    }
    free(ids.items);
}

bool jobs_recovering(const struct jobs *jobs)
{
    for (size_t i = 0; i < jobs->rounds.count; i++)
        if (jobs->rounds.items[i]->resumed && !jobs->rounds.items[i]->offered)
            return true;
    return false;
}

void jobs_suspend(struct jobs *jobs)
{
    for (size_t i = 0; i < jobs->open.count; i++) {
        struct job *job = jobs->open.items[i];
        job_observe(job);
        job_write_tasks(job);
        if (job->round != NULL)
            round_abandon(job->round);
    }
}

void jobs_destroy(struct jobs *jobs)
{
    for (size_t i = 0; i < jobs->open.count; i++) {
        job_save(jobs->open.items[i]);
        job_destroy(jobs->open.items[i]);
    }
    free(jobs->open.items);
    free(jobs->rounds.items);
    free(jobs);
}

static void mind_upload(struct job *job, double now)
{
    int64_t patience = job->coordinator->settings.upload_patience;
    if (job->record.uploaded || job->uploader != NULL || job_upload_backlog(job) > 0 ||
        now - job->uploader_left_at < (double)patience)
        return;
    struct error error;
    error_format(&error, STATUS_FAILED,
                 "the upload broke off and was not resumed within %s; submit the job again",
                 text_duration((double)patience).text);
    job_fail(job, &error);
}

void jobs_tick(struct jobs *jobs)
{
    double now = coordinator_time(jobs->coordinator);
    jobs->review_queue = true;
    for (size_t i = 0; i < jobs->open.count; i++) {
        struct job *job = jobs->open.items[i];
        if (!job_record_ended(&job->record)) {
            job_observe(job);
            mind_upload(job, now);
        }
        if (job->changed && now - job->saved_at >= SAVE_SECONDS) {
            job_write_tasks(job);
            job_save(job);
        }
    }
}

bool jobs_commit(struct jobs *jobs, struct error *error)
{
    bool committed = database_commit(jobs->coordinator->store, error);
    if (!committed && !jobs->store_failing)
        log_warning(&jobs->coordinator->log, "cannot store the jobs' records: %s", error->message);
    for (size_t i = 0; i < jobs->open.count; i++) {
        struct job *job = jobs->open.items[i];
        bool at_stake = job->at_stake;
        if (job->uncommitted)
            jobs->store_failing = !committed;
        job->changed |= job->uncommitted && !committed;
        job->uncommitted = job->at_stake = false;
        if (at_stake && !committed)
            job_fail_on_disk(job, "the job's record", error);
    }
    return committed;
}

static void conclude_all(struct jobs *jobs)
{
    struct error ignored;
    jobs_commit(jobs, &ignored);
    for (size_t i = 0; i < jobs->open.count; i++)
        job_conclude(jobs->open.items[i]);
}

static void close_unused(struct jobs *jobs)
{
    size_t kept = 0;
    for (size_t i = 0; i < jobs->open.count; i++) {
        struct job *job = jobs->open.items[i];
        if (job_record_ended(&job->record) && job->references == 0 && !job->changed &&
            !job->uncommitted)
            job_destroy(job);
        else
            jobs->open.items[kept++] = job;
    }
    jobs->open.count = kept;
}

void jobs_advance(struct jobs *jobs)
{
    bool review = jobs->review_queue;
    jobs->review_queue = false;
    for (size_t i = 0; i < jobs->open.count; i++) {
        struct job *job = jobs->open.items[i];
        if (job->round != NULL)
            round_advance(job->round);
        else if (review && !job->judged && !job_record_ended(&job->record))
            admission_try_start(job);
    }
    /* Twice, so that a job which ends in the first turn is committed before a client hears of it.
     */
    conclude_all(jobs);
    conclude_all(jobs);
    close_unused(jobs);
}
