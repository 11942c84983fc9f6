#include "linalg/kernels/matrix.h"

#include "common/vectorize.h"

#include <math.h>
#include <string.h>

enum {
    BAND = 128,             /* rows that are transposed together: their pages stay in the TLB */
    AHEAD = 4 * CACHE_LINE, /* they are too many for the processor to fetch ahead by itself */
};

#ifdef __clang__
#define SHUFFLE __builtin_shufflevector
#else
typedef element_bits lanes __attribute__((vector_size(4 * sizeof(element))));
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (lanes){__VA_ARGS__})
#endif

typedef element quad
    __attribute__((vector_size(4 * sizeof(element)), aligned(sizeof(element)), may_alias));

static inline void transpose_quads(element *to, int64_t to_ld, const element *from, int64_t from_ld)
{
    quad a = *(const quad *)from, b = *(const quad *)(from + from_ld);
    quad c = *(const quad *)(from + 2 * from_ld), d = *(const quad *)(from + 3 * from_ld);
    quad even_ab = SHUFFLE(a, b, 0, 4, 2, 6), odd_ab = SHUFFLE(a, b, 1, 5, 3, 7);
    quad even_cd = SHUFFLE(c, d, 0, 4, 2, 6), odd_cd = SHUFFLE(c, d, 1, 5, 3, 7);
    *(quad *)to = SHUFFLE(even_ab, even_cd, 0, 1, 4, 5);
    *(quad *)(to + to_ld) = SHUFFLE(odd_ab, odd_cd, 0, 1, 4, 5);
    *(quad *)(to + 2 * to_ld) = SHUFFLE(even_ab, even_cd, 2, 3, 6, 7);
    *(quad *)(to + 3 * to_ld) = SHUFFLE(odd_ab, odd_cd, 2, 3, 6, 7);
}

/* Both sizes are multiples of a cache line. */
VECTORIZED static void transpose_band(struct matrix target, struct matrix source)
{
    for (int64_t j = 0; j < target.columns; j += CACHE_LINE)
        for (int64_t i = 0; i < target.rows; i += 4) {
            const element *from = source.values + i * source.ld + j;
            element *to = target.values + j * target.ld + i;
#pragma GCC unroll 4
            for (int row = 0; row < 4; row++)
                __builtin_prefetch(from + row * source.ld + AHEAD, 0, 2);
            transpose_quads(to, target.ld, from, source.ld);
            transpose_quads(to + 4 * target.ld, target.ld, from + 4, source.ld);
        }
}

static void copy_entries(struct matrix target, struct matrix source)
{
    for (int64_t j = 0; j < target.columns; j++)
        for (int64_t i = 0; i < target.rows; i++)
            *matrix_at(target, i, j) = *matrix_at(source, i, j);
}

static void copy_transposing(struct matrix target, struct matrix source)
{
    int64_t m = target.rows / CACHE_LINE * CACHE_LINE, n = target.columns / CACHE_LINE * CACHE_LINE;
    for (int64_t band = 0; band < m; band += BAND)
        transpose_band(matrix_part(target, band, 0, smaller(BAND, m - band), n),
                       matrix_rows_from(source, band));
    copy_entries(matrix_rows_from(target, m), matrix_rows_from(source, m));
    copy_entries(matrix_part(target, 0, n, m, target.columns - n),
                 matrix_part(source, 0, n, m, target.columns - n));
}

void matrix_copy(struct matrix target, struct matrix source)
{
    if (target.transposed) {
        target = matrix_transpose(target);
        source = matrix_transpose(source);
    }
    if (source.transposed) {
        copy_transposing(target, source);
        return;
    }
    for (int64_t j = 0; j < target.columns; j++)
        memcpy(matrix_columns(target, j, 1).values, matrix_columns(source, j, 1).values,
               target.rows * target.size);
}

void matrix_clear(struct matrix matrix)
{
    for (int64_t j = 0; j < matrix.columns; j++)
        memset(matrix_columns(matrix, j, 1).values, 0, matrix.rows * matrix.size);
}

VECTORIZED static void scale_column(element *column, int64_t count, element factor)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        column[i] *= factor;
}

void matrix_scale(struct matrix matrix, element factor)
{
    for (int64_t j = 0; j < matrix.columns; j++)
        scale_column(matrix_at(matrix, 0, j), matrix.rows, factor);
}

void matrix_symmetrize(struct matrix square)
{
    if (square.rows < 2)
        return;
    int64_t half = square.rows / 2, rest = square.rows - half;
    matrix_symmetrize(matrix_part(square, 0, 0, half, half));
    matrix_copy(matrix_part(square, half, 0, rest, half),
                matrix_transpose(matrix_part(square, 0, half, half, rest)));
    matrix_symmetrize(matrix_part(square, half, half, rest, rest));
}

void matrix_swap_rows(struct matrix matrix, const int32_t *pivots, int64_t count, bool undo)
{
    int64_t start = undo ? count - 1 : 0, step = undo ? -1 : 1;
    for (int64_t j = 0; j < matrix.columns; j++) {
        element *column = matrix_at(matrix, 0, j);
        const element *next = matrix_at(matrix, 0, smaller(j + 1, matrix.columns - 1));
        for (int64_t done = 0, i = start; done < count; done++, i += step) {
            __builtin_prefetch(next + pivots[i], 1, 2);
            element entry = column[i];
            column[i] = column[pivots[i]];
            column[pivots[i]] = entry;
        }
    }
}

/* Magnitudes are ordered like their bits, and a NaN's bits come after those of infinity. */
VECTORIZED static element_bits largest_bits(const element *values, int64_t count,
                                            element_bits largest)
{
#pragma omp simd reduction(max : largest)
    for (int64_t i = 0; i < count; i++) {
        element_bits bits =
            ((const element_bits __attribute__((may_alias)) *)values)[i] & ELEMENT_MAGNITUDE_BITS;
        largest = bits > largest ? bits : largest;
    }
    return largest;
}

double matrix_largest(struct matrix matrix)
{
    element_bits bits = 0;
    for (int64_t j = 0; j < matrix.columns; j++)
        bits = largest_bits(matrix_at(matrix, 0, j), matrix.rows, bits);
    element largest = 0;
    memcpy(&largest, &bits, sizeof largest);
    return isnan(largest) ? INFINITY : largest;
}
