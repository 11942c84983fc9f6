/* Matrices in memory that belongs to someone else, and the passes over them that need no BLAS. */
#pragma once

#include "linalg/kernels/element.h"

#include <stddef.h>

/* Columns are contiguous and `ld` entries apart or, if it is `transposed`, rows are. The entries
 * are elements, unless a comment says that they are doubles or indices. */
struct view {
    element *values;
    int64_t rows, columns, ld;
    int size; /* of an entry */
    bool transposed;
};

#define VIEW_OF(array, rows, columns, ld)                                                          \
    ((struct view){(element *)(array), rows, columns, ld, sizeof *(array), false})

static inline int64_t view_offset(struct view view, int64_t i, int64_t j)
{
    return view.transposed ? i * view.ld + j : j * view.ld + i;
}

static inline element *view_at(struct view view, int64_t i, int64_t j)
{
    return view.values + view_offset(view, i, j);
}

static inline double *double_at(struct view view, int64_t i, int64_t j)
{
    return (double *)view.values + view_offset(view, i, j);
}

static inline struct view view_part(struct view view, int64_t i, int64_t j, int64_t m, int64_t n)
{
    char *corner = (char *)view.values + view_offset(view, i, j) * view.size;
    return (struct view){(element *)corner, m, n, view.ld, view.size, view.transposed};
}

static inline struct view view_rows(struct view view, int64_t first, int64_t count)
{
    return view_part(view, first, 0, count, view.columns);
}

static inline struct view view_rows_from(struct view view, int64_t first)
{
    return view_rows(view, first, view.rows - first);
}

static inline struct view view_columns(struct view view, int64_t first, int64_t count)
{
    return view_part(view, 0, first, view.rows, count);
}

static inline struct view view_transpose(struct view view)
{
    return (struct view){view.values, view.columns, view.rows,
                         view.ld,     view.size,    !view.transposed};
}

static inline bool view_has_size(struct view view, int64_t rows, int64_t columns)
{
    return view.rows == rows && view.columns == columns;
}

/* What lies before the entries of each column of a whole block. */
static inline struct view view_headers(struct view block)
{
    int64_t size = block.ld - block.rows;
    return view_part(block, -size, 0, size, block.columns);
}

/* The two have one size and do not overlap. Entries of any type, if both lie the same way. */
void view_copy(struct view target, struct view source);

/* The rest need views that are not transposed. */
void view_clear(struct view view); /* of any type */

void view_scale(struct view view, element factor);

/* Copies the upper triangle of a square onto the lower. */
void view_symmetrize(struct view square);

/* Swaps row i with row pivots[i], for each i below `count`: in rising order, or falling to undo. */
void view_swap_rows(struct view view, const int32_t *pivots, int64_t count, bool undo);

/* The largest magnitude, which is infinite if there is a NaN. */
double view_largest(struct view view);
