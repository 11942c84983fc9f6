/* A source block is read in windows of a few chunks: one that is being sent, and the next. When a
 * more urgent block takes over, its windows stay only while there is room. */
#include "coordinator/groundwork.h"
#include "coordinator/home_port.h"
#include "coordinator/jobs.h"
#include "coordinator/round.h"
#include "coordinator/source_area.h"

#include <stdlib.h>

enum {
    WINDOW_SIZE = 2 * CHUNK_SIZE
};

/* Where a block comes from, and how many of its bytes are there so far. */
struct origin {
    struct job_file *file;
    struct matrix_layout layout;
    struct rectangle area;
    int64_t available;
};

struct window {
    struct coordinator *coordinator;
    struct outflow *outflow; /* NULL if it was given up while it was being read */
    struct origin origin;
    int64_t offset, size;
    double *values;
    bool loaded, failed;
    struct error error;
};

struct outflow {
    struct port *port;
    struct serving *serving;
    struct window *current, *next;
    bool starved; /* it waits for the upload or the survey */
};

static bool find_origin(const struct round *round, const struct serving *serving,
                        struct origin *origin)
{
    struct block_name name = serving->name;
    if (round == NULL || !round->planned || name.index >= round->plan.blocks.count ||
        name.position != 0 || name.version != SOURCE_VERSION)
        return false;
    const struct plan_block *block = &round->plan.blocks.items[name.index];
    const struct job *job = round->job;
    const struct job_request *request = &job->record.submission.request;
    if (block->chain != PLAN_NONE || shape_bytes(block->shape) != serving->size)
        return false;
    origin->area = block->placement.area;
    if (block->placement.file == PLAN_SURVEY_FILE) {
        origin->file = job->survey;
        origin->layout = round->plan.survey_layout;
        origin->available = round->surveyed ? serving->size : 0;
        return true;
    }
    int part = groundwork_input_part(request, block->placement.file);
    origin->file = job->parts[part];
    origin->layout = request->inputs[block->placement.file];
    origin->available = source_area_available(origin->layout, origin->area, job->written[part]);
    return !job->record.submission.lent;
}

/* The whole chunks that can be read from `offset` on. */
static int64_t readable(const struct origin *origin, const struct serving *serving, int64_t offset)
{
    int64_t size = origin->available - offset;
    return origin->available == serving->size ? size : size / CHUNK_SIZE * CHUNK_SIZE;
}

static void free_window(struct window *window)
{
    window->coordinator->directory.buffered -= window->size;
    free(window->values);
    free(window);
}

static void drop_window(struct window **pointer)
{
    struct window *window = *pointer;
    *pointer = NULL;
    if (window == NULL)
        return;
    window->outflow->port->read_bytes -= window->size;
    window->outflow = NULL;
    if (window->loaded)
        free_window(window);
}

static void read_window(void *context)
{
    struct window *window = context;
    struct matrix_file file = {job_file_descriptor(window->origin.file, &window->error), 0,
                               window->origin.layout};
    window->failed =
        file.descriptor < 0 || !source_area_read(&file, window->origin.area, window->offset,
                                                 window->size, window->values, &window->error);
}

static void on_window_read(void *context)
{
    struct window *window = context;
    job_file_release(&window->origin.file);
    window->loaded = true;
    if (window->outflow == NULL) {
        free_window(window);
        return;
    }
    struct serving *serving = window->outflow->serving;
    struct round *round = jobs_find_round(window->coordinator->jobs, serving->name.job);
    if (window->failed && round != NULL) {
        struct error error;
        error_format(&error, STATUS_FAILED,
                     "the input is damaged on the coordinator's disk (%s); submit the job again",
                     window->error.message);
        job_fail(round->job, &error);
    }
    serving_wake(serving);
}

/* Returns NULL if the bytes are not there yet. */
static struct window *open_window(struct outflow *outflow, const struct origin *origin,
                                  int64_t offset)
{
    struct coordinator *coordinator = outflow->port->coordinator;
    int64_t size = smaller(smaller(WINDOW_SIZE, state_directory_allowance(&coordinator->directory)),
                           readable(origin, outflow->serving, offset));
    if (size <= 0)
        return NULL;
    struct window *window = memory_allocate(1, sizeof *window);
    *window = (struct window){coordinator, outflow, *origin,
                              offset,      size,    .values = memory_allocate_raw(size)};
    job_file_retain(origin->file);
    coordinator->directory.buffered += size;
    outflow->port->read_bytes += size;
    background_run(coordinator->directory.brief, read_window, on_window_read, window);
    return window;
}

static bool has_room(const struct port *port)
{
    return port->read_bytes < state_directory_allowance(&port->coordinator->directory);
}

/* Only blocks of the same job give way: jobs take turns, and would undo each other's reads. */
static void make_room(const struct outflow *urgent)
{
    struct port *port = urgent->port;
    for (size_t i = 0; i < port->outflows.count && !has_room(port); i++) {
        struct outflow *other = port->outflows.items[i];
        if (other->serving->name.job == urgent->serving->name.job && other->current != NULL &&
            other->current->loaded) {
            drop_window(&other->current);
            drop_window(&other->next);
        }
    }
}

enum supply source_supply(void *owner, struct serving *serving, int64_t size, const void **bytes)
{
    struct port *port = owner;
    struct outflow *outflow = serving->context;
    struct origin origin;
    if (!find_origin(jobs_find_round(port->coordinator->jobs, serving->name.job), serving, &origin))
        return SUPPLY_FAILED;
    if (size == 0) {
        *bytes = "";
        return SUPPLY_READY;
    }
    struct window *window = outflow->current;
    if (window != NULL && serving->sent >= window->offset + window->size) {
        drop_window(&outflow->current);
        outflow->current = outflow->next;
        outflow->next = NULL;
    }
    if (outflow->current == NULL && readable(&origin, serving, serving->sent) > 0) {
        make_room(outflow);
        outflow->current = open_window(outflow, &origin, serving->sent);
    }
    window = outflow->current;
    outflow->starved = window == NULL;
    if (window == NULL)
        return SUPPLY_LATER;
    if (outflow->next == NULL && has_room(port))
        outflow->next = open_window(outflow, &origin, window->offset + window->size);
    if (!window->loaded)
        return SUPPLY_SOON;
    *bytes = (const char *)window->values + (serving->sent - window->offset);
    return SUPPLY_READY;
}

void source_requested(void *owner, struct serving *serving)
{
    struct port *port = owner;
    struct outflow *outflow = memory_allocate(1, sizeof *outflow);
    *outflow = (struct outflow){.port = port, .serving = serving};
    serving->context = outflow;
    *ARRAY_PUSH(&port->outflows) = outflow;
}

void source_served(void *owner, struct serving *serving)
{
    struct port *port = owner;
    struct outflow *outflow = serving->context;
    size_t place = 0;
    while (port->outflows.items[place] != outflow)
        place++;
    port->outflows.items[place] = port->outflows.items[--port->outflows.count];
    drop_window(&outflow->current);
    drop_window(&outflow->next);
    free(outflow);
}

void source_wake(struct port *port, uint64_t id, const struct round *round)
{
    for (size_t i = 0; i < port->outflows.count; i++) {
        const struct outflow *outflow = port->outflows.items[i];
        struct serving *serving = outflow->serving;
        struct origin origin;
        if (serving->name.job == id && outflow->starved &&
            (!find_origin(round, serving, &origin) ||
             readable(&origin, serving, serving->sent) > 0))
            serving_wake(serving);
    }
}
