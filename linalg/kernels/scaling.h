/* What kernels take from the survey block: the scaling, the probes and the inputs' rounding. */
#pragma once

#include "linalg/kernels/step.h"

/* Whether a block is a survey with at least this many rows. The functions below need one. */
static inline bool survey_covers(struct view survey, int64_t rows)
{
    return survey.columns == SURVEY_COLUMNS && survey.rows >= larger(rows, CONSTANT_COUNT);
}

static inline double survey_constant(struct view survey, enum survey_constant constant)
{
    return *view_at(survey, constant, SURVEY_CONSTANTS);
}

static inline bool survey_scales(struct view survey)
{
    return survey_constant(survey, CONSTANT_EQUILIBRATED) != 0;
}

/* Rows past the survey's last start again at its first. */
static inline double survey_factor(struct view survey, enum survey_column factors, int64_t row)
{
    return *view_at(survey, row < survey.rows ? row : row % survey.rows, factors);
}

static inline uint32_t survey_seed(struct view survey)
{
    return (uint32_t)stored_index(survey_constant(survey, CONSTANT_SEED), INT64_C(1) << 32);
}

/* An entry of a probe, before it is scaled. */
static inline double survey_random(struct view survey, int probe, int64_t row)
{
    return probe_entry(survey_seed(survey), probe, row);
}

/* An entry of a sample. It is normal, since entries of one size would too often cancel in pairs. */
static inline double survey_sample(struct view survey, int sample, int64_t row)
{
    uint64_t state = random_mix(~random_mix(survey_seed(survey), sample), row);
    return random_gaussian(&state);
}

static inline double survey_probe(struct view survey, int probe, int64_t row)
{
    return survey_random(survey, probe, row) * survey_factor(survey, SURVEY_PROBE_FACTORS, row);
}

/* Fills each column of `u` with a probe times `factors`, from row `first` on. */
void scaling_fill_probes(struct view survey, enum survey_column factors, int64_t first,
                         struct view u);

/* Makes a part of A, whose corner is at (row, column), into that part of S. */
void scaling_apply(struct view survey, struct view part, int64_t row, int64_t column);

/* Makes a whole column of B into one of R B, times a power of two that keeps it far from overflow
 * and underflow. Sets its header's exponent and rounding. */
void scaling_apply_to_right_side(struct view survey, struct view column, double *header);

/* Multiplies a column by C from `row` down, and by 2 to the `exponent`. */
void scaling_undo(struct view survey, struct view column, int64_t row, int exponent);

/* A damaged one stays in bounds. */
static inline int header_exponent(const double *header)
{
    return fabs(header[HEADER_EXPONENT]) < INT16_MAX ? (int)header[HEADER_EXPONENT] : 0;
}

/* The highest exponent among the columns of a whole block that are not zero. */
int panel_exponent(struct view block);
