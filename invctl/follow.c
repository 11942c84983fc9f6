#include "invctl/follow.h"

#include "common/matrix_checksum.h"
#include "invctl/document.h"
#include "invctl/interrupt.h"
#include "invctl/progress.h"

#include <inttypes.h>
#include <string.h>

enum {
    FETCHED_REDIAL_SECONDS = 5
};

struct follower {
    struct session *session;
    struct client_request request;
    struct outputs *outputs;
    /* Of what was written of this generation: */
    int64_t received; /* bytes */
    uint64_t checksums[JOB_OUTPUTS];
    bool proven; /* to be the whole result */
    struct progress progress;
};

static bool begin_generation(struct follower *follower, struct result_position position,
                             struct error *error)
{
    bool clean = follower->received == 0;
    follower->request.resume = position;
    follower->received = 0;
    follower->proven = false;
    memset(follower->checksums, 0, sizeof follower->checksums);
    return clean || outputs_reopen(follower->outputs, error);
}

static bool refuse_damage(const struct follower *follower, struct error *error)
{
    return error_set(error, STATUS_FAILED,
                     "what arrived is not the whole result of job %" PRIu64
                     ", so nothing was written",
                     follower->request.job);
}

static bool take_piece(struct follower *follower, const struct result_piece *piece,
                       struct bytes payload, struct error *error)
{
    struct outputs *outputs = follower->outputs;
    struct rectangle area = piece->area;
    int output = (int)piece->output;
    if (output >= outputs->count)
        return refuse_damage(follower, error);
    const struct matrix_file *file = matrix_output_file(outputs->matrices[output]);
    if (area.row + area.rows > file->layout.rows ||
        area.column + area.columns > file->layout.columns ||
        (int64_t)payload.size != area.rows * area.columns * (int64_t)sizeof(double))
        return refuse_damage(follower, error);
    if (!matrix_file_write(file, area, payload.data, area.rows, error))
        return error_wrap(error, "%s", outputs->paths[output]);
    uint64_t key = matrix_checksum_key(follower->request.token, output, file->layout);
    follower->checksums[output] += matrix_checksum_area(key, file->layout.rows, area, payload.data);
    follower->request.resume = piece->next;
    follower->received += (int64_t)payload.size;
    follower->proven = false;
    return true;
}

static bool on_frame(void *owner, enum client_frame type, const union client_message *message,
                     struct bytes payload, struct error *error)
{
    struct follower *follower = owner;
    if (type == CLIENT_IDENTITY && follower->request.token == 0)
        follower->request.token = message->identity.token;
    if (type == CLIENT_SEAL)
        follower->proven = message->identity.token == follower->request.token &&
                           memcmp(message->identity.checksums, follower->checksums,
                                  sizeof follower->checksums) == 0;
    if (type == CLIENT_GENERATION && follower->outputs)
        return begin_generation(follower, message->generation, error);
    if (type == CLIENT_RESULT && follower->outputs)
        return take_piece(follower, &message->result, payload, error);
    return true;
}

static bool on_report(void *owner, enum document_kind kind, struct error *error)
{
    (void)kind;
    (void)error;
    struct follower *follower = owner;
    const json_t *report = session_document(follower->session, DOCUMENT_REPORT);
    int64_t total = document_integer(report, "result_bytes");
    if (!document_job_ended(report))
        progress_show_job(&follower->progress, report);
    else if (follower->received < total)
        progress_show_bytes(&follower->progress, "fetching", follower->received, total);
    return true;
}

bool follow_job(struct session *session, struct client_request request, struct outputs *outputs,
                double timeout, struct error *error)
{
    request.results = outputs != NULL;
    struct follower follower = {
        .session = session, .request = request, .outputs = outputs, .progress = progress_begin()};
    struct exchange exchange = {.type = CLIENT_FOLLOW,
                                .message = &follower.request,
                                .redial_seconds = SESSION_REDIAL_SECONDS,
                                .timeout = timeout,
                                .owner = &follower,
                                .frame = on_frame,
                                .document = on_report};
    bool done = session_perform(session, &exchange, error) &&
                (!outputs || follower.proven || refuse_damage(&follower, error));
    progress_end(&follower.progress);
    if (!done && error->status == STATUS_NO_ANSWER)
        error_format(error, error->status,
                     "%s; job %" PRIu64 " may still be running: see 'invctl status %" PRIu64 "'",
                     error->message, request.job, request.job);
    return done;
}

bool follow_and_fetch(struct session *session, struct client_request request,
                      struct outputs *outputs, struct error *error)
{
    uint64_t job = request.job;
    interrupt_says("interrupted, but job %" PRIu64 " goes on: get its result with 'invctl fetch "
                   "%" PRIu64 " -o OUTPUT', or stop it with 'invctl cancel %" PRIu64 "'",
                   job, job, job);
    bool done = follow_job(session, request, outputs, 0, error);
    const json_t *report = session_document(session, DOCUMENT_REPORT);
    done = done && outputs_publish(outputs, session, job, error);
    if (done && outputs->safe) {
        /* If this is lost, the coordinator only keeps the result for longer. */
        struct exchange fetched = {
            .type = CLIENT_FETCHED, .message = &request, .redial_seconds = FETCHED_REDIAL_SECONDS};
        session_perform(session, &fetched, &(struct error){0});
    } else if (!done && document_has(report, "result") && error->status == STATUS_FAILED &&
               !session_was_refused(session)) {
        error_format(error, error->status, "%s (job %" PRIu64 " is done and can be fetched again)",
                     error->message, job);
    }
    outputs_conclude(outputs, report, done);
    return done;
}
