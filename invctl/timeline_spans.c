#include "invctl/timeline_spans.h"

#include "invctl/document.h"

#include <math.h>
#include <stdlib.h>

void timeline_spans_begin(struct timeline_spans *spans, const json_t *report)
{
    size_t workers = json_array_size(json_object_get(report, "workers"));
    int64_t slices = larger(TIMELINE_SLICES / larger((int64_t)workers, 1), TIMELINE_LEAST_SLICES);
    *spans = (struct timeline_spans){
        .slice_seconds = fmax(document_number(report, "total_seconds"), 1e-6) / (double)slices,
        .worker_count = workers,
        .cursors = memory_allocate(workers + 1, sizeof *spans->cursors)};
}

static struct timeline_span *span_for(struct timeline_spans *spans,
                                      const struct timeline_task *task)
{
    struct timeline_cursor *cursor = &spans->cursors[task->worker];
    double slice = floor(task->end / spans->slice_seconds);
    if (slice != cursor->slice)
        *cursor = (struct timeline_cursor){.slice = slice};
    for (size_t place = cursor->last; place != 0; place = spans->all.items[place - 1].previous) {
        struct timeline_span *span = &spans->all.items[place - 1];
        if (span->kernel == task->kernel && span->attempt == task->attempt)
            return span;
    }
    struct timeline_span *span = ARRAY_PUSH(&spans->all);
    *span = (struct timeline_span){.start = task->end,
                                   .end = task->end,
                                   .previous = cursor->last,
                                   .worker = task->worker,
                                   .kernel = task->kernel,
                                   .attempt = task->attempt};
    cursor->last = spans->all.count;
    return span;
}

void timeline_spans_add(struct timeline_spans *spans, const struct timeline_task *task)
{
    if (task->worker >= spans->worker_count ||
        !isfinite(task->end + task->seconds + task->thread_seconds))
        return;
    struct timeline_span *span = span_for(spans, task);
    span->start = fmin(span->start, task->end - task->seconds);
    span->end = fmax(span->end, task->end);
    span->thread_seconds += task->thread_seconds;
    span->tasks++;
}

void timeline_spans_free(struct timeline_spans *spans)
{
    free(spans->all.items);
    free(spans->cursors);
    *spans = (struct timeline_spans){0};
}
