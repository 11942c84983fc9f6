/* Matrices in memory that belongs to someone else, and the passes over them that need no BLAS. */
#pragma once

#include "linalg/kernels/element.h"

#include <stddef.h>

/* Columns are contiguous and `ld` entries apart or, if it is `transposed`, rows are. The entries
 * are elements, unless a comment says that they are doubles or indices. */
struct matrix {
    element *values;
    int64_t rows, columns, ld;
    int size; /* of an entry */
    bool transposed;
};

#define MATRIX_OF(array, rows, columns, ld)                                                        \
    ((struct matrix){(element *)(array), rows, columns, ld, sizeof *(array), false})

static inline int64_t matrix_offset(struct matrix matrix, int64_t i, int64_t j)
{
    return matrix.transposed ? i * matrix.ld + j : j * matrix.ld + i;
}

static inline element *matrix_at(struct matrix matrix, int64_t i, int64_t j)
{
    return matrix.values + matrix_offset(matrix, i, j);
}

static inline double *double_at(struct matrix matrix, int64_t i, int64_t j)
{
    return (double *)matrix.values + matrix_offset(matrix, i, j);
}

static inline struct matrix matrix_part(struct matrix matrix, int64_t i, int64_t j, int64_t m,
                                        int64_t n)
{
    char *corner = (char *)matrix.values + matrix_offset(matrix, i, j) * matrix.size;
    return (struct matrix){(element *)corner, m, n, matrix.ld, matrix.size, matrix.transposed};
}

static inline struct matrix matrix_rows(struct matrix matrix, int64_t first, int64_t count)
{
    return matrix_part(matrix, first, 0, count, matrix.columns);
}

static inline struct matrix matrix_rows_from(struct matrix matrix, int64_t first)
{
    return matrix_rows(matrix, first, matrix.rows - first);
}

static inline struct matrix matrix_columns(struct matrix matrix, int64_t first, int64_t count)
{
    return matrix_part(matrix, 0, first, matrix.rows, count);
}

static inline struct matrix matrix_transpose(struct matrix matrix)
{
    return (struct matrix){matrix.values, matrix.columns, matrix.rows,
                           matrix.ld,     matrix.size,    !matrix.transposed};
}

static inline bool matrix_has_size(struct matrix matrix, int64_t rows, int64_t columns)
{
    return matrix.rows == rows && matrix.columns == columns;
}

/* What lies before the entries of each column of a whole block. */
static inline struct matrix matrix_headers(struct matrix block)
{
    int64_t size = block.ld - block.rows;
    return matrix_part(block, -size, 0, size, block.columns);
}

/* The two have one size and do not overlap. Entries of any type, if both lie the same way. */
void matrix_copy(struct matrix target, struct matrix source);

/* The rest need matrices that are not transposed. */
void matrix_clear(struct matrix matrix); /* of any type */

void matrix_scale(struct matrix matrix, element factor);

/* Copies the upper triangle of a square onto the lower. */
void matrix_symmetrize(struct matrix square);

/* Swaps row i with row pivots[i], for each i below `count`: in rising order, or falling to undo. */
void matrix_swap_rows(struct matrix matrix, const int32_t *pivots, int64_t count, bool undo);

/* The largest magnitude, which is infinite if there is a NaN. */
double matrix_largest(struct matrix matrix);
