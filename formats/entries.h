/* Runs of a matrix's entries, counted from 0 in the order that its layout states. */
#pragma once

#include "common/matrix_file.h"

/* These move `count` entries from place `first` on. */
bool entries_read(const struct matrix_file *file, int64_t first, int64_t count, double *values,
                  struct error *error);
bool entries_write(const struct matrix_file *file, int64_t first, int64_t count,
                   const double *values, struct error *error);

/* Refuses NaN and Inf, and for `float32` what would round to Inf, naming the row and column. */
bool entries_check(struct matrix_layout layout, int64_t first, int64_t count, const double *values,
                   bool float32, struct error *error);
