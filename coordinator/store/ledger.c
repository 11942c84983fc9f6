#include "coordinator/store/ledger.h"

#include "common/text.h"

#include <math.h>
#include <string.h>

static const struct schema source_schema =
    SCHEMA(struct ledger_source, FIELD_SIGNED(struct ledger_source, worker),
           FIELD_SIGNED(struct ledger_source, bytes));

static const struct schema worker_schema = SCHEMA(
    struct ledger_worker, FIELD_TEXT(struct ledger_worker, name),
    FIELD_TEXT(struct ledger_worker, blas_kernel), FIELD_SIGNED(struct ledger_worker, tasks),
    FIELD_SIGNED(struct ledger_worker, bytes_sent),
    FIELD_SIGNED(struct ledger_worker, bytes_received), FIELD_DOUBLE(struct ledger_worker, flops),
    FIELD_DOUBLE(struct ledger_worker, busy_seconds),
    FIELD_LIST(struct ledger_worker, sources, &source_schema, LEDGER_WORKER_LIMIT + 1));

static const struct schema wait_schema =
    SCHEMA(struct ledger_wait, FIELD_DOUBLE(struct ledger_wait, start),
           FIELD_DOUBLE(struct ledger_wait, end), FIELD_TEXT(struct ledger_wait, reason));

static const struct schema note_schema =
    SCHEMA(struct ledger_note, FIELD_DOUBLE(struct ledger_note, time),
           FIELD_TEXT(struct ledger_note, text));

const struct schema ledger_schema =
    SCHEMA(struct ledger, FIELD_DOUBLE(struct ledger, flops_planned),
           FIELD_DOUBLE(struct ledger, flops_done), FIELD_DOUBLE(struct ledger, flops_executed),
           FIELD_DOUBLE(struct ledger, compute_start), FIELD_DOUBLE(struct ledger, compute_end),
           FIELD_SIGNED(struct ledger, tasks_planned), FIELD_SIGNED(struct ledger, tasks_done),
           FIELD_SIGNED(struct ledger, tasks_before), FIELD_SIGNED(struct ledger, recomputed),
           FIELD_SIGNED(struct ledger, speculated), FIELD_SIGNED(struct ledger, tasks_stored),
           FIELD_LIST(struct ledger, workers, &worker_schema, LEDGER_WORKER_LIMIT),
           FIELD_LIST(struct ledger, coordinator_sources, &source_schema, LEDGER_WORKER_LIMIT + 1),
           FIELD_LIST(struct ledger, waits, &wait_schema, LEDGER_WAIT_LIMIT),
           FIELD_BOOL(struct ledger, waiting),
           FIELD_LIST(struct ledger, notes, &note_schema, LEDGER_NOTE_LIMIT));

int ledger_worker(struct ledger *ledger, const char *name, const char *blas_kernel)
{
    for (size_t i = 0; i < ledger->workers.count; i++)
        if (strcmp(ledger->workers.items[i].name, name) == 0)
            return (int)i;
    if (ledger->workers.count < LEDGER_WORKER_LIMIT) {
        struct ledger_worker worker = {0};
        text_copy(worker.name, sizeof worker.name, name);
        text_copy(worker.blas_kernel, sizeof worker.blas_kernel, blas_kernel);
        *ARRAY_PUSH(&ledger->workers) = worker;
    }
    return (int)ledger->workers.count - 1;
}

struct timeline_task ledger_add_task(struct ledger *ledger, int worker, int64_t threads,
                                     const struct trace *trace, double time)
{
    struct ledger_worker *entry = &ledger->workers.items[worker];
    entry->tasks++;
    entry->flops += trace->flops;
    entry->busy_seconds += trace->thread_seconds / (double)threads;
    ledger->flops_executed += trace->flops;
    ledger->recomputed += trace->attempt == ATTEMPT_RECOMPUTED;
    ledger->speculated += trace->attempt == ATTEMPT_SPECULATED;
    if (trace->flops > 0) {
        double start = fmax(0, time - trace->seconds);
        if (ledger->compute_end == 0 || start < ledger->compute_start)
            ledger->compute_start = start;
        ledger->compute_end = time;
    }
    return (struct timeline_task){.end = time,
                                  .seconds = (float)trace->seconds,
                                  .thread_seconds = (float)trace->thread_seconds,
                                  .flops = (float)trace->flops,
                                  .chain = trace->chain,
                                  .position = trace->position,
                                  .worker = worker,
                                  .kernel = trace->kernel,
                                  .attempt = trace->attempt};
}

void ledger_add_traffic(struct ledger *ledger, int from, int to, int64_t bytes)
{
    ledger_sources *sources = &ledger->coordinator_sources;
    if (from != LEDGER_COORDINATOR)
        ledger->workers.items[from].bytes_sent += bytes;
    if (to != LEDGER_COORDINATOR) {
        ledger->workers.items[to].bytes_received += bytes;
        sources = &ledger->workers.items[to].sources;
    }
    for (size_t i = 0; i < sources->count; i++)
        if (sources->items[i].worker == from) {
            sources->items[i].bytes += bytes;
            return;
        }
    *ARRAY_PUSH(sources) = (struct ledger_source){from, bytes};
}

void ledger_set_wait(struct ledger *ledger, const char *reason, double time)
{
    struct ledger_wait wait = {.start = time, .end = time};
    text_copy(wait.reason, sizeof wait.reason, reason != NULL ? reason : "");
    if (ledger->waiting) {
        struct ledger_wait *last = &ledger->waits.items[ledger->waits.count - 1];
        last->end = time;
        if (strcmp(last->reason, wait.reason) == 0)
            return;
    }
    ledger->waiting = reason != NULL && ledger->waits.count < LEDGER_WAIT_LIMIT;
    if (ledger->waiting)
        *ARRAY_PUSH(&ledger->waits) = wait;
}

void ledger_add_note(struct ledger *ledger, const char *text, double time)
{
    struct ledger_note note = {.time = time};
    text_copy(note.text, sizeof note.text, text);
    if (ledger->notes.count < LEDGER_NOTE_LIMIT)
        *ARRAY_PUSH(&ledger->notes) = note;
}

void ledger_add_restart(struct ledger *ledger, double time)
{
    double known = ledger->compute_end;
    if (ledger->waits.count > 0)
        known = fmax(known, ledger->waits.items[ledger->waits.count - 1].end);
    ledger_set_wait(ledger, "the coordinator to restart", known);
    ledger_set_wait(ledger, NULL, time);
    ledger_add_note(ledger, "the coordinator was restarted", time);
}

void ledger_begin_round(struct ledger *ledger)
{
    ledger->tasks_before += ledger->tasks_done;
    ledger->tasks_planned = ledger->tasks_done = 0;
    ledger->flops_done = 0;
}
