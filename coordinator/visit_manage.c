/* The requests that look at the cluster or change it. */
#include "coordinator/jobs.h"
#include "coordinator/reports.h"
#include "coordinator/roster.h"
#include "coordinator/visit_request.h"

#include <inttypes.h>
#include <string.h>

void visit_status(struct visit *visit)
{
    uint64_t id = visit->message.request.job;
    struct error error = {0};
    struct job *job = id != 0 ? jobs_load(visit->coordinator->jobs, id, &error) : NULL;
    if (id == 0)
        visit_send_json(visit, DOCUMENT_STATUS, reports_status(visit->coordinator));
    else if (job != NULL)
        visit_send_json(visit, DOCUMENT_REPORT, reports_job(job));
    visit_answer(visit, job != NULL ? NULL : &error);
}

static bool is_owner(const struct visit *visit)
{
    return strcmp(visit->message.request.user, visit->job->record.submission.user) == 0;
}

static bool may_touch(struct visit *visit, const char *verb)
{
    const struct job_record *record = &visit->job->record;
    if (is_owner(visit) || visit->message.request.force)
        return true;
    visit_refuse(visit, STATUS_BAD_INPUT, "job %" PRIu64 " belongs to %s; add --force to %s it",
                 record->id, record->submission.user, verb);
    return false;
}

void visit_fetched(struct visit *visit)
{
    struct job_record *record = &visit->job->record;
    if (is_owner(visit) && (record->result == RESULT_STORED || record->result == RESULT_FETCHED)) {
        record->result = RESULT_FETCHED;
        record->fetched_at = coordinator_time(visit->coordinator);
        job_save(visit->job);
    }
    visit_answer(visit, NULL);
}

static void cancel(struct visit *visit)
{
    struct error error;
    error_format(&error, STATUS_CANCELLED, "the job was cancelled by %s",
                 visit->message.request.user);
    job_fail(visit->job, &error);
}

void visit_cancel(struct visit *visit)
{
    const struct job_record *record = &visit->job->record;
    if (!may_touch(visit, "cancel"))
        return;
    if (record->state == JOB_DONE || record->state == JOB_FAILED) {
        visit_refuse(visit, STATUS_BAD_INPUT,
                     "job %" PRIu64 " has already ended (%s); `invctl forget %" PRIu64
                     "` deletes it",
                     record->id, job_state_names[record->state], record->id);
        return;
    }
    if (record->state != JOB_CANCELLED)
        cancel(visit);
    visit_answer(visit, NULL);
}

void visit_forget(struct visit *visit)
{
    const struct job_record *record = &visit->job->record;
    bool force = visit->message.request.force;
    if (!may_touch(visit, "forget"))
        return;
    if (!job_record_ended(record) && !force) {
        visit_refuse(visit, STATUS_BAD_INPUT,
                     "job %" PRIu64 " has not ended; cancel it first, or add --force", record->id);
    } else if (record->result == RESULT_STORED && !force) {
        visit_refuse(visit, STATUS_BAD_INPUT,
                     "the result of job %" PRIu64 " was never fetched; fetch it first, or add "
                     "--force",
                     record->id);
    } else {
        if (!job_record_ended(record))
            cancel(visit);
        job_forget(visit->job);
        visit_answer(visit, NULL);
    }
}

void visit_drain(struct visit *visit)
{
    const char *name = visit->message.request.worker;
    if (visit->state.begun)
        return;
    struct member *member = roster_by_name(visit->coordinator->roster, name);
    if (member == NULL) {
        visit_refuse(visit, STATUS_BAD_INPUT,
                     "there is no worker %s; `invctl status` lists the workers", name);
        return;
    }
    visit->state.begun = true;
    visit->state.drained_instance = member->instance;
    roster_drain(member);
}

void visit_shutdown(struct visit *visit)
{
    struct coordinator *coordinator = visit->coordinator;
    size_t unfinished = jobs_count_unfinished(coordinator->jobs);
    if (unfinished > 0 && !visit->message.request.force) {
        visit_refuse(visit, STATUS_BAD_INPUT,
                     "%zu %s not ended; wait, cancel, or add --force to stop until the next start",
                     unfinished, unfinished == 1 ? "job has" : "jobs have");
        return;
    }
    log_info(&coordinator->log, "shut down by %s", visit->message.request.user);
    roster_dismiss_all(coordinator->roster);
    visit_answer(visit, NULL);
    link_finish(visit->link);
    visit->link = NULL;
    coordinator_stop(coordinator);
}
