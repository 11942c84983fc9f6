#include "coordinator/visit.h"

#include "coordinator/jobs.h"
#include "coordinator/visit_request.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

struct visits {
    struct coordinator *coordinator;
    ARRAY(struct visit *) open;
};

static const struct request_kind {
    void (*advance)(struct visit *visit);
    enum client_frame type;
    bool needs_job;
} request_kinds[] = {
    {visit_check, CLIENT_CHECK, false},       {visit_submit, CLIENT_SUBMIT, false},
    {visit_status, CLIENT_STATUS, false},     {visit_describe, CLIENT_DESCRIBE, true},
    {visit_follow, CLIENT_FOLLOW, true},      {visit_fetched, CLIENT_FETCHED, true},
    {visit_timeline, CLIENT_TIMELINE, true},  {visit_cancel, CLIENT_CANCEL, true},
    {visit_forget, CLIENT_FORGET, true},      {visit_drain, CLIENT_DRAIN, false},
    {visit_shutdown, CLIENT_SHUTDOWN, false},
};

static const struct request_kind *find_kind(unsigned type)
{
    for (size_t i = 0; i < COUNT_OF(request_kinds); i++)
        if (request_kinds[i].type == type)
            return &request_kinds[i];
    return NULL;
}

struct visits *visits_create(struct coordinator *coordinator)
{
    struct visits *visits = memory_allocate(1, sizeof *visits);
    visits->coordinator = coordinator;
    return visits;
}

void visit_attach(struct visit *visit, struct job *job)
{
    visit->job = job;
    job->references++;
}

static void end_request(struct visit *visit)
{
    struct job *job = visit->job;
    if (job != NULL && job->uploader == visit) {
        job->uploader = NULL;
        job->uploader_left_at = coordinator_time(visit->coordinator);
    }
    if (job != NULL)
        job->references--;
    if (visit->excerpt.file == NULL)
        visit_drop_excerpt(visit);
    visit->job = NULL;
    visit->type = 0;
    visit->state = (struct request_state){0};
    coordinator_stir(visit->coordinator);
}

void visit_answer(struct visit *visit, const struct error *error)
{
    bool failed = error != NULL && error->status != STATUS_OK;
    client_send(visit->link, CLIENT_ANSWER, failed ? error : &(struct error){0});
    link_pause(visit->link, false);
    end_request(visit);
}

void visit_refuse(struct visit *visit, enum status status, const char *format, ...)
{
    struct error error = {.status = status};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error.message, sizeof error.message, format, arguments);
    va_end(arguments);
    visit_answer(visit, &error);
}

void visit_hang_up(struct visit *visit)
{
    if (visit->link != NULL)
        link_close(visit->link);
    visit->link = NULL;
    end_request(visit);
}

void visit_send_json(struct visit *visit, enum document_kind kind, json_t *document)
{
    char *text = json_dumps(document, JSON_COMPACT);
    json_decref(document);
    struct document_piece piece = {kind, 0, (int64_t)strlen(text)};
    for (; piece.offset < piece.size; piece.offset += CHUNK_SIZE)
        client_send_payload(
            visit->link, CLIENT_DOCUMENT, &piece,
            (struct bytes){text + piece.offset, smaller(CHUNK_SIZE, piece.size - piece.offset)});
    free(text);
}

static void read_excerpt(void *context)
{
    struct excerpt *excerpt = &((struct visit *)context)->excerpt;
    if (!job_file_read(excerpt->file, excerpt->offset, excerpt->bytes, excerpt->size,
                       &excerpt->error))
        return;
    for (int64_t at = 0; at < excerpt->size; at += CHUNK_SIZE)
        excerpt->checksums[at / CHUNK_SIZE] =
            checksum_chunk(excerpt->bytes + at, smaller(CHUNK_SIZE, excerpt->size - at));
}

static void on_excerpt_read(void *context)
{
    struct visit *visit = context;
    job_file_release(&visit->excerpt.file);
    coordinator_stir(visit->coordinator);
}

void visit_read(struct visit *visit, struct job_file *file, int64_t offset, int64_t size)
{
    struct state_directory *directory = &visit->coordinator->directory;
    if (link_congested(visit->link)) {
        link_request_drained(visit->link);
        return;
    }
    size =
        smaller(size, smaller(EXCERPT_CHUNKS * CHUNK_SIZE, state_directory_allowance(directory)));
    visit->excerpt = (struct excerpt){.file = job_file_retain(file),
                                      .bytes = memory_allocate_raw(size),
                                      .offset = offset,
                                      .size = size};
    directory->buffered += size;
    background_run(visit->coordinator->directory.brief, read_excerpt, on_excerpt_read, visit);
}

void visit_drop_excerpt(struct visit *visit)
{
    visit->coordinator->directory.buffered -= visit->excerpt.size;
    free(visit->excerpt.bytes);
    visit->excerpt = (struct excerpt){0};
}

static void *on_place(void *owner, struct link *link, const struct frame *frame)
{
    (void)link;
    struct visit *visit = owner;
    free(visit->landing);
    visit->landing = memory_allocate_raw(frame->payload.size);
    return visit->landing;
}

static void on_frame(void *owner, struct link *link, const struct frame *frame)
{
    struct visit *visit = owner;
    union client_message message;
    struct error error = {STATUS_FAILED, "a frame is out of place"};
    bool decoded = client_decode(frame, &message, &error);
    if (decoded && frame->type == CLIENT_UPLOAD) {
        visit_upload(visit, &message.upload, (int64_t)frame->payload.size);
    } else if (decoded && visit->type == 0 && find_kind(frame->type) != NULL) {
        visit->type = frame->type;
        visit->message = message;
        coordinator_stir(visit->coordinator);
    } else {
        link_refuse(link, error.message);
        visit->link = NULL;
        end_request(visit);
    }
}

static void on_drained(void *owner, struct link *link)
{
    (void)link;
    coordinator_stir(((struct visit *)owner)->coordinator);
}

static void on_closed(void *owner, struct link *link, enum link_end end, const struct error *error)
{
    (void)link, (void)end, (void)error;
    struct visit *visit = owner;
    visit->link = NULL;
    end_request(visit);
}

void visits_accept(struct visits *visits, struct link *link)
{
    static const struct link_handler handler = {
        .place = on_place, .frame = on_frame, .drained = on_drained, .closed = on_closed};
    struct visit *visit = memory_allocate(1, sizeof *visit);
    visit->coordinator = visits->coordinator;
    visit->link = link;
    *ARRAY_PUSH(&visits->open) = visit;
    link_adopt(link, &handler, visit);
    link_keep_alive(link, CLIENT_PATIENCE_MILLISECONDS);
}

static void advance(struct visit *visit)
{
    const struct request_kind *kind = find_kind(visit->type);
    /* A client that does not read its answers gets no more of them. */
    if (!visit->state.begun && link_congested(visit->link)) {
        link_request_drained(visit->link);
        return;
    }
    if (kind->needs_job && visit->job == NULL) {
        struct error error;
        struct job *job = jobs_load(visit->coordinator->jobs, visit->message.request.job, &error);
        if (job == NULL) {
            visit_answer(visit, &error);
            return;
        }
        uint64_t token = visit->message.request.token;
        if (token != 0 && token != job->record.submission.token) {
            visit_refuse(visit, STATUS_FAILED,
                         "the coordinator has lost job %" PRIu64
                         ", and another job now has its number; submit the job again",
                         job->record.id);
            return;
        }
        visit_attach(visit, job);
    }
    if (visit->job != NULL && visit->job->forgotten)
        visit_refuse(visit,
                     visit->job->record.state == JOB_CANCELLED ? STATUS_CANCELLED : STATUS_FAILED,
                     "job %" PRIu64 " was deleted by `invctl forget`", visit->job->record.id);
    else
        kind->advance(visit);
}

static void free_closed(struct visits *visits)
{
    for (size_t i = visits->open.count; i-- > 0;) {
        struct visit *visit = visits->open.items[i];
        if (visit->link != NULL || visit->excerpt.file != NULL)
            continue;
        visits->open.items[i] = visits->open.items[--visits->open.count];
        visit_drop_excerpt(visit);
        free(visit->landing);
        free(visit);
    }
}

void visits_advance(struct visits *visits)
{
    for (size_t i = 0; i < visits->open.count; i++) {
        struct visit *visit = visits->open.items[i];
        if (visit->type != 0 && visit->excerpt.file == NULL)
            advance(visit);
    }
    free_closed(visits);
}

void visits_see_off(struct visits *visits, uint64_t instance, bool dismissed)
{
    for (size_t i = 0; i < visits->open.count; i++) {
        struct visit *visit = visits->open.items[i];
        if (visit->type != CLIENT_DRAIN || !visit->state.begun ||
            visit->state.drained_instance != instance)
            continue;
        if (dismissed)
            visit_answer(visit, NULL);
        else
            visit_refuse(visit, STATUS_FAILED,
                         "worker %s was lost before it had handed over; its work is done again "
                         "elsewhere",
                         visit->message.request.worker);
    }
}

void visits_close(struct visits *visits)
{
    for (size_t i = 0; i < visits->open.count; i++)
        visit_hang_up(visits->open.items[i]);
}

void visits_destroy(struct visits *visits)
{
    free_closed(visits);
    free(visits->open.items);
    free(visits);
}
