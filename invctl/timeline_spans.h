/* A job's tasks, merged so that their number stays what a page can draw. Time is cut into slices,
 * and tasks of one worker, kernel and kind of attempt that end in one slice become one span. */
#pragma once

#include "proto/client.h"

#include <jansson.h>

enum {
    TIMELINE_SLICES = 16384, /* shared among the workers */
    TIMELINE_LEAST_SLICES = 64
};

struct timeline_span {
    double start, end, thread_seconds;
    int64_t tasks;
    size_t previous; /* 1 + the index of the worker's last span in this slice, or 0 */
    uint16_t worker;
    uint8_t kernel, attempt;
};

/* Zeroed, it ignores tasks and is safe to free. */
struct timeline_spans {
    ARRAY(struct timeline_span) all;
    double slice_seconds;
    size_t worker_count;
    struct timeline_cursor {
        double slice;
        size_t last; /* like `previous` */
    } * cursors;     /* one for each worker */
};

void timeline_spans_begin(struct timeline_spans *spans, const json_t *report);

/* Tasks come in the order in which they ended. */
void timeline_spans_add(struct timeline_spans *spans, const struct timeline_task *task);
void timeline_spans_free(struct timeline_spans *spans);
