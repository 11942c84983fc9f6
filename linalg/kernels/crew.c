#include "linalg/kernels/crew.h"

#include "common/vectorize.h"

enum {
    FLOPS_PER_ENTRY = 64, /* what a pass over memory costs */
};

/* A smaller piece is done before another thread has woken. */
#define SMALLEST_PIECE 8e6
/* Work is cut at least this fine, for a worker with more threads than the plan expects. */
#define LARGEST_PIECE 8e9

struct range crew_range(int64_t total, int64_t pieces, int64_t index)
{
    int64_t lines = divide_up(total, CACHE_LINE);
    int64_t first = smaller(lines * index / pieces * CACHE_LINE, total);
    return (struct range){first, smaller(lines * (index + 1) / pieces * CACHE_LINE, total) - first};
}

int64_t crew_pieces(struct crew crew, double flops)
{
    if (crew.team == NULL)
        return 1;
    int64_t wanted = crew.spread * (1 + (int64_t)(flops / LARGEST_PIECE) / crew.spread);
    return larger(1, smaller(wanted, (int64_t)(flops / SMALLEST_PIECE)));
}

void crew_run(struct crew crew, int64_t pieces, void (*body)(void *context, int64_t piece),
              void *context)
{
    if (pieces == 1)
        body(context, 0);
    else
        crew.team->run(crew.team, pieces, body, context);
}

struct split {
    int64_t total, pieces;
    void (*body)(void *context, struct range range);
    void *context;
};

static void run_range(void *context, int64_t piece)
{
    const struct split *split = context;
    split->body(split->context, crew_range(split->total, split->pieces, piece));
}

void crew_split(struct crew crew, int64_t total, double flops,
                void (*body)(void *context, struct range range), void *context)
{
    int64_t pieces =
        smaller(crew_pieces(crew, flops * (double)total), divide_up(total, CACHE_LINE));
    if (pieces > 0)
        crew_run(crew, pieces, run_range, &(struct split){total, pieces, body, context});
}

void crew_split_columns(struct crew crew, struct view view,
                        void (*body)(void *context, struct range range), void *context)
{
    crew_split(crew, view.columns, (double)view.rows * FLOPS_PER_ENTRY, body, context);
}

static void copy_columns(void *context, struct range range)
{
    const struct view *views = context;
    view_copy(view_columns(views[0], range.first, range.count),
              view_columns(views[1], range.first, range.count));
}

void crew_copy(struct crew crew, struct view target, struct view source)
{
    if (source.transposed) {
        target = view_transpose(target);
        source = view_transpose(source);
    }
    crew_split_columns(crew, source, copy_columns, (struct view[]){target, source});
}

static void clear_columns(void *context, struct range range)
{
    view_clear(view_columns(*(const struct view *)context, range.first, range.count));
}

void crew_clear(struct crew crew, struct view view)
{
    crew_split_columns(crew, view, clear_columns, &view);
}
