/* The check of a result whose columns no one chain holds whole. */
#include "worker/kernels/step.h"

bool step_gather(const struct step *step)
{
    struct view total = step->state, tally = step->operands[0];
    if (total.columns != TALLY_COLUMNS || tally.columns != TALLY_COLUMNS)
        return false;
    if (!step_has(step, CALL_ACCUMULATE))
        panel_clear(CREW_ALONE, total);
    for (int64_t i = 0; i < tally.rows; i++) {
        int64_t column = stored_index(*view_at(tally, i, TALLY_COLUMN), total.rows);
        for (int number = 0; number < TALLY_COLUMN; number++)
            *view_at(total, column, number) += *view_at(tally, i, number);
    }
    return true;
}

/* The column in which z y is furthest from u. */
static int64_t worst_column(struct view total, struct view survey, int probe, double *error)
{
    int64_t worst = 0;
    *error = 0;
    for (int64_t j = 0; j < total.rows; j++)
        if (raise_to(error, fabs(*view_at(total, j, TALLY_WEIGHED + probe) -
                                 survey_probe(survey, probe, j))))
            worst = j;
    return worst;
}

bool step_audit(const struct step *step)
{
    struct view total = step->state, survey = step->operands[0], result = step->outputs[0];
    if (total.columns != TALLY_COLUMNS || !survey_covers(survey, 0) ||
        !(view_has_size(result, total.rows, 1) || view_has_size(result, 0, 1)))
        return false;
    double *numbers = step->outcome->numbers;
    for (int probe = 0; probe < PROBES; probe++) {
        double error = 0;
        int64_t column = worst_column(total, survey, probe, &error);
        if (raise_to(&numbers[OUTCOME_RESIDUAL], error))
            numbers[OUTCOME_COLUMN] = (double)(column + 1);
    }
    numbers[OUTCOME_NORM] = view_largest(view_columns(total, TALLY_NORM, 1));
    view_clear(view_headers(result));
    view_copy(result, view_part(total, 0, TALLY_DIAGONAL, result.rows, 1));
    return true;
}

bool step_select(const struct step *step)
{
    struct view state = step->state, survey = step->operands[0], total = step->operands[1];
    if (state.columns != PROBES || total.columns != TALLY_COLUMNS || !survey_covers(survey, 0))
        return false;
    panel_clear(CREW_ALONE, state);
    for (int probe = 0; probe < PROBES; probe++) {
        double error = 0;
        int64_t row = worst_column(total, survey, probe, &error) - step->arguments[0];
        if (row >= 0 && row < state.rows)
            *view_at(state, row, probe) = 1;
    }
    return true;
}
