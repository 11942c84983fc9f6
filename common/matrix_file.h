/* A dense matrix of native doubles inside an open file: the one form in which inputs reach the
 * cluster and results leave it. Any thread may call these functions; they block. */
#pragma once

#include "common/error.h"
#include "common/shape.h"

struct matrix_layout {
    int64_t rows, columns;
    bool row_major;
};

struct matrix_file {
    int descriptor; /* borrowed */
    int64_t offset; /* of the first entry, in bytes */
    struct matrix_layout layout;
};

/* The packed shape of `area` in the layout's own order: its lines are rows if that is row-major. */
struct shape matrix_area_shape(struct matrix_layout layout, struct rectangle area);

/* Reads `area` in the file's own order, its lines `stride` doubles apart in `values`. */
bool matrix_file_read(const struct matrix_file *file, struct rectangle area, double *values,
                      int64_t stride, struct error *error);

/* The reverse of matrix_file_read. */
bool matrix_file_write(const struct matrix_file *file, struct rectangle area, const double *values,
                       int64_t stride, struct error *error);

/* Writes a result block into a column-major file, piece by piece as it arrives. Each line of such a
 * block is part of one column: the line's first double is the column's index, and its last `length`
 * doubles are the entries from `first_row` down. So stride > length. */
struct result_writer {
    struct matrix_file file;
    struct shape shape;
    int64_t first_row;
    int64_t position, column; /* progress; zero at the start */
    /* Optional: hears of each area that is written. */
    void (*wrote)(void *context, struct rectangle area, const double *values);
    void *context;
};

/* Takes the block's next `count` doubles. */
bool result_writer_put(struct result_writer *writer, const double *values, int64_t count,
                       struct error *error);
