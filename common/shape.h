/* The geometry of matrices and of blocks in memory. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The most rows or columns of any matrix. */
#define DIMENSION_LIMIT INT64_C(1000000000)

struct rectangle {
    int64_t row, column, rows, columns;
};

/* The values are stored. */
enum element_type {
    ELEMENT_FLOAT64,
    ELEMENT_INT32, /* for indices only */
    ELEMENT_TYPES
};

static inline int64_t element_size(enum element_type type)
{
    return type == ELEMENT_INT32 ? sizeof(int32_t) : sizeof(double);
}

/* A column-major block. Each column takes the room of `ld` entries, and its own are the last
 * `rows`. */
struct shape {
    enum element_type type;
    int64_t rows, columns, ld;
};

static inline int64_t shape_bytes(struct shape shape)
{
    return shape.columns * shape.ld * element_size(shape.type);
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
