/* Tasks whose blocks are pinned, in the order in which compute threads take them. They are handed
 * over a little ahead of time, so that no thread waits between two. The caller does the locking. */
#pragma once

#include "linalg/kernels/kernel.h"

struct work {
    /* Set before it is submitted: */
    struct task task;
    struct kernel_blocks blocks;
    double service; /* that its attempt had had; between attempts, the less goes first */
    /* Set by whoever runs it: */
    bool succeeded;
    struct error error;
    struct outcome outcome;
    uint64_t checksums[CHAIN_OUTPUTS];
    double seconds, thread_seconds;
    struct work *next;
    bool announced;
};

struct run_queue {
    struct work *waiting; /* the most urgent first */
    int unfinished;       /* waiting or running; whoever runs one counts it off */
};

static inline bool task_goes_before(const struct task *task, double service,
                                    const struct work *other)
{
    return task->attempt == other->task.attempt ? task->priority < other->task.priority
                                                : service < other->service;
}

/* Whether the threads are short of work, or this would go before all that is waiting. */
bool run_queue_wants(const struct run_queue *queue, int threads, const struct task *task,
                     double service);
void run_queue_add(struct run_queue *queue, struct work *work);
/* Fails if the work has started. */
bool run_queue_withdraw(struct run_queue *queue, struct work *work);
