/* The ways in which a job ends, and the flushes that come before. */
#include "coordinator/job.h"

#include "common/text.h"
#include "coordinator/round.h"

#include <stdlib.h>

static void end(struct job *job, enum job_state state)
{
    struct job_record *record = &job->record;
    if (job->round != NULL)
        round_abandon(job->round);
    if (!job_record_ended(record)) {
        record->ended_at = coordinator_time(job->coordinator);
        ledger_set_wait(&record->ledger, NULL, job_age(job));
    }
    record->state = state;
    job_file_discard(&job->survey);
    job_write_tasks(job);
}

static void discard_inputs(struct job *job)
{
    for (int part = 0; part < JOB_INPUTS; part++)
        job_file_discard(&job->parts[part]);
}

static void set_without_result(struct job *job, enum result_state state)
{
    job_discard_results(job);
    job_file_discard(&job->parts[UPLOAD_LOOKS]);
    job->record.result = state;
    job_save(job);
}

void job_delete_result(struct job *job)
{
    set_without_result(job, RESULT_DELETED);
}

void job_fail(struct job *job, const struct error *error)
{
    bool cancelled = error->status == STATUS_CANCELLED;
    job->record.error = *error;
    end(job, cancelled ? JOB_CANCELLED : JOB_FAILED);
    discard_inputs(job);
    set_without_result(job, RESULT_NONE);
    job->at_stake = false;
    coordinator_note(job->coordinator, job->record.id, "%s%s",
                     cancelled ? "" : "failed: ", error->message);
}

void job_fail_on_disk(struct job *job, const char *what, const struct error *cause)
{
    const char *path = job->coordinator->directory.path;
    struct error error;
    error_format(&error, STATUS_FAILED,
                 "the coordinator cannot store %s in %s (%s); make room there, for instance with "
                 "`invctl forget`, and submit the job again",
                 what, path != NULL ? path : "memory", cause->message);
    job_fail(job, &error);
}

static void succeed(struct job *job)
{
    struct job_record *record = &job->record;
    end(job, JOB_DONE);
    record->result = record->submission.lent ? RESULT_DELETED : RESULT_STORED;
    job->at_stake = true;
    job_save(job);
    coordinator_note(job->coordinator, record->id, "done after %s",
                     text_duration(job_age(job)).text);
}

struct flush {
    struct job *job;
    enum durability goal;
    int64_t round_number;
    struct job_file *files[UPLOAD_PARTS + 1];
    bool succeeded;
    struct error error;
};

static void flush_files(void *context)
{
    struct flush *flush = context;
    for (size_t i = 0; i < COUNT_OF(flush->files); i++)
        if (flush->files[i] != NULL && !job_file_flush(flush->files[i], &flush->error))
            return;
    flush->succeeded = state_directory_flush(&flush->job->coordinator->directory, &flush->error);
}

static void finish_flush(void *context)
{
    struct flush *flush = context;
    struct job *job = flush->job;
    for (size_t i = 0; i < COUNT_OF(flush->files); i++)
        job_file_release(&flush->files[i]);
    job->flushing = false;
    job->references--;
    if (!flush->succeeded && !job_record_ended(&job->record))
        job_fail_on_disk(job, "the job", &flush->error);
    if (!flush->succeeded && flush->goal == DURABLE_INPUT)
        job->record.uploaded = false;
    else if (flush->goal != DURABLE_RESULT || flush->round_number == job->record.round.number)
        job->durable = flush->goal;
    coordinator_stir(job->coordinator);
    free(flush);
}

static void start_flush(struct job *job, enum durability goal)
{
    struct flush *flush = memory_allocate(1, sizeof *flush);
    *flush = (struct flush){.job = job, .goal = goal, .round_number = job->record.round.number};
    for (int part = 0; goal == DURABLE_INPUT && part < UPLOAD_PARTS; part++)
        flush->files[part] = job_file_retain(job->parts[part]);
    if (goal == DURABLE_RESULT)
        flush->files[UPLOAD_PARTS] = job_file_retain(job->results);
    job->flushing = true;
    job->references++;
    background_run(job->coordinator->directory.lengthy, flush_files, finish_flush, flush);
}

/* A detached job is acknowledged when its input is durable, ends when its result is, and gives up
 * its input when its end is. So whenever the power fails, either input or result is there. */
void job_conclude(struct job *job)
{
    const struct job_record *record = &job->record;
    enum durability needed = DURABLE_NOTHING;
    if (record->submission.detach && record->uploaded)
        needed = record->state == JOB_DONE                  ? DURABLE_END
                 : job->judged && !job_record_ended(record) ? DURABLE_RESULT
                                                            : DURABLE_INPUT;
    if (job->flushing || job->at_stake)
        return;
    if (job->durable < needed)
        start_flush(job, job->durable + 1);
    else if (record->state == JOB_DONE)
        discard_inputs(job);
    else if (job->judged && !job_record_ended(record))
        succeed(job);
}

void job_forget(struct job *job)
{
    job->forgotten = true;
    discard_inputs(job);
    job_file_discard(&job->tasks);
    job_delete_result(job);
}
