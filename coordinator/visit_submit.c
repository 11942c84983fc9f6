#include "coordinator/admission.h"
#include "coordinator/jobs.h"
#include "coordinator/visit_request.h"

#include <string.h>

void visit_check(struct visit *visit)
{
    struct submission submission = visit->message.submission;
    struct error error;
    submission.request.symmetric = true;
    if (admission_check(visit->coordinator, &submission, &error))
        visit_answer(visit, NULL);
    else if (error.status != STATUS_OK)
        visit_answer(visit, &error);
}

static struct job *find_or_add(struct coordinator *coordinator, const struct submission *submission,
                               struct error *error)
{
    if (submission->token == 0) {
        error_format(error, STATUS_BAD_INPUT, "the submission has no token");
        return NULL;
    }
    uint64_t known = job_store_find_token(coordinator->store, submission->token);
    if (known != 0)
        return jobs_load(coordinator->jobs, known, error);
    if (!admission_check(coordinator, submission, error))
        return NULL;
    return jobs_add(coordinator->jobs, submission, error);
}

static bool begin(struct visit *visit)
{
    struct error error;
    struct job *job = find_or_add(visit->coordinator, &visit->message.submission, &error);
    if (job == NULL) {
        if (error.status != STATUS_OK)
            visit_answer(visit, &error);
        return false;
    }
    /* The client has given the earlier link up, though its end may not have been heard here. */
    if (job->uploader != NULL)
        visit_hang_up(job->uploader);
    visit_attach(visit, job);
    job->uploader = visit;
    visit->state.begun = true;
    struct admission admission = {.job = job->record.id};
    memcpy(admission.received, job->received, sizeof admission.received);
    client_send(visit->link, CLIENT_ADMITTED, &admission);
    return true;
}

static void regulate(struct visit *visit)
{
    int64_t allowance = state_directory_allowance(&visit->coordinator->directory);
    link_pause(visit->link, job_upload_backlog(visit->job) >= allowance);
}

void visit_submit(struct visit *visit)
{
    if (!visit->state.begun && !begin(visit))
        return;
    const struct job *job = visit->job;
    const struct job_record *record = &job->record;
    if (record->uploaded && (!record->submission.detach || job->durable >= DURABLE_INPUT))
        visit_answer(visit, NULL);
    else if (!record->uploaded && job_record_ended(record))
        visit_answer(visit, &record->error);
    else
        regulate(visit);
}

void visit_upload(struct visit *visit, const struct upload *upload, int64_t size)
{
    struct job *job = visit->job;
    if (job == NULL || job->uploader != visit || job_record_ended(&job->record))
        return;
    int part = (int)upload->part;
    int64_t left = submission_part_size(&job->record.submission, part) - job->received[part];
    if (upload->offset != job->received[part] || size == 0 || size != smaller(left, CHUNK_SIZE)) {
        visit_refuse(visit, STATUS_FAILED, "a chunk of the upload is out of place");
    } else if (checksum_chunk(visit->landing, size) != upload->checksum) {
        /* On a new link, the client resumes with this chunk. */
        log_warning(&visit->coordinator->log, "an uploaded chunk failed its checksum");
        visit_hang_up(visit);
    } else {
        job_receive(job, part, visit->landing, size, upload->checksum);
        visit->landing = NULL;
        regulate(visit);
    }
}
