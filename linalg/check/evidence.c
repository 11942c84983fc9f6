#include "linalg/check/evidence.h"

#include <float.h>

#define GROWTH_LIMIT 1000.0 /* beyond the order */

static int64_t column_from(double number)
{
    return (int64_t)fmax(0, fmin(number, DIMENSION_LIMIT));
}

static void note_worst(struct worst *worst, const double *numbers)
{
    if (numbers[OUTCOME_RESIDUAL] > worst->residual)
        *worst = (struct worst){numbers[OUTCOME_RESIDUAL], column_from(numbers[OUTCOME_COLUMN])};
}

static void note_leaf(struct evidence *evidence, const double *numbers)
{
    double largest = numbers[OUTCOME_LARGEST];
    evidence->log_det += numbers[OUTCOME_LOG_DET];
    evidence->negative ^= numbers[OUTCOME_NEGATIVE] != 0;
    if (largest > 0)
        evidence->growth =
            fmax(evidence->growth,
                 largest < DBL_MAX ? largest / evidence->found[FOUND_LARGEST] : INFINITY);
    if (evidence->breakdown == 0)
        evidence->breakdown = column_from(numbers[OUTCOME_COLUMN]);
}

static void note_entries(struct evidence *evidence, const double *numbers)
{
    evidence->largest = fmax(evidence->largest, numbers[OUTCOME_LARGEST]);
    evidence->overflow |= numbers[OUTCOME_LARGEST] == DBL_MAX;
}

/* One of the numbers that the outcome's exponent applies to. */
static long double widen(const double *numbers, int index)
{
    int exponent = (int)fmax(INT16_MIN, fmin(numbers[OUTCOME_EXPONENT], INT16_MAX));
    return numbers[index] < DBL_MAX ? ldexpl(numbers[index], exponent) : INFINITY;
}

static void note_pushes(long double pushes[CAUSES], const double *numbers)
{
    for (int cause = 0; cause < CAUSES; cause++)
        pushes[cause] = fmaxl(pushes[cause], widen(numbers, OUTCOME_PUSH + cause));
}

static void note_reach(struct evidence *evidence, const double *numbers)
{
    evidence->peak =
        fmaxl(evidence->peak, numbers[OUTCOME_PEAK] < DBL_MAX ? numbers[OUTCOME_PEAK] : INFINITY);
    evidence->reach = hypotl(evidence->reach,
                             numbers[OUTCOME_REACH] < DBL_MAX ? numbers[OUTCOME_REACH] : INFINITY);
}

/* Of whole columns of Y. */
static void note_inverse(struct evidence *evidence, const double *numbers)
{
    if (numbers[OUTCOME_NORM] > evidence->inverse_norm) {
        evidence->inverse_norm = numbers[OUTCOME_NORM];
        evidence->longest_column = column_from(numbers[OUTCOME_NORM_COLUMN]);
    }
    evidence->formed = fmax(evidence->formed, numbers[OUTCOME_FORMED]);
    evidence->drift = hypot(evidence->drift, numbers[OUTCOME_DRIFT]);
    evidence->input_drift = hypot(evidence->input_drift, numbers[OUTCOME_INPUT_DRIFT]);
}

static void note_finish(struct evidence *evidence, uint16_t flags, const double *numbers)
{
    bool inverse = flags & CALL_IDENTITY, whole = flags & CALL_CHECKED;
    if (!inverse && !whole) {
        evidence->residual_entry = fmax(evidence->residual_entry, numbers[OUTCOME_LARGEST]);
        return;
    }
    if (!evidence->request->diagonal)
        note_entries(evidence, numbers);
    evidence->nonzero |= inverse || numbers[OUTCOME_NORM] != 0;
    note_worst(inverse ? &evidence->inverse : &evidence->other, numbers);
    note_pushes(evidence->pushes, numbers);
    if (!(flags & CALL_MIRRORED))
        note_reach(evidence, numbers);
    if (inverse)
        note_inverse(evidence, numbers);
}

static void note_factor(struct evidence *evidence, uint16_t flags, const double *numbers)
{
    note_worst(&evidence->other, numbers);
    evidence->overflow |= numbers[OUTCOME_LARGEST] == DBL_MAX;
    evidence->factor_condition = fmax(evidence->factor_condition, numbers[OUTCOME_NORM]);
    if (flags & CALL_UPPER) {
        note_entries(evidence, numbers);
        note_reach(evidence, numbers);
    }
}

static void note_chain(struct evidence *evidence, struct kernel_call call, const double *numbers)
{
    switch (call.kernel) {
    case KERNEL_LU_LEAF:
    case KERNEL_CHOLESKY_LEAF:
    case KERNEL_TILE_LEAF:
        note_leaf(evidence, numbers);
        break;
    case KERNEL_ROW_ORDER:
        evidence->row_disorder = numbers[OUTCOME_LARGEST];
        break;
    case KERNEL_FINISH:
        note_finish(evidence, call.flags, numbers);
        break;
    case KERNEL_FINISH_FACTOR:
        note_factor(evidence, call.flags, numbers);
        break;
    case KERNEL_FINISH_ESTIMATE:
        note_inverse(evidence, numbers);
        /* The factors' own check is all that they owe. */
        if (evidence->request->operation != OPERATION_FACTOR) {
            note_worst(&evidence->inverse, numbers);
            evidence->peak = fmaxl(evidence->peak, widen(numbers, OUTCOME_PEAK));
        }
        break;
    case KERNEL_FINISH_ERRORS:
        note_pushes(evidence->errors, numbers);
        evidence->refined_error =
            fmaxl(evidence->refined_error, widen(numbers, OUTCOME_REFINED_ERROR));
        break;
    case KERNEL_AUDIT:
        note_worst(&evidence->tallied, numbers);
        note_entries(evidence, numbers);
        note_pushes(evidence->pushes, numbers);
        note_reach(evidence, numbers);
        note_inverse(evidence, numbers);
        break;
    case KERNEL_FINISH_PRODUCT:
        note_entries(evidence, numbers);
        for (int probe = 0; probe < PROBES; probe++)
            evidence->weighed[probe] += numbers[OUTCOME_WEIGHED + probe];
        break;
    default:
        break;
    }
}

struct evidence evidence_gather(const struct job_request *request, const struct plan_params *params,
                                const struct plan *plan, const struct prescan *prescan,
                                const struct outcome *outcomes)
{
    struct evidence evidence = {request, params, prescan->numbers, .n = request->inputs[0].rows};
    for (size_t i = 0; i < plan->chains.count; i++) {
        const struct plan_chain *chain = &plan->chains.items[i];
        note_chain(&evidence, plan->steps.items[chain->first_step + chain->step_count - 1].call,
                   outcomes[i].numbers);
    }
    return evidence;
}

bool evidence_grew_wildly(const struct evidence *evidence)
{
    return evidence->growth > GROWTH_LIMIT + (double)evidence->n;
}
