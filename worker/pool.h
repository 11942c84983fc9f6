/* The compute threads. The loop hands them work whose blocks are pinned in memory, a little ahead
 * of time, so that no thread waits for the loop between two tasks. */
#pragma once

#include "linalg/kernels/kernel.h"

#include <uv.h>

struct work {
    /* Set by the loop: */
    struct task task;
    struct kernel_blocks blocks;
    double service; /* that its job had had; between jobs, the less goes first */
    /* Set by the pool: */
    bool succeeded;
    struct error error;
    struct outcome outcome;
    uint64_t checksums[CHAIN_OUTPUTS];
    double seconds, thread_seconds;
    struct work *next;
    bool announced;
};

struct pool_handler {
    /* On the loop. If the task has `announce`, its kernel waits until this has returned. */
    void (*started)(void *owner, struct work *work);
    void (*finished)(void *owner, struct work *work);
};

struct pool;

/* All of these are for the loop's thread. The pool starts as many of `*threads` as the system
 * allows, and stores their number. If that is less, `error` says why; a pool of none can only be
 * closed. */
struct pool *pool_create(uv_loop_t *loop, int64_t *threads, const struct pool_handler *handler,
                         void *owner, struct error *error);

/* No work may be left. The pool is freed once the loop has run. */
void pool_close(struct pool *pool);

/* Whether the pool is short of work, or this would go before all that is waiting. */
bool pool_wants(struct pool *pool, const struct task *task, double service);

/* `work` is borrowed until `finished`, or until it is withdrawn. */
void pool_submit(struct pool *pool, struct work *work);

/* Fails if the work has started. */
bool pool_withdraw(struct pool *pool, struct work *work);
