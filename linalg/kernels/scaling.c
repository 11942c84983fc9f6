#include "linalg/kernels/scaling.h"

#include "linalg/kernels/sums.h"

#include <limits.h>

enum {
    PROBE_CHUNK = 2048 /* a product may have so many rows that u is worth making piece by piece */
};

void scaling_probe_columns(struct matrix prescan, enum prescan_column factors, int64_t first,
                           struct matrix block)
{
    double entries[PROBES * PROBE_CHUNK];
    for (int64_t row = 0; row < block.rows; row += PROBE_CHUNK) {
        struct matrix u =
            MATRIX_OF(entries, smaller(PROBE_CHUNK, block.rows - row), PROBES, PROBE_CHUNK);
        for (int probe = 0; probe < PROBES; probe++)
            for (int64_t i = 0; i < u.rows; i++)
                *double_at(u, i, probe) = prescan_random(prescan, probe, first + row + i) *
                                          prescan_factor(prescan, factors, first + row + i);
        for (int64_t j = 0; j < block.columns; j++) {
            struct matrix part = matrix_part(block, row, j, u.rows, 1);
            struct sums sums = sums_probe_dots(part, u);
            struct column_header *header = panel_header(block, j);
            for (int probe = 0; probe < PROBES; probe++)
                header->expected[probe] += sums.of[SUMS_PROBE_DOT + probe];
            raise_to(&header->largest, largest_entry(part));
        }
    }
}

/* The order of the operations is the scan's, so that both see the same bits. */
void scaling_apply(struct matrix prescan, struct matrix part, int64_t row, int64_t column)
{
    double scale = prescan_constant(prescan, CONSTANT_SCALE);
    double shift = prescan_constant(prescan, CONSTANT_SHIFT);
    for (int64_t j = 0; j < part.columns; j++) {
        element *entries = matrix_at(part, 0, j);
        int64_t diagonal = column + j - row;
        if (scale != 1)
            matrix_scale(matrix_columns(part, j, 1), scale);
        if (shift != 0 && diagonal >= 0 && diagonal < part.rows)
            entries[diagonal] += shift;
        if (!prescan_scales(prescan))
            continue;
        const double *rows = double_at(prescan, row, PRESCAN_ROW_FACTORS);
        double factor = *double_at(prescan, column + j, PRESCAN_COLUMN_FACTORS);
#pragma omp simd
        for (int64_t i = 0; i < part.rows; i++)
            entries[i] = entries[i] * rows[i] * factor;
    }
}

/* The exponent of a power of two. */
static int exponent_of(double factor)
{
    int exponent = 0;
    frexp(factor, &exponent);
    return exponent - 1;
}

/* The products with R may be beyond the range of a double, so only exponents are added. */
static int normalize(struct matrix column, const double *factors)
{
    int highest = INT_MIN;
    for (int64_t i = 0; i < column.rows; i++)
        if (column.values[i] != 0)
            highest = larger(highest, exponent_of(column.values[i]) + exponent_of(factors[i]));
    if (highest == INT_MIN)
        return 0;
    for (int64_t i = 0; i < column.rows; i++)
        column.values[i] = ldexp(column.values[i], exponent_of(factors[i]) - highest);
    return highest;
}

void scaling_apply_to_right_sides(struct matrix prescan, struct matrix block)
{
    const double *factors = double_at(prescan, 0, PRESCAN_ROW_FACTORS);
    double relative = prescan_constant(prescan, CONSTANT_RELATIVE_B);
    double absolute = prescan_constant(prescan, CONSTANT_ABSOLUTE_B);
    long double squares = 0;
    for (int64_t i = 0; absolute != 0 && i < block.rows; i++)
        squares += (long double)factors[i] * factors[i];
    for (int64_t j = 0; j < block.columns; j++) {
        struct matrix column = matrix_columns(block, j, 1);
        struct column_header *header = panel_header(block, j);
        double sum = column_norms(column, factors).sum;
        if (!(sum > 1 / ELEMENT_MODERATE && sum < ELEMENT_MODERATE))
            header->exponent = normalize(column, factors);
        else if (prescan_scales(prescan))
            for (int64_t i = 0; i < column.rows; i++)
                column.values[i] *= factors[i];
        if (relative != 0 || absolute != 0)
            header->rounding = relative * column_norms(column, NULL).length +
                               (double)ldexpl(absolute * sqrtl(squares), -header->exponent);
    }
}

void scaling_undo(struct matrix prescan, struct matrix column, int64_t row, int exponent)
{
    const double *factors = double_at(prescan, row, PRESCAN_COLUMN_FACTORS);
    if (exponent != 0) {
        for (int64_t i = 0; i < column.rows; i++)
            column.values[i] = ldexp(column.values[i], exponent_of(factors[i]) + exponent);
    } else if (prescan_scales(prescan)) {
#pragma omp simd
        for (int64_t i = 0; i < column.rows; i++)
            column.values[i] *= factors[i];
    }
}

int panel_exponent(struct matrix block)
{
    int highest = INT_MIN;
    for (int64_t j = 0; j < block.columns; j++) {
        int exponent = header_exponent(panel_header(block, j));
        if (exponent > highest && matrix_largest(matrix_columns(block, j, 1)) != 0)
            highest = exponent;
    }
    return highest == INT_MIN ? 0 : highest;
}
