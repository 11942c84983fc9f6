#include "invctl/upload.h"

#include "common/machine.h"
#include "common/text.h"
#include "formats/entries.h"
#include "invctl/progress.h"
#include "invctl/request.h"

#include <stdlib.h>
#include <string.h>

struct uploader {
    struct session *session;
    struct submission submission;
    const struct inputs *inputs;
    char *looks;
    struct admission sent;
    bool checked; /* the inputs were unchanged after the latest read */
    bool gave_up;
    struct progress progress;
    double chunk[CHUNK_SIZE / sizeof(double)];
};

struct submission upload_submission(const struct options *options, const struct inputs *inputs)
{
    struct submission submission = {
        .token = machine_random_id(), .request = inputs->request, .durable = options->detach};
    text_copy(submission.name, sizeof submission.name, options->name ? options->name : "");
    text_copy(submission.user, sizeof submission.user, request_for_job(0, false).user);
    return submission;
}

static bool read_chunk(struct uploader *uploader, int part, int64_t offset, int64_t size,
                       struct error *error)
{
    /* The looks come last, and without them the coordinator has no job to acknowledge. */
    if (part == UPLOAD_METADATA) {
        memcpy(uploader->chunk, uploader->looks + offset, size);
        uploader->checked = uploader->checked || inputs_unchanged(uploader->inputs, true, error);
        return uploader->checked;
    }
    uploader->checked = false;
    const struct matrix_file *file = &uploader->inputs->matrices[part].file;
    int64_t first = offset / (int64_t)sizeof(double), count = size / (int64_t)sizeof(double);
    return (entries_read(file, first, count, uploader->chunk, error) &&
            entries_check(file->layout, first, count, uploader->chunk, false, error)) ||
           error_wrap(error, "%s", uploader->inputs->paths[part]);
}

static bool send_chunks(void *owner, struct error *error)
{
    struct uploader *uploader = owner;
    struct link *link = session_link(uploader->session);
    if (uploader->looks == NULL)
        return true;
    uploader->gave_up = !inputs_unchanged(uploader->inputs, false, error);
    if (uploader->gave_up)
        return false;
    int64_t done = 0, total = 0;
    for (int part = 0; part < UPLOAD_PARTS; part++) {
        int64_t size = submission_part_size(&uploader->submission, part);
        int64_t *offset = &uploader->sent.received[part];
        while (*offset < size && !link_congested(link)) {
            struct bytes chunk = {uploader->chunk, smaller(size - *offset, CHUNK_SIZE)};
            if (!read_chunk(uploader, part, *offset, (int64_t)chunk.size, error)) {
                uploader->gave_up = true;
                return false;
            }
            struct upload header = {part, *offset, checksum_chunk(chunk.data, (int64_t)chunk.size)};
            client_send_payload(link, CLIENT_UPLOAD, &header, chunk);
            *offset += (int64_t)chunk.size;
        }
        done += *offset;
        total += size;
    }
    progress_show_bytes(&uploader->progress, "uploading", done, total);
    return true;
}

static bool on_frame(void *owner, enum client_frame type, const union client_message *message,
                     struct bytes payload, struct error *error)
{
    (void)payload;
    struct uploader *uploader = owner;
    if (type != CLIENT_ADMITTED)
        return true;
    uploader->sent = message->admission;
    return send_chunks(uploader, error);
}

bool upload_withdraw(struct session *session, struct client_request job)
{
    job.force = true;
    return request_send(session, CLIENT_FORGET, &job, &(struct error){0});
}

bool upload_job(struct session *session, struct submission submission, const struct inputs *inputs,
                struct client_request *job, struct error *error)
{
    struct uploader *uploader = memory_allocate(1, sizeof *uploader);
    uploader->session = session;
    uploader->inputs = inputs;
    uploader->progress = progress_begin();
    if (submission.inputs[0].kind == ENDPOINT_COORDINATOR) {
        uploader->looks = json_dumps(inputs->looks, JSON_COMPACT);
        submission.metadata_size = (int64_t)strlen(uploader->looks);
    }
    uploader->submission = submission;
    struct exchange exchange = {.type = CLIENT_SUBMIT,
                                .message = &submission,
                                .redial_seconds = SESSION_REDIAL_SECONDS,
                                .interruptible = uploader->looks != NULL,
                                .owner = uploader,
                                .frame = on_frame,
                                .drained = send_chunks};
    bool done = session_perform(session, &exchange, error);
    progress_end(&uploader->progress);
    *job = request_for_job(uploader->sent.job, false);
    job->token = submission.token;
    bool interrupted = !done && error->status == STATUS_INTERRUPTED;
    if (interrupted)
        error_format(error, error->status, "interrupted during the upload; submit the job again");
    else if (uploader->gave_up || (!done && error->status == STATUS_BAD_INPUT))
        inputs_unchanged(inputs, true, error);
    /* If this fails, the coordinator drops the half-sent job by itself in time. */
    if (job->job && (interrupted || uploader->gave_up))
        upload_withdraw(session, *job);
    free(uploader->looks);
    free(uploader);
    return done;
}
