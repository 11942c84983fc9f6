/* The last step of a result's chain: it weighs each column for the check, and undoes the scaling.
 */
#include "worker/kernels/step.h"

#include "common/vectorize.h"

#include <float.h>

enum {
    PROBE_CHUNK = 2048
};

_Static_assert(PROBES == 2, "the loops here spell the probes out");

struct finish {
    const struct step *step;
    struct view state, survey, weights;
    struct view tally, image; /* without values if they are not wanted */
    int64_t row, column;
    int64_t mirrored_rows; /* those of the state that lie above the diagonal block */
    bool has_diagonal_block;
};

/* Adds weights^T column, and the column's 1-norm, to its header. */
VECTORIZED static void weigh_column(const double *column, struct view weights, double *header)
{
    const double *first = view_at(weights, 0, 0), *second = view_at(weights, 0, 1);
    double first_sum = 0, second_sum = 0, norm = 0;
#pragma omp simd reduction(+ : first_sum, second_sum, norm)
    for (int64_t i = 0; i < weights.rows; i++) {
        first_sum += first[i] * column[i];
        second_sum += second[i] * column[i];
        norm += fabs(column[i]);
    }
    header[HEADER_WEIGHED] += first_sum;
    header[HEADER_WEIGHED + 1] += second_sum;
    header[HEADER_NORM] += norm;
}

/* The same for columns of the mirror image, which are rows of the state, into the tally. */
VECTORIZED static void weigh_rows(const struct finish *finish, struct range rows)
{
    struct view tally = view_rows_from(finish->tally, finish->state.columns + rows.first);
    double *first = view_at(tally, 0, TALLY_WEIGHED),
           *second = view_at(tally, 0, TALLY_WEIGHED + 1);
    double *norms = view_at(tally, 0, TALLY_NORM);
    for (int64_t j = 0; j < finish->state.columns; j++) {
        const double *entries = view_at(finish->state, rows.first, j);
        double first_weight = *view_at(finish->weights, finish->column + j, 0);
        double second_weight = *view_at(finish->weights, finish->column + j, 1);
#pragma omp simd
        for (int64_t i = 0; i < rows.count; i++) {
            first[i] += first_weight * entries[i];
            second[i] += second_weight * entries[i];
            norms[i] += fabs(entries[i]);
        }
    }
    for (int64_t i = 0; i < rows.count; i++)
        *view_at(tally, i, TALLY_COLUMN) = (double)(finish->row + rows.first + i);
}

static void weigh_image(void *context, struct range rows)
{
    weigh_rows(context, rows);
}

/* A^-1 = C S^-1 R, whereas a right-hand side had its factor R on loading. */
static void unscale_column(const struct finish *finish, int64_t j)
{
    struct view survey = finish->survey;
    double *column = view_at(finish->state, 0, j);
    int64_t index = stored_index(panel_header(finish->state, j)[HEADER_COLUMN], survey.rows);
    const double *rows = view_at(survey, finish->row, SURVEY_COLUMN_FACTORS);
    double factor =
        step_has(finish->step, CALL_IDENTITY) ? *view_at(survey, index, SURVEY_ROW_FACTORS) : 1;
#pragma omp simd
    for (int64_t i = 0; i < finish->state.rows; i++)
        column[i] = column[i] * rows[i] * factor;
}

static void tally_column(const struct finish *finish, int64_t j)
{
    const double *header = panel_header(finish->state, j);
    int64_t diagonal = stored_index(header[HEADER_COLUMN], finish->survey.rows) - finish->row;
    for (int probe = 0; probe < PROBES; probe++)
        *view_at(finish->tally, j, TALLY_WEIGHED + probe) = header[HEADER_WEIGHED + probe];
    *view_at(finish->tally, j, TALLY_NORM) = header[HEADER_NORM];
    *view_at(finish->tally, j, TALLY_COLUMN) = header[HEADER_COLUMN];
    if (diagonal >= 0 && diagonal < finish->state.rows)
        *view_at(finish->tally, j, TALLY_DIAGONAL) = *view_at(finish->state, diagonal, j);
}

/* An overflow leaves huge entries among its NaNs. NaNs alone are damage, and say nothing of S. */
static bool shows_overflow(struct view column)
{
    for (int64_t i = 0; i < column.rows; i++)
        if (fabs(column.values[i]) > sqrt(DBL_MAX))
            return true;
    return false;
}

static void finish_columns(void *context, struct range range)
{
    const struct finish *finish = context;
    struct view state = finish->state;
    for (int64_t j = range.first; j < range.first + range.count; j++) {
        double *header = panel_header(state, j);
        if (step_has(finish->step, CALL_IN_ORDER))
            header[HEADER_COLUMN] = (double)(finish->column + j);
        weigh_column(view_at(state, 0, j), view_rows(finish->weights, finish->row, state.rows),
                     header);
        if (isnan(header[HEADER_NORM]) && !shows_overflow(view_columns(state, j, 1)))
            header[HEADER_NORM] = 0;
        if (survey_constant(finish->survey, CONSTANT_EQUILIBRATED) != 0)
            unscale_column(finish, j);
        header[HEADER_LARGEST] = view_largest(view_columns(state, j, 1));
        if (finish->tally.values != NULL)
            tally_column(finish, j);
    }
}

static void report_columns(const struct step *step)
{
    double *numbers = step->outcome->numbers;
    /* A factor U is judged against S alone; a solution also against its own size. */
    bool relative = !step_has(step, CALL_UPPER);
    double underflow = (double)step->state.rows * DBL_MIN;
    for (int64_t j = 0; j < step->state.columns; j++) {
        const double *header = panel_header(step->state, j);
        raise_to(&numbers[OUTCOME_LARGEST], header[HEADER_LARGEST]);
        raise_to(&numbers[OUTCOME_NORM], header[HEADER_NORM]);
        for (int probe = 0; probe < PROBES && step_has(step, CALL_CHECKED); probe++) {
            double error = fabs(header[HEADER_WEIGHED + probe] - header[HEADER_EXPECTED + probe]);
            if (raise_to(&numbers[OUTCOME_RESIDUAL],
                         relative ? error / (header[HEADER_NORM] + underflow) : error))
                numbers[OUTCOME_COLUMN] = header[HEADER_COLUMN] + 1;
        }
    }
}

static bool begin(const struct step *step, struct finish *finish)
{
    struct view state = step->state;
    *finish = (struct finish){step,
                              state,
                              step->operands[0],
                              step->operands[step->operand_count - 1],
                              .row = step->arguments[0],
                              .column = step->arguments[1]};
    if (!step_has(step, CALL_MIRRORED | CALL_TRANSPOSE_A))
        return true;
    int64_t end = finish->row + state.rows;
    finish->has_diagonal_block = step_has(step, CALL_MIRRORED) && end > finish->column;
    finish->mirrored_rows = state.rows - (finish->has_diagonal_block ? state.columns : 0);
    if (finish->has_diagonal_block &&
        (end != finish->column + state.columns || finish->mirrored_rows < 0))
        return false;
    if (step->output_count <= step_has(step, CALL_TALLIED))
        return true;
    finish->image = step->outputs[0];
    return view_has_size(finish->image, state.columns, finish->mirrored_rows) &&
           panel_has_headers(finish->image);
}

static void fill_diagonal_block(const struct finish *finish)
{
    if (finish->has_diagonal_block)
        view_symmetrize(view_rows_from(finish->state, finish->mirrored_rows));
}

static void emit_image(const struct finish *finish)
{
    if (finish->image.values == NULL)
        return;
    panel_number_columns(finish->image, finish->row);
    crew_copy(finish->step->crew, finish->image,
              view_transpose(view_rows(finish->state, 0, finish->mirrored_rows)));
}

bool step_finish(const struct step *step)
{
    struct finish finish;
    if (!begin(step, &finish))
        return false;
    struct view state = step->state;
    bool mirrored = step_has(step, CALL_MIRRORED), tallied = step_has(step, CALL_TALLIED);
    int64_t extent = larger(finish.row + state.rows, mirrored ? finish.column + state.columns : 0);
    if (tallied && step->output_count > 0)
        finish.tally = step->outputs[step->output_count - 1];
    if (!survey_covers(finish.survey, extent) || finish.weights.rows < extent ||
        finish.weights.columns < PROBES || (mirrored && !tallied) ||
        step_has(step, CALL_TRANSPOSE_A) ||
        (tallied &&
         !view_has_size(finish.tally, state.columns + finish.mirrored_rows, TALLY_COLUMNS)))
        return false;

    for (uint32_t i = finish.image.values != NULL; i < step->output_count; i++)
        panel_clear(CREW_ALONE, step->outputs[i]);
    fill_diagonal_block(&finish);
    crew_split_columns(step->crew, view_transpose(view_rows(state, 0, finish.mirrored_rows)),
                       weigh_image, &finish);
    crew_split_columns(step->crew, state, finish_columns, &finish);
    /* Unscaling rounds an entry and its image differently if one of them underflows on the way. */
    fill_diagonal_block(&finish);
    emit_image(&finish);
    report_columns(step);
    return true;
}

/* A product may have so many rows that u is worth making piece by piece. */
static void weigh_product(void *context, struct range range)
{
    const struct finish *finish = context;
    struct view state = finish->state;
    double entries[PROBES * PROBE_CHUNK];
    for (int64_t first = 0; first < state.rows; first += PROBE_CHUNK) {
        struct view u = {entries, smaller(PROBE_CHUNK, state.rows - first), PROBES, PROBE_CHUNK,
                         false};
        survey_fill_probes(finish->survey, finish->row + first, u);
        for (int64_t j = range.first; j < range.first + range.count; j++) {
            double *header = panel_header(state, j);
            weigh_column(view_at(state, first, j), u, header);
            raise_to(&header[HEADER_LARGEST], view_largest(view_part(state, first, j, u.rows, 1)));
        }
    }
}

/* Adds u^T C v, where v is the other probe, for a whole block of C at this place. */
static void report_product(struct finish finish, struct view block, int64_t row, int64_t column)
{
    finish.state = block;
    finish.row = row;
    crew_split_columns(finish.step->crew, block, weigh_product, &finish);
    double *numbers = finish.step->outcome->numbers;
    for (int64_t j = 0; j < block.columns; j++) {
        const double *header = panel_header(block, j);
        raise_to(&numbers[OUTCOME_LARGEST], header[HEADER_LARGEST]);
        for (int probe = 0; probe < PROBES; probe++)
            numbers[OUTCOME_WEIGHED + probe] +=
                header[HEADER_WEIGHED + probe] * survey_probe(finish.survey, 1 - probe, column + j);
    }
}

bool step_finish_product(const struct step *step)
{
    struct finish finish;
    if (!begin(step, &finish) || !survey_covers(finish.survey, 0) ||
        step->output_count != (finish.image.values != NULL))
        return false;
    panel_number_columns(step->state, finish.column);
    fill_diagonal_block(&finish);
    emit_image(&finish);
    if (!step_has(step, CALL_TRANSPOSE_A))
        report_product(finish, step->state, finish.row, finish.column);
    if (finish.image.values != NULL)
        report_product(finish, finish.image, finish.column, finish.row);
    return true;
}
