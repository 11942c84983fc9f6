/* What a job has cost and what befell it, over all its rounds. It is part of the job's record, so
 * it outlasts a restart. Times are seconds since the job was submitted. */
#pragma once

#include "coordinator/schedule/scheduler.h"
#include "proto/client.h"
#include "proto/control.h"

enum {
    LEDGER_WORKER_LIMIT = 4096, /* later ones are counted with the last */
    LEDGER_WAIT_LIMIT = 1000,   /* later ones are left out, as are later notes */
    LEDGER_NOTE_LIMIT = 200,
    LEDGER_COORDINATOR = -1
};

struct ledger_source {
    int32_t worker; /* an index, or LEDGER_COORDINATOR */
    int64_t bytes;
};

typedef ARRAY(struct ledger_source) ledger_sources;

struct ledger_worker {
    char name[NAME_SIZE], blas_kernel[32];
    int64_t tasks, bytes_sent, bytes_received;
    double flops, busy_seconds;
    ledger_sources sources;
};

struct ledger_wait {
    double start, end;
    char reason[96];
};

struct ledger_note {
    double time;
    char text[ERROR_MESSAGE_SIZE / 2];
};

struct ledger {
    double flops_planned, flops_done; /* in the present round */
    double flops_executed;
    double compute_start, compute_end; /* both 0 before the first arithmetic */
    int64_t tasks_planned, tasks_done; /* in the present round */
    int64_t tasks_before;              /* done in earlier rounds */
    int64_t recomputed, speculated;
    int64_t tasks_stored; /* in the job's file of struct timeline_task */
    ARRAY(struct ledger_worker) workers;
    ledger_sources coordinator_sources;
    ARRAY(struct ledger_wait) waits;
    bool waiting; /* the last wait goes on */
    ARRAY(struct ledger_note) notes;
};

extern const struct schema ledger_schema;

/* The index of the worker of that name, which is added if it is new. */
int ledger_worker(struct ledger *ledger, const char *name, const char *blas_kernel);

/* Counts a step that ended at `time`, and returns it as timelines show it. */
struct timeline_task ledger_add_task(struct ledger *ledger, int worker, int64_t threads,
                                     const struct trace *trace, double time);

/* Either end may be LEDGER_COORDINATOR. */
void ledger_add_traffic(struct ledger *ledger, int from, int to, int64_t bytes);

/* `reason` is what the job waits for at `time`, or NULL. */
void ledger_set_wait(struct ledger *ledger, const char *reason, double time);

/* Counts the time since the last thing that it knows of as a wait for the coordinator. */
void ledger_add_restart(struct ledger *ledger, double time);

void ledger_add_note(struct ledger *ledger, const char *text, double time);
void ledger_begin_round(struct ledger *ledger);
