#include "linalg/check/verdict.h"

#include "linalg/operations/ordering.h"

#include <float.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define LOOSEST_LIMIT 1e-6 /* on a residual, however much growth there is to excuse it */

struct phrase {
    char text[128];
};

static bool keeps_pivots(const struct trial *trial)
{
    return algorithm_keeps_pivots(trial->algorithm);
}

void verdict_start_again(struct trial *trial, const char *reason)
{
    trial->verdict->again = true;
    trial->verdict->reason = reason;
}

bool verdict_refuse_overflow(struct trial *trial)
{
    if (!trial->evidence.overflow)
        return true;
    if (keeps_pivots(trial) && evidence_grew_wildly(&trial->evidence))
        return error_set(&trial->verdict->error, STATUS_INACCURATE,
                         "the factors grew too large for float64 under partial pivoting; reorder "
                         "the columns, as invert and solve do by themselves");
    return error_set(&trial->verdict->error, STATUS_INACCURATE,
                     "the result has entries too large for float64; rescale the input, for "
                     "example with --scale");
}

static bool blame_machines(struct trial *trial, const char *symptom)
{
    return error_set(&trial->verdict->error, STATUS_INACCURATE,
                     "%s, which nothing in the matrix explains; run it again, and test the "
                     "workers' machines if it then passes",
                     symptom);
}

/* A worker's NaN looks like infinite growth, but no matrix overflows in every order. */
bool verdict_blame_growth(struct trial *trial, const char *symptom)
{
    struct verdict *verdict = trial->verdict;
    if (!keeps_pivots(trial) && ++verdict->next.ordering < ORDERING_COUNT)
        verdict_start_again(
            trial, "the pivots grew, so it starts again with the columns in another order");
    if (!isfinite(trial->evidence.growth) && !keeps_pivots(trial))
        return blame_machines(trial, symptom);
    return error_set(&verdict->error, STATUS_INACCURATE,
                     "%s, because entries grew %.0e-fold under partial pivoting%s; reorder the "
                     "columns, or use a QR factorization",
                     symptom, fmin(trial->evidence.growth, DBL_MAX),
                     keeps_pivots(trial) ? "" : ", in the last of three orders of the columns");
}

bool verdict_check_residual(struct trial *trial, struct worst worst, double size)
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
    bool plain_factors = keeps_pivots(trial) && !evidence->request->inverse_factors;
    return !plain_factors && (residual <= excused || evidence_grew_wildly(evidence))
               ? verdict_blame_growth(trial, symptom.text)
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

bool verdict_try_another_scaling(struct trial *trial)
{
    const struct evidence *evidence = &trial->evidence;
    int64_t scaling = evidence->params->scaling,
            next = (int64_t)evidence->found[FOUND_NEXT_SCALING];
    if (keeps_pivots(trial) && evidence->breakdown != 0)
        return false;
    if (next == 0 && evidence->request->allow_ill_conditioned && scaling > SCALING_FIRST &&
        scaling <= SCALING_BALANCED)
        next = SCALING_FIRST_AGAIN;
    if (next == 0)
        return false;
    trial->verdict->next.scaling = next;
    verdict_start_again(trial, "it starts again with another scaling of the matrix");
    return true;
}

bool verdict_call_singular(struct trial *trial, bool has_result)
{
    const struct evidence *evidence = &trial->evidence;
    struct verdict *verdict = trial->verdict;
    digits_none(verdict);
    if (!verdict_try_another_scaling(trial) && evidence->request->allow_ill_conditioned &&
        has_result)
        return true;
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

double verdict_rcond(const struct evidence *evidence)
{
    return fmin(1, 1 / evidence->inverse_norm / evidence->found[FOUND_NORM]);
}

/* If a singular matrix plus E has the inverse Y, then |E Y| is at least 1. */
bool verdict_is_singular(const struct trial *trial)
{
    return trial->verdict->rcond < ROUNDOFF || trial->evidence.formed >= 1;
}

bool verdict_refuse_breakdown(struct trial *trial)
{
    if (trial->evidence.breakdown == 0 && trial->evidence.inverse_norm < DBL_MAX)
        return true;
    if (evidence_grew_wildly(&trial->evidence))
        return verdict_blame_growth(trial, "the factorization broke down");
    trial->verdict->rcond = 0;
    return verdict_call_singular(trial, false);
}

bool verdict_of_solution(struct trial *trial)
{
    const struct evidence *evidence = &trial->evidence;
    struct verdict *verdict = trial->verdict;
    double norm = evidence->found[FOUND_NORM];
    if (!verdict_refuse_indefinite(trial) || !verdict_refuse_breakdown(trial) ||
        !verdict_check_residual(trial, evidence->inverse, norm) ||
        !verdict_check_residual(trial, evidence->summed, evidence->inverse_norm * norm))
        return false;
    verdict->rcond = verdict_rcond(evidence);
    bool singular = verdict_is_singular(trial);
    if ((singular && !verdict_call_singular(trial, true)) || !verdict_refuse_overflow(trial) ||
        !verdict_check_residual(trial, evidence->other, norm))
        return false;
    digits_set_determinant(evidence, verdict);
    if (!singular)
        digits_of_solution(evidence, verdict);
    return !singular;
}

bool verdict_refuse_indefinite(struct trial *trial)
{
    trial->verdict->indefinite =
        trial->evidence.params->method == METHOD_CHOLESKY && trial->evidence.breakdown != 0;
    return !trial->verdict->indefinite ||
           error_set(&trial->verdict->error, STATUS_BAD_INPUT,
                     "the matrix is not positive definite, which --method cholesky needs; use "
                     "--method lu, or raise its diagonal with --shift");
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
    const struct algorithm *algorithm = algorithm_of(request, params);
    algorithm->check(&(struct trial){
        algorithm, plan, evidence_gather(request, params, plan, prescan, outcomes), verdict});
    /* Without an rcond, it has not passed the check. */
    if (algorithm->fallback != NULL && request->method == METHOD_AUTO && isnan(verdict->rcond)) {
        verdict->next = *params;
        verdict->next.method = algorithm->fallback->method;
        verdict->again = true;
        verdict->reason =
            verdict->indefinite ? algorithm->fallback->unsuited : algorithm->fallback->failed;
    }
}
