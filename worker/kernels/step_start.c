/* The kernels that give a chain its first value. */
#include "worker/kernels/step.h"

#include "common/vectorize.h"
#include "worker/kernels/product.h"

enum {
    PROBE_CHUNK = 1024
};

struct load {
    struct view target, survey;
    int64_t row, column;
    bool right_side;
};

VECTORIZED static void scale_column(double *column, int64_t count, double scale)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        column[i] *= scale;
}

/* The order of the operations is the survey's, so that both see the same bits. */
static void transform_columns(void *context, struct range range)
{
    const struct load *load = context;
    struct view survey = load->survey;
    double scale = load->right_side ? 1 : survey_constant(survey, CONSTANT_SCALE);
    double shift = load->right_side ? 0 : survey_constant(survey, CONSTANT_SHIFT);
    int64_t m = load->target.rows;
    for (int64_t j = range.first; j < range.first + range.count; j++) {
        double *column = view_at(load->target, 0, j);
        int64_t diagonal = load->column + j - load->row;
        if (scale != 1)
            scale_column(column, m, scale);
        if (shift != 0 && diagonal >= 0 && diagonal < m)
            column[diagonal] += shift;
        if (survey_constant(survey, CONSTANT_EQUILIBRATED) == 0)
            continue;
        const double *rows = view_at(survey, load->row, SURVEY_ROW_FACTORS);
        double factor =
            load->right_side ? 1 : *view_at(survey, load->column + j, SURVEY_COLUMN_FACTORS);
#pragma omp simd
        for (int64_t i = 0; i < m; i++)
            column[i] = column[i] * rows[i] * factor;
    }
}

/* If S y = b, then z y = u^T b. */
static void expect_of_right_sides(struct view b, struct view survey)
{
    double entries[PROBES * PROBE_CHUNK];
    struct view expected = view_rows(view_headers(b), HEADER_EXPECTED, PROBES);
    for (int64_t first = 0; first < b.rows; first += PROBE_CHUNK) {
        struct view u = {entries, smaller(PROBE_CHUNK, b.rows - first), PROBES, PROBE_CHUNK, false};
        survey_fill_probes(survey, first, u);
        product_add(CREW_ALONE, expected, 1, view_transpose(u), view_rows(b, first, u.rows));
    }
}

bool step_load(const struct step *step)
{
    struct view source = step_operand(step, 0), survey = step->operands[1];
    struct load load = {view_columns(step->state, 0, source.columns), survey, step->arguments[0],
                        step->arguments[1], step_has(step, CALL_CHECKED)};
    bool numbered = step_has(step, CALL_NUMBERED);
    int64_t extent =
        larger(load.row + source.rows, load.right_side ? 0 : load.column + source.columns);
    if (!view_has_size(step->state, source.rows, source.columns + numbered) ||
        !survey_covers(survey, 0) ||
        (survey_constant(survey, CONSTANT_EQUILIBRATED) != 0 && !survey_covers(survey, extent)))
        return false;
    panel_number_columns(step->state, load.column);
    crew_copy(step->crew, load.target, source);
    crew_split_columns(step->crew, load.target, transform_columns, &load);
    for (int64_t i = 0; numbered && i < source.rows; i++)
        *view_at(step->state, i, source.columns) = (double)i;
    if (load.right_side)
        expect_of_right_sides(step->state, survey);
    return true;
}

/* Column j of the state is to become this column of the inverse. */
static void aim_at_column(const struct step *step, int64_t j, int64_t column)
{
    double *header = panel_header(step->state, j);
    header[HEADER_COLUMN] = (double)column;
    for (int probe = 0; probe < PROBES; probe++)
        header[HEADER_EXPECTED + probe] = survey_probe(step->operands[0], probe, column);
}

bool step_identity(const struct step *step)
{
    struct view state = step->state, survey = step->operands[0], lower = step->operands[1];
    int64_t row = step->arguments[0];
    bool pivoted = step->operand_count == 2;
    if (row + state.columns > state.rows || !survey_covers(survey, 0) ||
        (pivoted && (lower.columns != state.columns || !panel_has_headers(lower))))
        return false;
    panel_clear(step->crew, state);
    for (int64_t j = 0; j < state.columns; j++) {
        *view_at(state, row + j, j) = 1;
        aim_at_column(step, j,
                      pivoted ? stored_index(panel_header(lower, j)[HEADER_COLUMN], survey.rows)
                              : step->arguments[1] + j);
    }
    return true;
}

bool step_estimate(const struct step *step)
{
    struct view state = step->state;
    if (state.columns != 1 || !survey_covers(step->operands[0], 0))
        return false;
    if (!step_has(step, CALL_ACCUMULATE)) {
        view_clear(view_headers(state));
        survey_fill_probes(step->operands[0], state.rows, state);
        return true;
    }
    double largest = view_largest(state);
    int64_t row = 0;
    while (fabs(state.values[row]) < largest)
        row++;
    view_clear(state);
    state.values[row] = 1;
    aim_at_column(step, 0, row);
    return true;
}
