#include "worker/kernels/view.h"

#include "common/vectorize.h"

#include <math.h>
#include <string.h>

enum {
    BAND = 128, /* rows that are transposed together: their pages stay in the TLB */
};

typedef double pair __attribute__((vector_size(16), aligned(8), may_alias));

static inline void transpose_square(double *to, int64_t to_stride, const double *from,
                                    int64_t from_stride)
{
#pragma GCC unroll 4
    for (int i = 0; i < CACHE_LINE; i += 2)
#pragma GCC unroll 4
        for (int j = 0; j < CACHE_LINE; j += 2) {
            pair first = *(const pair *)(from + i * from_stride + j);
            pair second = *(const pair *)(from + (i + 1) * from_stride + j);
            *(pair *)(to + j * to_stride + i) = (pair){first[0], second[0]};
            *(pair *)(to + (j + 1) * to_stride + i) = (pair){first[1], second[1]};
        }
}

static void copy_entries(struct view target, struct view source)
{
    for (int64_t j = 0; j < target.columns; j++)
        for (int64_t i = 0; i < target.rows; i++)
            *view_at(target, i, j) = *view_at(source, i, j);
}

static void copy_transposing(struct view target, struct view source)
{
    int64_t m = target.rows / CACHE_LINE * CACHE_LINE, n = target.columns / CACHE_LINE * CACHE_LINE;
    for (int64_t band = 0; band < m; band += BAND)
        for (int64_t j = 0; j < n; j += CACHE_LINE)
            for (int64_t i = band; i < smaller(band + BAND, m); i += CACHE_LINE)
                transpose_square(target.values + j * target.stride + i, target.stride,
                                 source.values + i * source.stride + j, source.stride);
    copy_entries(view_rows_from(target, m), view_rows_from(source, m));
    copy_entries(view_part(target, 0, n, m, target.columns - n),
                 view_part(source, 0, n, m, target.columns - n));
}

void view_copy(struct view target, struct view source)
{
    if (target.transposed) {
        target = view_transpose(target);
        source = view_transpose(source);
    }
    if (source.transposed) {
        copy_transposing(target, source);
        return;
    }
    for (int64_t j = 0; j < target.columns; j++)
        memcpy(view_at(target, 0, j), view_at(source, 0, j), target.rows * sizeof(double));
}

void view_clear(struct view view)
{
    for (int64_t j = 0; j < view.columns; j++)
        memset(view_at(view, 0, j), 0, view.rows * sizeof(double));
}

void view_symmetrize(struct view square)
{
    if (square.rows < 2)
        return;
    int64_t half = square.rows / 2, rest = square.rows - half;
    view_symmetrize(view_part(square, 0, 0, half, half));
    view_copy(view_part(square, half, 0, rest, half),
              view_transpose(view_part(square, 0, half, half, rest)));
    view_symmetrize(view_part(square, half, half, rest, rest));
}

void view_swap_rows(struct view view, const int32_t *pivots, int64_t count, bool undo)
{
    int64_t start = undo ? count - 1 : 0, step = undo ? -1 : 1;
    for (int64_t j = 0; j < view.columns; j++) {
        double *column = view_at(view, 0, j);
        const double *next = view_at(view, 0, smaller(j + 1, view.columns - 1));
        for (int64_t done = 0, i = start; done < count; done++, i += step) {
            __builtin_prefetch(next + pivots[i], 1, 2);
            double entry = column[i];
            column[i] = column[pivots[i]];
            column[pivots[i]] = entry;
        }
    }
}

/* Magnitudes are ordered like their bits, and a NaN's bits come after those of infinity. */
VECTORIZED static int64_t largest_bits(const double *values, int64_t count, int64_t largest)
{
#pragma omp simd reduction(max : largest)
    for (int64_t i = 0; i < count; i++) {
        int64_t bits = ((const int64_t __attribute__((may_alias)) *)values)[i] & INT64_MAX;
        largest = bits > largest ? bits : largest;
    }
    return largest;
}

double view_largest(struct view view)
{
    int64_t bits = 0;
    for (int64_t j = 0; j < view.columns; j++)
        bits = largest_bits(view_at(view, 0, j), view.rows, bits);
    double largest = 0;
    memcpy(&largest, &bits, sizeof largest);
    return isnan(largest) ? INFINITY : largest;
}
