/* How much of an attempt its workers hold, measured on the plan. */
#pragma once

#include "linalg/plan.h"

/* Past any disk, and small enough to add up. */
#define FOOTPRINT_LIMIT (INT64_C(1) << 61)

/* What the scheduler lets a worker hold beyond its present work. The footprint allows for these. */
enum {
    WINDOW_STEPS = 24, /* that are leased ahead */
    WINDOW_STEPS_PER_THREAD = 4,
    /* Fetching runs this many steps' operands ahead, or this many bytes if that is more. */
    WINDOW_FETCHES = 2,
    WINDOW_BYTES = 8 << 20,
};

/* The bytes of inputs that may come early, or of results that may wait to leave. */
static inline int64_t footprint_backlog(int64_t memory)
{
    return memory / 2;
}

/* The least memory with which a worker helps. With less it would mostly wait for its disk, which is
 * worth it only if no worker has much more. */
static inline int64_t footprint_useful_memory(int64_t task_bytes, int64_t largest_memory)
{
    return larger(task_bytes, smaller(2 * task_bytes, largest_memory / 2));
}

/* The bytes that one worker holds at its peak, in memory and on disk together, if none fails. */
struct footprint {
    int64_t least; /* on average, if every step ran in its turn and nothing came early or waited */
    int64_t most;  /* on any of them, with all that the scheduler allows */
};

/* Of an outline, both figures are lower bounds. */
struct footprint footprint_measure(const struct plan *plan, struct cluster_size cluster);
