/* The verdict on a round. The check comes first, since a wrong inverse has a wrong norm: only a
 * result that passes it, or a breakdown without growth, can show that a matrix is singular. */
#include "linalg/check/digits.h"
#include "linalg/operations/ordering.h"
#include "linalg/operations/refine.h"

#include <float.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define RESIDUAL_LIMIT 100.0 /* roundoffs, for a small matrix */
#define LOOSEST_LIMIT 1e-6   /* on a residual, however much growth there is to excuse it */
#define PUBLISHED_LIMIT 1e-5 /* on max |I - A X|, as Liu, Liang and Ansari set it */

struct trial {
    struct evidence evidence;
    struct verdict *verdict;
    const struct plan *plan;
};

struct phrase {
    char text[128];
};

static bool is_factor(const struct trial *trial)
{
    return trial->evidence.request->operation == OPERATION_FACTOR;
}

/* The caller has changed the verdict's next parameters. */
static void start_again(struct trial *trial, const char *reason)
{
    trial->verdict->again = true;
    trial->verdict->reason = reason;
}

static bool refuse_overflow(struct trial *trial)
{
    if (!trial->evidence.overflow)
        return true;
    if (is_factor(trial) && evidence_grew_wildly(&trial->evidence))
        return error_set(&trial->verdict->error, STATUS_INACCURATE,
                         "the factors grew too large for float64 under partial pivoting; reorder "
                         "the columns, as invert and solve do by themselves");
    return error_set(&trial->verdict->error, STATUS_INACCURATE,
                     "the result has entries too large for float64; rescale the input, for "
                     "example with --scale");
}

static void check_product(struct trial *trial)
{
    const struct evidence *evidence = &trial->evidence;
    struct input a = builder_input(evidence->request, 0), b = builder_input(evidence->request, 1);
    struct verdict *verdict = trial->verdict;
    double sides = (double)(a.rows + b.columns), inner = (double)a.columns;
    double bound = evidence->found[FOUND_NORM];
    verdict->residual = 0;
    for (int probe = 0; probe < PROBES; probe++) {
        double miss = fabs(evidence->weighed[probe] - evidence->found[FOUND_WEIGHED + probe]);
        double error = miss == 0 ? 0 : miss / bound;
        verdict->residual =
            fmax(verdict->residual, isfinite(error) && isfinite(bound) ? error : DBL_MAX);
    }
    /* The roundings of a long sum mostly cancel, but those of equal terms add up. */
    double limit = (RESIDUAL_LIMIT + 4 * sqrt(sides + inner) + inner / 256) * ROUNDOFF;
    if (!refuse_overflow(trial))
        return;
    if (verdict->residual <= limit)
        digits_of_product(evidence, verdict);
    else if (verdict->residual == DBL_MAX &&
             exp2(evidence->found[FOUND_ERROR + CAUSE_ARITHMETIC]) > ROUNDOFF * DBL_MAX)
        error_format(&verdict->error, STATUS_INACCURATE,
                     "the product has terms too large for float64; rescale the input, for example "
                     "with --scale");
    else
        error_format(&verdict->error, STATUS_INACCURATE,
                     "the product failed its check (residual %.1e, limit %.1e), which nothing in "
                     "the input explains; a worker computes wrongly: test the machines",
                     verdict->residual, limit);
}

static bool blame_machines(struct trial *trial, const char *symptom)
{
    return error_set(&trial->verdict->error, STATUS_INACCURATE,
                     "%s, which nothing in the matrix explains; run it again, and test the "
                     "workers' machines if it then passes",
                     symptom);
}

/* A worker's NaN looks like infinite growth, but no matrix overflows in every order. */
static bool blame_growth(struct trial *trial, const char *symptom)
{
    struct verdict *verdict = trial->verdict;
    if (!is_factor(trial) && ++verdict->next.ordering < ORDERING_COUNT)
        start_again(trial, "the pivots grew, so it starts again with the columns in another order");
    if (!isfinite(trial->evidence.growth) && !is_factor(trial))
        return blame_machines(trial, symptom);
    return error_set(&verdict->error, STATUS_INACCURATE,
                     "%s, because entries grew %.0e-fold under partial pivoting%s; reorder the "
                     "columns, or use a QR factorization",
                     symptom, fmin(trial->evidence.growth, DBL_MAX),
                     is_factor(trial) ? "" : ", in the last of three orders of the columns");
}

/* Records a residual, which is relative to `size`, and holds it to the limit. */
static bool check(struct trial *trial, struct worst worst, double size)
{
    const struct evidence *evidence = &trial->evidence;
    struct verdict *verdict = trial->verdict;
    /* Where a large entry meets n equal small ones, as in I + c J, their roundings add up. */
    double limit = (RESIDUAL_LIMIT + (double)evidence->n / 2) * ROUNDOFF;
    double excused = limit * fmax(evidence->growth, 1), residual = worst.residual;
    if (residual > 0 && residual < DBL_MAX)
        residual = isfinite(size) ? fmin(residual / size, DBL_MAX) : DBL_MAX;
    verdict->residual = fmax(verdict->residual, residual);
    /* These factors cannot be had in another order. Their digits show what growth has cost. */
    if (evidence->request->inverse_factors)
        limit = fmin(excused, LOOSEST_LIMIT);
    if (residual <= limit)
        return true;
    struct phrase place = {""}, symptom;
    if (worst.column > 0)
        snprintf(place.text, sizeof place.text, " at column %" PRId64, worst.column);
    snprintf(symptom.text, sizeof symptom.text,
             "the result failed its accuracy check%.32s (residual %.1e, limit %.1e)", place.text,
             residual, limit);
    /* The limit on L and U allows for growth already. */
    bool plain_factors = is_factor(trial) && !evidence->request->inverse_factors;
    return !plain_factors && (residual <= excused || evidence_grew_wildly(evidence))
               ? blame_growth(trial, symptom.text)
               : blame_machines(trial, symptom.text);
}

/* Y is nearly a right null vector times a left one, so its longest column names a dependent row. */
static struct phrase name_dependence(const struct evidence *evidence)
{
    int64_t row = evidence->longest_column, column = 0;
    const char *fault = "is nearly a combination of other";
    bool zeros = evidence->found[FOUND_ZERO_ROW] != 0 || evidence->found[FOUND_ZERO_COLUMN] != 0;
    bool cancelled = evidence->found[FOUND_CANCELLED_ROW] != 0;
    if (cancelled) {
        row = (int64_t)evidence->found[FOUND_CANCELLED_ROW];
    } else if (zeros) {
        row = (int64_t)evidence->found[FOUND_ZERO_ROW];
        column = (int64_t)evidence->found[FOUND_ZERO_COLUMN];
    } else if (evidence->breakdown != 0) {
        int64_t *order = ordering_columns(evidence->params, evidence->n);
        row = 0;
        column = order[smaller(evidence->breakdown, evidence->n) - 1] + 1;
        fault = "is a combination of other";
        free(order);
    }
    const char *line = (row != 0) != evidence->request->transpose_a ? "row" : "column";
    struct phrase phrase;
    if (cancelled)
        snprintf(phrase.text, sizeof phrase.text, "%s %" PRId64 " is cancelled by the shift", line,
                 row);
    else if (zeros || evidence->n == 1)
        snprintf(phrase.text, sizeof phrase.text, "%s %" PRId64 " is %s%s", line,
                 row != 0 ? row : column, zeros ? "all zeros" : "nearly zero",
                 evidence->request->scale != 1 ? " once scaled" : "");
    else
        snprintf(phrase.text, sizeof phrase.text, "%s %" PRId64 " %s %ss", line,
                 row != 0 ? row : column, fault, line);
    return phrase;
}

/* Returns whether the result is wanted all the same. `has_result` says that there is one. */
static bool call_singular(struct trial *trial, bool has_result)
{
    const struct evidence *evidence = &trial->evidence;
    struct verdict *verdict = trial->verdict;
    int64_t scaling = evidence->params->scaling,
            next = (int64_t)evidence->found[FOUND_NEXT_SCALING];
    bool allowed = evidence->request->allow_ill_conditioned;
    digits_none(verdict);
    /* No scaling changes the pivots of `factor`. */
    if (is_factor(trial) && evidence->breakdown != 0)
        next = 0;
    else if (next == 0 && allowed && scaling > SCALING_FIRST && scaling <= SCALING_BALANCED)
        next = SCALING_FIRST_AGAIN;
    if (next == 0 && allowed && has_result)
        return true;
    if (next != 0) {
        verdict->next.scaling = next;
        start_again(trial, "it starts again with another scaling of the matrix");
    }
    const char *forming = digits_forming_limit(evidence->request) == LIMIT_SHIFT
                              ? ", and the shift cancelled the other digits"
                              : ", and the other digits underflowed under --scale";
    return error_set(
        &verdict->error, STATUS_SINGULAR,
        "the matrix is singular to working precision (rcond %.1e%s): %s; remove "
        "dependent rows and columns, or regularize it with --shift%s",
        verdict->rcond, verdict->rcond >= ROUNDOFF && evidence->formed >= 1 ? forming : "",
        name_dependence(evidence).text,
        has_result ? ", or ask for the result anyway with --allow-ill-conditioned" : "");
}

static double rcond_of(const struct evidence *evidence)
{
    return fmin(1, 1 / evidence->inverse_norm / evidence->found[FOUND_NORM]);
}

/* If a singular matrix plus E has the inverse Y, then |E Y| is at least 1. */
static bool is_singular(const struct trial *trial)
{
    return trial->verdict->rcond < ROUNDOFF || trial->evidence.formed >= 1;
}

static bool refuse_breakdown(struct trial *trial)
{
    if (trial->evidence.breakdown == 0 && trial->evidence.inverse_norm < DBL_MAX)
        return true;
    if (evidence_grew_wildly(&trial->evidence))
        return blame_growth(trial, "the factorization broke down");
    trial->verdict->rcond = 0;
    return call_singular(trial, false);
}

/* A singular matrix has factors too. */
static void check_factors(struct trial *trial)
{
    if (!refuse_overflow(trial) || !check(trial, trial->evidence.other, 1))
        return;
    digits_set_determinant(&trial->evidence, trial->verdict);
    digits_of_factors(&trial->evidence, trial->verdict);
    if (trial->verdict->digits < 1 && trial->verdict->limit == LIMIT_GROWTH)
        blame_growth(trial, "L U may not reproduce the matrix to any digit");
}

static void check_inverse_factors(struct trial *trial)
{
    const struct evidence *evidence = &trial->evidence;
    struct verdict *verdict = trial->verdict;
    if (!refuse_breakdown(trial) || !refuse_overflow(trial))
        return;
    if (!check(trial, evidence->other, 1)) {
        /* After the first, it has looked singular, and this scaling does not show otherwise. */
        bool first = evidence->params->scaling == SCALING_FIRST;
        verdict->next.scaling = first ? SCALING_COLUMNS : SCALING_FIRST_AGAIN;
        if (evidence->found[FOUND_ROW_SPREAD] > 0 &&
            evidence->params->scaling < SCALING_FIRST_AGAIN)
            start_again(trial, "the pivots neglect the small rows, so it starts again to check the "
                               "matrix as a whole");
        return;
    }
    /* Factors that grew, or whose rows are uneven, do not show how near to singular it is. */
    bool telling = !evidence_grew_wildly(evidence) && evidence->params->scaling != SCALING_COLUMNS;
    verdict->rcond = telling ? rcond_of(evidence) : NAN;
    /* Pivots that neglect small rows blur an rcond near the roundoff. */
    bool blurred = evidence->drift >= 1 && verdict->rcond < (double)evidence->n * ROUNDOFF;
    if (!telling || !(is_singular(trial) || blurred))
        digits_of_inverse_factors(evidence, verdict);
    else if (!call_singular(trial, true))
        return;
    digits_set_determinant(evidence, verdict);
}

static void check_solution(struct trial *trial)
{
    const struct evidence *evidence = &trial->evidence;
    struct verdict *verdict = trial->verdict;
    double norm = evidence->found[FOUND_NORM];
    if (!refuse_breakdown(trial) || !check(trial, evidence->inverse, norm) ||
        !check(trial, evidence->tallied, evidence->inverse_norm * norm))
        return;
    verdict->rcond = rcond_of(evidence);
    bool singular = is_singular(trial);
    if ((singular && !call_singular(trial, true)) || !refuse_overflow(trial) ||
        !check(trial, evidence->other, norm))
        return;
    digits_set_determinant(evidence, verdict);
    if (singular)
        return;
    digits_of_solution(evidence, verdict);
    verdict->next.refinement = digits_wanted_refinement(evidence);
    if (verdict->next.refinement > evidence->params->refinement &&
        refine_fits(evidence->request, &verdict->next, trial->plan))
        start_again(trial, "digits may have been lost, so it starts again to set the result "
                           "against the matrix itself");
}

static void check_cholesky(struct trial *trial)
{
    struct verdict *verdict = trial->verdict;
    verdict->indefinite = trial->evidence.breakdown != 0;
    if (verdict->indefinite)
        error_format(&verdict->error, STATUS_BAD_INPUT,
                     "the matrix is not positive definite, which --method cholesky needs; use "
                     "--method lu, or raise its diagonal with --shift");
    else
        check_solution(trial);
    /* Without an rcond, it has not passed the check. */
    if (isnan(verdict->rcond) && trial->evidence.request->method == METHOD_AUTO) {
        verdict->next = *trial->evidence.params;
        verdict->next.method = METHOD_LU;
        start_again(trial, verdict->indefinite
                               ? "the matrix is not positive definite, so it starts again by LU"
                               : "Cholesky's result failed its check, so it starts again by LU");
    }
}

static void check_block_recursive(struct trial *trial)
{
    const struct evidence *evidence = &trial->evidence;
    struct verdict *verdict = trial->verdict;
    /* The factor allows for a larger entry in another column. The probes bound the 2-norm of every
     * column, and so still catch a result that was damaged after it left the recursion. */
    double estimate = fmin(fmax(2 * evidence->residual_entry,
                                evidence->tallied.residual / (2 * sqrt((double)evidence->n))),
                           DBL_MAX);
    if (evidence->breakdown != 0) {
        error_format(&verdict->error, STATUS_INACCURATE,
                     "block-recursive pivots only inside a tile, and found no pivot for column "
                     "%" PRId64 "; use the default method (--method auto)",
                     evidence->breakdown);
    } else if (evidence->overflow || estimate > sqrt(DBL_MAX)) {
        error_format(&verdict->error, STATUS_INACCURATE,
                     "block-recursive does not scale the matrix, and met numbers beyond the range "
                     "of float64; use the default method (--method auto)");
    } else if (estimate > PUBLISHED_LIMIT) {
        error_format(&verdict->error, STATUS_INACCURATE,
                     "block-recursive failed its accuracy check (max |I - AX| is about %.1e, limit "
                     "%.0e); use the default method (--method auto)",
                     estimate, PUBLISHED_LIMIT);
    } else {
        verdict->rcond = rcond_of(evidence);
        verdict->residual = evidence->tallied.residual * verdict->rcond;
        /* Its rcond is that of the matrix as given, which bad scaling alone can make tiny. */
        if (evidence->formed < 1)
            digits_of_solution(evidence, verdict);
        else if (!call_singular(trial, true))
            return;
        digits_set_determinant(evidence, verdict);
    }
}

void planner_check(const struct job_request *request, const struct plan_params *params,
                   const struct plan *plan, const struct prescan *prescan,
                   const struct outcome *outcomes, struct verdict *verdict)
{
    *verdict = (struct verdict){.next = *params,
                                .residual = NAN,
                                .rcond = NAN,
                                .log_abs_det = NAN,
                                .det_sign = NAN,
                                .digits = NAN,
                                .float32_digits = NAN,
                                .det_digits = NAN};
    struct trial trial = {evidence_gather(request, params, plan, prescan, outcomes), verdict, plan};
    if (request->operation == OPERATION_MULTIPLY)
        check_product(&trial);
    else if (request->operation == OPERATION_FACTOR)
        (request->inverse_factors ? check_inverse_factors : check_factors)(&trial);
    else if (params->method == METHOD_BLOCK_RECURSIVE)
        check_block_recursive(&trial);
    else if (params->method == METHOD_CHOLESKY)
        check_cholesky(&trial);
    else
        check_solution(&trial);
}
