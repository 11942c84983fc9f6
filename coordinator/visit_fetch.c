/* The requests that stream a job's files to the client. */
#include "coordinator/reports.h"
#include "coordinator/round.h"
#include "coordinator/visit_request.h"

#include <inttypes.h>

/* Passes the excerpt's chunks, if it has any, to `send`. */
static void consume_excerpt(struct visit *visit,
                            void (*send)(struct visit *, struct bytes, uint64_t checksum))
{
    const struct excerpt *excerpt = &visit->excerpt;
    for (int64_t at = 0; at < excerpt->size; at += CHUNK_SIZE) {
        struct bytes chunk = {excerpt->bytes + at, smaller(CHUNK_SIZE, excerpt->size - at)};
        send(visit, chunk, excerpt->checksums[at / CHUNK_SIZE]);
        visit->state.offset += (int64_t)chunk.size;
    }
    visit_drop_excerpt(visit);
}

/* Folds the excerpt in. It is sound unless it is unreadable, or completes `size` bytes that do not
 * have the `expected` checksum. */
static bool excerpt_is_sound(struct visit *visit, int64_t size, uint64_t expected)
{
    const struct excerpt *excerpt = &visit->excerpt;
    struct request_state *state = &visit->state;
    for (int64_t at = 0; at < excerpt->size; at += CHUNK_SIZE)
        state->checksum = checksum_fold(state->checksum, excerpt->checksums[at / CHUNK_SIZE]);
    return excerpt->error.status == STATUS_OK &&
           (state->offset + excerpt->size < size || expected == 0 || state->checksum == expected);
}

static void send_document_chunk(struct visit *visit, struct bytes chunk, uint64_t checksum)
{
    (void)checksum;
    struct document_piece piece = {visit->type == CLIENT_TIMELINE ? DOCUMENT_TASKS : DOCUMENT_LOOKS,
                                   visit->state.offset, visit->state.size};
    client_send_payload(visit->link, CLIENT_DOCUMENT, &piece, chunk);
}

/* Sends the first `state.size` bytes of `file`, and then the answer. `checksum` may be 0. */
static void stream_document(struct visit *visit, struct job_file *file, uint64_t checksum)
{
    struct request_state *state = &visit->state;
    if (state->size == 0)
        send_document_chunk(visit, (struct bytes){"", 0}, 0);
    if (visit->excerpt.bytes != NULL && !excerpt_is_sound(visit, state->size, checksum)) {
        visit_refuse(visit, STATUS_FAILED,
                     "a file of job %" PRIu64 " is damaged on the coordinator's disk; submit the "
                     "job again",
                     visit->job->record.id);
        return;
    }
    consume_excerpt(visit, send_document_chunk);
    if (state->offset == state->size)
        visit_answer(visit, NULL);
    else
        visit_read(visit, file, state->offset, state->size - state->offset);
}

static bool refuse_if_deleted(struct visit *visit)
{
    const struct job_record *record = &visit->job->record;
    if (record->result != RESULT_DELETED && !record->submission.lent)
        return false;
    visit_refuse(visit, STATUS_FAILED,
                 "the result of job %" PRIu64 " was fetched and has since been deleted; submit the "
                 "job again",
                 record->id);
    return true;
}

void visit_describe(struct visit *visit)
{
    struct job *job = visit->job;
    const struct job_record *record = &job->record;
    if (record->error.status != STATUS_OK) {
        visit_answer(visit, &record->error);
        return;
    }
    if (refuse_if_deleted(visit) || !record->uploaded)
        return;
    if (!visit->state.begun)
        client_send(visit->link, CLIENT_DESCRIPTION, &record->submission.request);
    visit->state.begun = true;
    visit->state.size = record->submission.looks_size;
    stream_document(visit, job->parts[UPLOAD_LOOKS], record->checksums[UPLOAD_LOOKS]);
}

void visit_timeline(struct visit *visit)
{
    struct job *job = visit->job;
    int64_t stored = job->record.ledger.tasks_stored;
    if (!visit->state.begun) {
        job_write_tasks(job);
        if (visit->state.size == 0)
            visit->state.size = job->tasks_queued;
        if (stored < visit->state.size && !job->tasks_lost)
            return;
        visit_send_json(visit, DOCUMENT_TIMELINE, reports_timeline(job));
        visit->state.begun = true;
        visit->state.size = stored * (int64_t)sizeof(struct timeline_task);
    }
    stream_document(visit, job->tasks, 0);
}

static void send_result_chunk(struct visit *visit, struct bytes chunk, uint64_t checksum)
{
    struct request_state *state = &visit->state;
    const struct stored_block *block = &visit->job->blocks.items[state->position.block];
    /* A resumed block is read from its start, for the sake of its checksum. */
    if (state->offset < state->position.offset)
        return;
    struct result_piece piece = {state->position, block->output, block->first_row, block->shape,
                                 checksum};
    client_send_payload(visit->link, CLIENT_RESULT, &piece, chunk);
    state->position = result_position_after(&piece, (int64_t)chunk.size);
}

static bool lies_within(const struct job *job, struct result_position position)
{
    int64_t count = (int64_t)job->blocks.count;
    if (position.edition != job->record.edition || position.block > count)
        return false;
    return position.offset == 0 ||
           (position.block < count && position.offset % CHUNK_SIZE == 0 &&
            position.offset < shape_bytes(job->blocks.items[position.block].shape));
}

static void handle_damage(struct visit *visit, struct stored_block block)
{
    struct job *job = visit->job;
    struct error cause = visit->excerpt.error, error;
    visit_drop_excerpt(visit);
    if (!job_record_ended(&job->record)) {
        round_mend(job, &block);
        return;
    }
    error_format(&error, STATUS_FAILED,
                 "the result is damaged on the coordinator's disk (%s); submit the job again",
                 cause.status != STATUS_OK ? cause.message : "a checksum does not match");
    /* A failure to read may pass, so it costs nobody the result. */
    if (cause.status == STATUS_OK)
        job_fail(job, &error);
    else
        visit_answer(visit, &error);
}

/* Returns whether the client has been sent all that there is. The request may have ended. */
static bool deliver(struct visit *visit)
{
    struct request_state *state = &visit->state;
    const struct job *job = visit->job;
    if (!lies_within(job, state->position)) {
        visit_drop_excerpt(visit);
        state->position = (struct result_position){.edition = job->record.edition};
        state->offset = 0;
        state->checksum = 0;
        client_send(visit->link, CLIENT_EDITION, &state->position);
    }
    if (visit->excerpt.bytes != NULL) {
        struct stored_block block = job->blocks.items[state->position.block];
        if (!excerpt_is_sound(visit, shape_bytes(block.shape), block.checksum)) {
            handle_damage(visit, block);
            return false;
        }
        consume_excerpt(visit, send_result_chunk);
        if (state->offset == shape_bytes(block.shape)) {
            state->offset = 0;
            state->checksum = 0;
        }
    }
    if (state->position.block == (int64_t)job->blocks.count)
        return true;
    const struct stored_block *block = &job->blocks.items[state->position.block];
    visit_read(visit, job->results, block->offset + state->offset,
               shape_bytes(block->shape) - state->offset);
    return false;
}

void visit_follow(struct visit *visit)
{
    struct request_state *state = &visit->state;
    struct job *job = visit->job;
    const struct job_record *record = &job->record;
    bool wants_results = visit->message.request.results && record->error.status == STATUS_OK;
    if (wants_results && refuse_if_deleted(visit))
        return;
    if (!state->begun)
        state->position = visit->message.request.resume;
    state->begun = true;
    double now = coordinator_time(visit->coordinator);
    if (now - state->reported_at >= CLIENT_REPORT_MILLISECONDS / 1e3 &&
        (wants_results || !job_record_ended(record)) && !link_congested(visit->link)) {
        state->reported_at = now;
        visit_send_json(visit, DOCUMENT_REPORT, reports_job(job));
    }
    if ((!wants_results || deliver(visit)) && job_record_ended(record)) {
        visit_send_json(visit, DOCUMENT_REPORT, reports_job(job));
        visit_answer(visit, &record->error);
    }
}
