/* The geometry of matrices and of blocks in memory. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The most rows or columns of any matrix. */
#define DIMENSION_LIMIT INT64_C(1000000000)

struct rectangle {
    int64_t row, column, rows, columns;
};

/* `lines` runs of `length` doubles, `stride` doubles apart. A line is a row or a column, as
 * planner and kernel agree. */
struct shape {
    int64_t lines, length, stride;
};

static inline int64_t shape_bytes(struct shape shape)
{
    return shape.lines * shape.stride * (int64_t)sizeof(double);
}

static inline int64_t smaller(int64_t first, int64_t second)
{
    return first < second ? first : second;
}

static inline int64_t larger(int64_t first, int64_t second)
{
    return first > second ? first : second;
}

static inline int64_t divide_up(int64_t count, int64_t unit)
{
    return (count + unit - 1) / unit;
}
