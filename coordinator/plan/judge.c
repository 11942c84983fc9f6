/* The verdict on a round. The check comes first, since a wrong inverse has a wrong norm: only a
 * result that passes it, or a breakdown without growth, can show that a matrix is singular. */
#include "coordinator/plan/survey.h"

#include <float.h>
#include <inttypes.h>

#define ROUNDOFF 0x1p-53
#define RESIDUAL_LIMIT 100.0 /* roundoffs, for a small matrix */
#define GROWTH_LIMIT 1000.0  /* beyond the order; with more, a zero pivot proves nothing */
#define PUBLISHED_LIMIT 1e-5 /* on max |I - A X|, as Liu, Liang and Ansari set it */

struct worst {
    double residual;
    int64_t column; /* from 1 */
};

/* The outcomes of all chains, taken together. */
struct findings {
    double log_det, growth;
    bool negative;
    bool overflow, inverse_overflow; /* of the result, and of S^-1 */
    int64_t breakdown;               /* the first column without a pivot, from 1 */
    double inverse_norm;             /* |S^-1|_1, or an estimate; 0 if there is none */
    double first_norm;               /* of the factor that `factor` weighs first */
    struct worst inverse;            /* |z y - u| / |y|_1, over columns of the inverse */
    struct worst tallied;            /* |z y - u| */
    struct worst other;              /* of a solution or a factor */
    double residual_entry;           /* the largest in the columns of I - A X that were computed */
    double weighed[PROBES];          /* of a product */
};

struct trial {
    const struct job_request *request;
    const struct recipe *recipe;
    const double *found;
    struct findings findings;
    struct verdict *verdict;
};

static void note_worst(struct worst *worst, const double *numbers)
{
    if (numbers[OUTCOME_RESIDUAL] > worst->residual)
        *worst = (struct worst){numbers[OUTCOME_RESIDUAL],
                                (int64_t)fmin(numbers[OUTCOME_COLUMN], DIMENSION_LIMIT)};
}

static void note_leaf(struct findings *findings, const double *numbers)
{
    findings->log_det += numbers[OUTCOME_LOG_DET];
    findings->negative ^= numbers[OUTCOME_NEGATIVE] != 0;
    findings->growth = fmax(findings->growth, numbers[OUTCOME_LARGEST]);
    if (findings->breakdown == 0)
        findings->breakdown = (int64_t)fmin(numbers[OUTCOME_COLUMN], DIMENSION_LIMIT);
}

static void note_chain(struct findings *findings, struct kernel_call call, bool has_entries,
                       const double *numbers)
{
    bool whole_inverse = (call.flags & CALL_CHECKED) && (call.flags & CALL_IDENTITY);
    switch (call.kernel) {
    case KERNEL_LU_LEAF:
    case KERNEL_CHOLESKY_LEAF:
    case KERNEL_TILE_LEAF:
        note_leaf(findings, numbers);
        return;
    case KERNEL_FINISH:
        findings->inverse_overflow |= whole_inverse && numbers[OUTCOME_NORM] == DBL_MAX;
        note_worst(whole_inverse ? &findings->inverse : &findings->other, numbers);
        if (whole_inverse)
            findings->inverse_norm = fmax(findings->inverse_norm, numbers[OUTCOME_NORM]);
        else if (call.flags & CALL_TALLIED)
            findings->first_norm = fmax(findings->first_norm, numbers[OUTCOME_NORM]);
        else if (!has_entries)
            findings->residual_entry = fmax(findings->residual_entry, numbers[OUTCOME_LARGEST]);
        break;
    case KERNEL_AUDIT:
        note_worst(&findings->tallied, numbers);
        findings->inverse_norm = fmax(findings->inverse_norm, numbers[OUTCOME_NORM]);
        return;
    case KERNEL_FINISH_PRODUCT:
        for (int probe = 0; probe < PROBES; probe++)
            findings->weighed[probe] += numbers[OUTCOME_WEIGHED + probe];
        break;
    default:
        return;
    }
    findings->overflow |= has_entries && numbers[OUTCOME_LARGEST] == DBL_MAX;
}

static bool refuse_overflow(struct trial *trial)
{
    return !trial->findings.overflow ||
           error_set(&trial->verdict->error, STATUS_INACCURATE,
                     "the result has entries too large for float64; rescale the input, for "
                     "example with --scale");
}

static void set_digits(struct verdict *verdict, double rcond)
{
    verdict->digits = fmax(0, -log10(fmax(verdict->residual, ROUNDOFF) / rcond));
}

static void judge_product(struct trial *trial)
{
    struct input a = builder_input(trial->request, 0), b = builder_input(trial->request, 1);
    struct verdict *verdict = trial->verdict;
    double sides = (double)(a.rows + b.columns), inner = (double)a.columns;
    double underflow = sides * inner * DBL_MIN;
    verdict->residual = 0;
    for (int probe = 0; probe < PROBES; probe++) {
        double error = fabs(trial->findings.weighed[probe] - trial->found[FOUND_WEIGHED + probe]) /
                       (trial->found[FOUND_NORM] + underflow);
        verdict->residual = fmax(verdict->residual, isnan(error) ? DBL_MAX : fmin(error, DBL_MAX));
    }
    set_digits(verdict, 1);
    /* The roundings of a long sum mostly cancel, but those of equal terms add up. */
    double limit = (RESIDUAL_LIMIT + 4 * sqrt(sides + inner) + inner / 256) * ROUNDOFF;
    if (refuse_overflow(trial) && verdict->residual > limit)
        error_format(&verdict->error, STATUS_INACCURATE,
                     "the product failed its check (residual %.1e, limit %.1e); unless its entries "
                     "are near 1e308, a worker computes wrongly: test the machines",
                     verdict->residual, limit);
}

static bool refuse_growth(struct trial *trial, const char *symptom)
{
    double growth =
        fmin(trial->findings.growth / fmax(trial->found[FOUND_LARGEST], DBL_TRUE_MIN), DBL_MAX);
    return growth <= GROWTH_LIMIT + (double)trial->request->inputs[0].rows ||
           error_set(&trial->verdict->error, STATUS_INACCURATE,
                     "%s, because entries grew %.0e-fold under partial pivoting; reorder the "
                     "columns, or use a QR factorization",
                     symptom, growth);
}

/* Records a residual, which is relative to `size` times |S|_1, and holds it to the limit. */
static bool check(struct trial *trial, struct worst worst, double size)
{
    /* Where a large entry meets n equal small ones, as in I + c J, their roundings add up. */
    double limit = (RESIDUAL_LIMIT + (double)trial->request->inputs[0].rows / 2) * ROUNDOFF;
    struct verdict *verdict = trial->verdict;
    double residual = worst.residual;
    if (residual > 0 && residual < DBL_MAX)
        residual = fmin(residual / size / trial->found[FOUND_NORM], DBL_MAX);
    verdict->residual = fmax(verdict->residual, residual);
    if (residual <= limit)
        return true;
    return refuse_growth(trial, "the result failed its accuracy check") &&
           error_set(
               &verdict->error, STATUS_INACCURATE,
               "the result failed its accuracy check at column %" PRId64
               " (residual %.1e, limit %.1e); run it again, and test the workers' machines if "
               "it then passes",
               worst.column, residual, limit);
}

static bool call_singular(struct trial *trial)
{
    struct verdict *verdict = trial->verdict;
    verdict->digits = 0;
    verdict->next.scaling++;
    verdict->reason = "it starts again with another scaling of the matrix";
    verdict->again =
        trial->found[FOUND_OTHER_SCALING] != 0 && verdict->next.scaling < SCALING_COUNT;
    return error_set(&verdict->error, STATUS_SINGULAR,
                     "the matrix is singular to working precision (rcond %.1e); remove dependent "
                     "rows and columns, or regularize it with --shift",
                     verdict->rcond);
}

static void set_determinant(struct trial *trial)
{
    const struct findings *findings = &trial->findings;
    bool zero = findings->breakdown != 0;
    trial->verdict->log_abs_det = zero ? NAN : findings->log_det - trial->found[FOUND_LOG_FACTORS];
    trial->verdict->det_sign = zero ? 0 : findings->negative ? -1 : 1;
}

static double rcond_of(const struct trial *trial)
{
    return fmin(1, 1 / trial->findings.inverse_norm / trial->found[FOUND_NORM]);
}

/* A singular matrix has factors too. */
static void judge_factors(struct trial *trial)
{
    if (!refuse_overflow(trial) || !check(trial, trial->findings.other, 1))
        return;
    set_determinant(trial);
    set_digits(trial->verdict, 1);
}

static bool judge_solution(struct trial *trial)
{
    const struct findings *findings = &trial->findings;
    struct verdict *verdict = trial->verdict;
    bool factor = trial->request->operation == OPERATION_FACTOR;
    if (findings->breakdown != 0 || findings->inverse_overflow) {
        if (!refuse_growth(trial, "the factorization broke down"))
            return false;
        verdict->rcond = 0;
        return call_singular(trial);
    }
    if (!check(trial, findings->inverse, 1) ||
        !check(trial, findings->tallied, findings->inverse_norm))
        return false;
    verdict->rcond = rcond_of(trial);
    /* `factor` does not equilibrate, and bad scaling alone does not make a matrix singular. */
    if (verdict->rcond < ROUNDOFF && !(factor && trial->found[FOUND_BADLY_SCALED] != 0))
        return call_singular(trial);
    if (!refuse_overflow(trial) ||
        !check(trial, findings->other, factor ? findings->first_norm : 1))
        return false;
    set_determinant(trial);
    set_digits(verdict, verdict->rcond);
    return true;
}

static void judge_cholesky(struct trial *trial)
{
    struct verdict *verdict = trial->verdict;
    if (trial->findings.breakdown != 0)
        error_format(&verdict->error, STATUS_BAD_INPUT,
                     "the matrix is not positive definite, which --method cholesky needs; use "
                     "--method lu, or raise its diagonal with --shift");
    else if (judge_solution(trial) || verdict->rcond >= 0) /* it passed the check */
        return;
    verdict->again = trial->request->method == METHOD_AUTO;
    verdict->next.method = METHOD_LU;
    verdict->reason = "the matrix is not positive definite, so it starts again by LU";
}

static void judge_block_recursive(struct trial *trial)
{
    const struct findings *findings = &trial->findings;
    struct verdict *verdict = trial->verdict;
    /* The factor allows for a larger entry in another column. The probes bound the 2-norm of every
     * column, and so still catch a result that was damaged after it left the recursion. */
    double n = (double)trial->request->inputs[0].rows;
    double estimate = fmin(
        fmax(2 * findings->residual_entry, findings->tallied.residual / (2 * sqrt(n))), DBL_MAX);
    if (findings->breakdown != 0) {
        error_format(&verdict->error, STATUS_INACCURATE,
                     "block-recursive pivots only inside a tile, and found no pivot for column "
                     "%" PRId64 "; use the default method (--method auto)",
                     findings->breakdown);
    } else if (estimate > PUBLISHED_LIMIT || findings->overflow) {
        error_format(&verdict->error, STATUS_INACCURATE,
                     "block-recursive failed its accuracy check (max |I - AX| is about %.1e, limit "
                     "%.0e); use the default method (--method auto)",
                     estimate, PUBLISHED_LIMIT);
    } else {
        verdict->rcond = rcond_of(trial);
        verdict->residual = findings->tallied.residual * verdict->rcond;
        set_determinant(trial);
        set_digits(verdict, verdict->rcond);
    }
}

void planner_judge(const struct job_request *request, const struct recipe *recipe,
                   const struct plan *plan, const struct survey *survey,
                   const struct outcome *outcomes, struct verdict *verdict)
{
    *verdict = (struct verdict){.next = *recipe,
                                .residual = NAN,
                                .rcond = NAN,
                                .log_abs_det = NAN,
                                .det_sign = NAN,
                                .digits = NAN};
    struct trial trial = {request, recipe, survey->numbers, .verdict = verdict};
    for (size_t i = 0; i < plan->chains.count; i++) {
        const struct plan_chain *chain = &plan->chains.items[i];
        note_chain(&trial.findings,
                   plan->steps.items[chain->first_step + chain->step_count - 1].call,
                   plan->blocks.items[chain->first_output].shape.length > 0, outcomes[i].numbers);
    }
    if (request->operation == OPERATION_MULTIPLY)
        judge_product(&trial);
    else if (request->operation == OPERATION_FACTOR && !request->inverse_factors)
        judge_factors(&trial);
    else if (recipe->method == METHOD_BLOCK_RECURSIVE)
        judge_block_recursive(&trial);
    else if (recipe->method == METHOD_CHOLESKY)
        judge_cholesky(&trial);
    else
        judge_solution(&trial);
}
