/* One pass over an input, on several threads and in bounded memory. It sees M = scale A + shift I,
 * and S = R M C for diagonal R and C. Maxima are exact, so they do not depend on the file's order.
 */
#pragma once

#include "coordinator/plan/builder.h"

struct scan {
    const char *name; /* "A" or "B" */
    struct matrix_file file;
    struct input input;
    double scale, shift;
    uint32_t seed;
    int threads;
    const _Atomic bool *stop;
    const double *row_factors, *column_factors; /* both NULL, or both set */
};

/* Arrays that the caller owns. Those for columns start at the first column that is scanned. */
struct scan_sums {
    double *weighed[PROBES]; /* u^T S */
    double *norms;           /* the 1-norms of the columns of S */
    double *column_maxima;   /* of R M */
    double *row_maxima;      /* of M C; may be NULL */
    double *diagonal;        /* of M; may be NULL */
};

/* Reads an area of M into packed lines, which are rows if builder_input_is_flipped. */
bool scan_read(const struct scan *scan, struct rectangle area, double *tile, struct error *error);

/* Scans `count` whole columns from `first` on. A NaN or Inf is STATUS_BAD_INPUT. */
bool scan_columns(const struct scan *scan, int64_t first, int64_t count, struct scan_sums sums,
                  struct error *error);
