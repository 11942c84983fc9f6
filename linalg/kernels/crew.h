/* Cutting work into pieces for a team. The pieces depend on the work and on `spread` alone, never
 * on the threads that happen to be there, so the bits of a result do not either. */
#pragma once

#include "linalg/kernels/kernel.h"
#include "linalg/kernels/view.h"

struct crew {
    struct team *team;
    int64_t spread; /* the number of pieces to aim for */
};

/* For work inside a piece. */
#define CREW_ALONE ((struct crew){NULL, 1})

struct range {
    int64_t first, count;
};

/* Piece `index` of `total` items cut into `pieces`, at multiples of a cache line. It may be empty.
 */
struct range crew_range(int64_t total, int64_t pieces, int64_t index);

/* How many pieces to make of work of this many flops, or of the like in other time. */
int64_t crew_pieces(struct crew crew, double flops);

void crew_run(struct crew crew, int64_t pieces, void (*body)(void *context, int64_t piece),
              void *context);

/* Calls `body` on ranges that cover `total` items, each of which takes about `flops`. */
void crew_split(struct crew crew, int64_t total, double flops,
                void (*body)(void *context, struct range range), void *context);

/* The same for a pass over the columns of a view. */
void crew_split_columns(struct crew crew, struct view view,
                        void (*body)(void *context, struct range range), void *context);

void crew_copy(struct crew crew, struct view target, struct view source);
void crew_clear(struct crew crew, struct view view);
