/* The kernels that learn of Y, and of a result's error, from the solutions of random systems. */
#include "worker/kernels/scaling.h"
#include "worker/kernels/weigh.h"

/* Of an entry of a random vector. */
#define MEAN_SQUARE (7.0 / 12)

static bool begin(const struct step *step, int64_t columns)
{
    if (step->state.columns != columns || !survey_covers(step->operands[0], step->state.rows))
        return false;
    panel_clear(CREW_ALONE, step->outputs[0]);
    return true;
}

/* If the samples are M times random vectors, this is about the 2-norm of the longest row of C M. */
static double longest_row(struct view samples, struct view survey)
{
    double longest = 0, largest = view_largest(samples);
    for (int64_t i = 0; i < samples.rows && largest > 0; i++) {
        double squares = 0, peak = 0;
        for (int64_t j = 0; j < samples.columns; j++)
            peak = fmax(peak, fabs(*view_at(samples, i, j)));
        for (int64_t j = 0; j < samples.columns && peak > 0; j++)
            squares += *view_at(samples, i, j) / peak * (*view_at(samples, i, j) / peak);
        raise_to(&longest, peak * sqrt(squares / MEAN_SQUARE / (double)samples.columns) *
                               *view_at(survey, i, SURVEY_COLUMN_FACTORS));
    }
    return isfinite(largest) ? longest : largest;
}

bool step_finish_estimate(const struct step *step)
{
    struct view state = step->state, survey = step->operands[0];
    if (!begin(step, SAMPLES))
        return false;
    double *numbers = step->outcome->numbers;
    int64_t first = step_has(step, CALL_IDENTITY);
    unsigned causes = weigh_causes(survey);
    for (int64_t j = 0; j < SAMPLES; j++) {
        const double *header = panel_header(state, j);
        struct sums sums = weigh_column(view_columns(state, j, 1), survey, causes);
        double miss = sums_miss(&sums, header + HEADER_EXPECTED);
        raise_to(&numbers[OUTCOME_RESIDUAL], miss / sums.of[TALLY_NORM]);
        sums.of[TALLY_COLUMN] = header[HEADER_COLUMN];
        if (j < first)
            sums_note_norms(&sums, numbers);
        else
            sums_note_drift(&sums, miss, 1 / MEAN_SQUARE / (double)(SAMPLES - first), numbers);
    }
    numbers[OUTCOME_PEAK] = longest_row(view_columns(state, first, SAMPLES - first), survey);
    return true;
}

/* Roundings that are all alike add up where Y has one sign, which the first sample shows. */
bool step_finish_errors(const struct step *step)
{
    struct view state = step->state, survey = step->operands[0];
    if (!begin(step, CAUSES * SAMPLES))
        return false;
    double *numbers = step->outcome->numbers;
    numbers[OUTCOME_EXPONENT] = header_exponent(panel_header(state, 0));
    for (int cause = 0; cause < CAUSES; cause++) {
        int64_t first = (int64_t)cause * SAMPLES;
        numbers[OUTCOME_PUSH + cause] =
            likely_sum(longest_row(view_columns(state, first + 1, SAMPLES - 1), survey),
                       longest_row(view_columns(state, first, 1), survey));
    }
    return true;
}
