/* Scale factors are powers of two, so that scaling and unscaling round nothing. */
#include "coordinator/plan/balance.h"
#include "coordinator/plan/survey.h"

#include <stdlib.h>
#include <string.h>

enum {
    EVEN_SPREAD = 4, /* maxima within this many binary orders of each other need no scaling */
    MODERATE_EXPONENT = 200, /* nor do ones this near to 1 */
    EXPONENT_LIMIT = 900,    /* leaves room to multiply by a factor without overflow or underflow */
    RUIZ_SWEEPS = 10
};

/* The binary exponents of some positive numbers. */
struct exponents {
    int lowest, highest;
};

/* Of values[i] / divisors[i], or of the values alone. Zeros are left out. */
static struct exponents exponents_of(const double *values, const double *divisors, int64_t n)
{
    struct exponents range = {INT16_MAX, INT16_MIN};
    for (int64_t i = 0; i < n; i++) {
        if (!(values[i] > 0))
            continue;
        int exponent = ilogb(values[i]) - (divisors != NULL ? ilogb(divisors[i]) : 0);
        range =
            (struct exponents){smaller(range.lowest, exponent), larger(range.highest, exponent)};
    }
    return range;
}

static int spread_of(const double *values, const double *divisors, int64_t n)
{
    struct exponents range = exponents_of(values, divisors, n);
    return range.highest - range.lowest;
}

static bool is_well_scaled(const double *maxima, int64_t n)
{
    struct exponents range = exponents_of(maxima, NULL, n);
    return range.highest - range.lowest <= EVEN_SPREAD && range.lowest >= -MODERATE_EXPONENT &&
           range.highest <= MODERATE_EXPONENT;
}

static bool has_zero(const double *maxima, int64_t n)
{
    for (int64_t i = 0; i < n; i++)
        if (maxima[i] == 0)
            return true;
    return false;
}

/* The power of two that brings a size into [1, 2). A zero is a size that has underflowed. */
static double factor_for(double size)
{
    return ldexp(1, -(int)larger(-EXPONENT_LIMIT, smaller(ilogb(size), EXPONENT_LIMIT)));
}

static void set_factors(double *factors, const double *maxima, int64_t n)
{
    for (int64_t i = 0; i < n; i++)
        factors[i] = factor_for(maxima[i]);
}

static bool rescan(struct equilibration *matrix, struct error *error)
{
    matrix->scan.row_factors = matrix->row_factors;
    matrix->scan.column_factors = matrix->column_factors;
    return scan_columns(&matrix->scan, 0, matrix->n, matrix->sums, error);
}

/* One scan finds both the columns' factors after the rows', and the rows' after the columns'. */
static bool scale_in_turn(struct equilibration *matrix, bool reversed, struct survey *survey,
                          struct error *error)
{
    int64_t n = matrix->n;
    double *late_rows = matrix->sums.row_maxima, *late_columns = matrix->sums.column_maxima;
    set_factors(matrix->row_factors, matrix->sums.row_maxima, n);
    set_factors(matrix->column_factors, matrix->sums.column_maxima, n);
    if (!rescan(matrix, error))
        return false;
    set_factors(late_rows, late_rows, n);
    set_factors(late_columns, late_columns, n);
    /* Ruiz's factors lie between those of the two orders. */
    survey->numbers[FOUND_OTHER_SCALING] =
        spread_of(late_rows, matrix->row_factors, n) > EVEN_SPREAD;
    bool columns_first = spread_of(late_rows, NULL, n) < spread_of(late_columns, NULL, n);
    if (columns_first != reversed)
        memcpy(matrix->row_factors, late_rows, n * sizeof(double));
    else
        memcpy(matrix->column_factors, late_columns, n * sizeof(double));
    return rescan(matrix, error);
}

/* Divides each factor by the square root of its line's maximum, and says whether any changed. */
static bool halve_exponents(double *factors, const double *maxima, int64_t n)
{
    bool changed = false;
    for (int64_t i = 0; i < n; i++) {
        double factor = factor_for(sqrt(maxima[i]) / sqrt(factors[i]));
        changed |= factor != factors[i];
        factors[i] = factor;
    }
    return changed;
}

static bool scale_by_ruiz(struct equilibration *matrix, struct survey *survey, struct error *error)
{
    survey->numbers[FOUND_OTHER_SCALING] = 1;
    for (int sweep = 0; sweep < RUIZ_SWEEPS; sweep++) {
        bool changed = halve_exponents(matrix->row_factors, matrix->sums.row_maxima, matrix->n);
        changed |= halve_exponents(matrix->column_factors, matrix->sums.column_maxima, matrix->n);
        if (!changed)
            break;
        if (!rescan(matrix, error))
            return false;
    }
    return true;
}

/* Balancing weighs small entries like large ones, so the maxima still have to be brought to 1. */
static bool scale_by_balance(struct equilibration *matrix, struct error *error)
{
    if (!balance_column_sizes(&matrix->scan, matrix->column_factors, error))
        return false;
    set_factors(matrix->column_factors, matrix->column_factors, matrix->n);
    if (!rescan(matrix, error))
        return false;
    set_factors(matrix->row_factors, matrix->sums.row_maxima, matrix->n);
    if (!rescan(matrix, error))
        return false;
    set_factors(matrix->column_factors, matrix->sums.column_maxima, matrix->n);
    return rescan(matrix, error);
}

/* A unit diagonal is nearly the best scaling that a positive definite matrix has. */
static bool scale_symmetrically(struct equilibration *matrix, struct error *error)
{
    double *sizes = matrix->row_factors;
    for (int64_t i = 0; i < matrix->n; i++) {
        /* Then it is not positive definite, and a scale of zero lets the first leaf say so. */
        if (!(matrix->sums.diagonal[i] > 0)) {
            matrix->scan.scale = matrix->scan.shift = 0;
            return true;
        }
        sizes[i] = sqrt(matrix->sums.diagonal[i]);
    }
    if (is_well_scaled(matrix->sums.diagonal, matrix->n))
        return true;
    set_factors(matrix->column_factors, sizes, matrix->n);
    set_factors(matrix->row_factors, sizes, matrix->n);
    return rescan(matrix, error);
}

bool equilibrate(struct equilibration *matrix, const struct job_request *request,
                 const struct recipe *recipe, struct survey *survey, struct error *error)
{
    for (int64_t i = 0; i < matrix->n; i++)
        matrix->row_factors[i] = matrix->column_factors[i] = 1;
    if (recipe->method == METHOD_CHOLESKY)
        return scale_symmetrically(matrix, error);
    bool even = is_well_scaled(matrix->sums.row_maxima, matrix->n) &&
                is_well_scaled(matrix->sums.column_maxima, matrix->n);
    survey->numbers[FOUND_BADLY_SCALED] = !even;
    /* `factor` owes the pivots of the matrix as given, and the published method does not scale. */
    if (even || request->operation == OPERATION_FACTOR || recipe->method == METHOD_BLOCK_RECURSIVE)
        return true;
    /* No scaling saves a matrix with a line of zeros. */
    if (has_zero(matrix->sums.row_maxima, matrix->n) ||
        has_zero(matrix->sums.column_maxima, matrix->n))
        return true;
    if (recipe->scaling == SCALING_RUIZ)
        return scale_by_ruiz(matrix, survey, error);
    if (recipe->scaling == SCALING_BALANCED)
        return scale_by_balance(matrix, error);
    return scale_in_turn(matrix, recipe->scaling == SCALING_REVERSED, survey, error);
}
