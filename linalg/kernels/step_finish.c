/* The last step of a result's chain: it weighs each column for the check, and undoes the scaling.
 */
#include "common/memory.h"
#include "linalg/kernels/scaling.h"
#include "linalg/kernels/weigh.h"

#include <float.h>
#include <stdlib.h>

struct column_findings {
    struct sums sums;
    double largest;     /* as a result */
    double peak, reach; /* the largest magnitudes in C Y: on its diagonal, and off it */
};

struct finish {
    const struct step *step;
    struct view state, prescan, weights;
    struct view tally, image; /* without values if they are not wanted */
    int64_t row, column;
    int64_t mirrored_rows; /* those of the state that lie above the diagonal block */
    bool has_diagonal_block;

    unsigned causes;
    struct column_findings *found; /* for each column of the state */
};

/* The columns of the mirror image are rows of the state. */
static void weigh_image(void *context, struct range rows)
{
    const struct finish *finish = context;
    struct view state = finish->state;
    struct view tally = view_rows(finish->tally, state.columns + rows.first, rows.count);
    weigh_rows(view_rows(state, rows.first, rows.count),
               view_rows(finish->weights, finish->column, state.columns), finish->causes, tally);
    for (int64_t i = 0; i < rows.count; i++)
        row_numbers(finish->tally)[state.columns + rows.first + i] =
            (int32_t)(finish->row + rows.first + i);
}

static struct view begin_column(const struct finish *finish, int64_t j)
{
    struct view column = view_columns(finish->state, j, 1);
    struct sums *sums = &finish->found[j].sums;
    *sums =
        weigh_column(column, view_rows(finish->weights, finish->row, column.rows), finish->causes);
    sums->column = panel_header(finish->state, j)->column;
    return column;
}

static void measure_reach(struct column_findings *found, struct view column, int64_t diagonal)
{
    bool inside = diagonal >= 0 && diagonal < column.rows;
    found->peak = inside ? weigh_largest(view_rows(column, diagonal, 1)) : 0;
    found->reach = fmax(weigh_largest(view_rows(column, 0, inside ? diagonal : 0)),
                        weigh_largest(view_rows_from(column, inside ? diagonal + 1 : 0)));
}

/* A^-1 = C Y R. Where only its diagonal is wanted, the audit allows for C in the reach. */
static void unscale_inverse(const struct finish *finish, struct view column,
                            struct column_findings *found)
{
    struct view prescan = finish->prescan;
    int64_t index = stored_index(found->sums.column, prescan.rows);
    int64_t diagonal = index - finish->row;
    measure_reach(found, column, diagonal);
    found->largest = fmax(found->peak, found->reach);
    if (prescan_scales(prescan)) {
        scaling_undo(prescan, column, finish->row, 0);
        if (finish->tally.values == NULL)
            measure_reach(found, column, diagonal);
        view_scale(column, *double_at(prescan, index, PRESCAN_ROW_FACTORS));
        found->largest = weigh_largest(column);
    }
    if (diagonal >= 0 && diagonal < column.rows)
        found->sums.of[TALLY_DIAGONAL] = column.values[diagonal];
}

static void finish_inverse_columns(void *context, struct range range)
{
    const struct finish *finish = context;
    for (int64_t j = range.first; j < range.first + range.count; j++)
        unscale_inverse(finish, begin_column(finish, j), &finish->found[j]);
}

static void finish_solution_columns(void *context, struct range range)
{
    const struct finish *finish = context;
    for (int64_t j = range.first; j < range.first + range.count; j++) {
        struct view column = begin_column(finish, j);
        scaling_undo(finish->prescan, column, finish->row,
                     header_exponent(panel_header(finish->state, j)));
        finish->found[j].largest = weigh_largest(column);
    }
}

/* Holds a whole column to its header, against `size`. Returns by how much it misses. */
static double check_column(const struct finish *finish, int64_t j, double size)
{
    double *numbers = finish->step->outcome->numbers;
    const struct sums *sums = &finish->found[j].sums;
    double miss = sums_miss(sums, panel_header(finish->state, j)->expected);
    double underflow = (double)finish->state.rows * ELEMENT_MIN;
    if (raise_to(&numbers[OUTCOME_RESIDUAL], isfinite(size) ? miss / (size + underflow) : size))
        numbers[OUTCOME_COLUMN] = (double)sums->column + 1;
    return miss;
}

static void report_whole_columns(const struct finish *finish, bool inverse, int exponent)
{
    double *numbers = finish->step->outcome->numbers;
    numbers[OUTCOME_EXPONENT] = exponent;
    for (int64_t j = 0; j < finish->state.columns; j++) {
        const struct sums *sums = &finish->found[j].sums;
        const struct column_header *header = panel_header(finish->state, j);
        double miss = check_column(finish, j, sums->of[TALLY_NORM]);
        sums_note_norms(sums, numbers);
        if (finish->tally.values != NULL || sums->of[TALLY_NORM] == 0)
            continue;
        int64_t index = stored_index(header->column, finish->prescan.rows);
        double factor = inverse ? *double_at(finish->prescan, index, PRESCAN_ROW_FACTORS)
                                : ldexp(1, header_exponent(header) - exponent);
        for (int cause = 0; cause < CAUSES; cause++) {
            double own = cause == CAUSE_INPUT ? header->rounding / 2 : 0;
            raise_to(&numbers[OUTCOME_PUSH + cause], factor * (sums_push(sums, cause, miss) + own));
        }
        if (inverse)
            sums_note_drift(sums, miss, 1, numbers);
    }
}

static struct finish begin(const struct step *step)
{
    return (struct finish){step,
                           step->state,
                           step->operands[0],
                           step->operands[step->operand_count - 1],
                           .row = step->arguments[0],
                           .column = step->arguments[1]};
}

/* Whether a tile's place and its mirror image, of which there are `images`, fit its flags. */
static bool begin_tile(struct finish *finish, uint32_t images)
{
    const struct step *step = finish->step;
    struct view state = finish->state;
    if (!step_has(step, TILE_SYMMETRIC | TILE_TRANSPOSED))
        return images == 0;
    int64_t end = finish->row + state.rows;
    finish->has_diagonal_block = step_has(step, TILE_SYMMETRIC) && end > finish->column;
    finish->mirrored_rows = state.rows - (finish->has_diagonal_block ? state.columns : 0);
    if (finish->has_diagonal_block &&
        (end != finish->column + state.columns || finish->mirrored_rows < 0))
        return false;
    if (images == 0)
        return true;
    finish->image = step->outputs[step->output_count - 1];
    return view_has_size(finish->image, state.columns, finish->mirrored_rows) &&
           panel_has_headers(finish->image);
}

/* Whether the prescan, the weights and the tally, which is the first output, fit. If so, it makes
 * ready to weigh. */
static bool begin_weighing(struct finish *finish)
{
    const struct step *step = finish->step;
    struct view state = finish->state;
    bool tallied = step->output_count > 0;
    if (tallied)
        finish->tally = step->outputs[0];
    if (!prescan_covers(finish->prescan, finish->row + state.rows) ||
        finish->weights.rows < finish->row + state.rows ||
        finish->weights.columns <= PRESCAN_SIZES ||
        (tallied &&
         !view_has_size(finish->tally, state.columns + finish->mirrored_rows, TALLY_COLUMNS)))
        return false;
    if (tallied)
        panel_clear(CREW_ALONE, finish->tally);
    finish->causes = weigh_causes(finish->prescan);
    finish->found = memory_allocate(state.columns, sizeof *finish->found);
    return true;
}

/* The same for a state whose columns are the result's from `column` on. It numbers them so. */
static bool begin_weighing_in_order(struct finish *finish)
{
    if (!prescan_covers(finish->prescan, finish->column + finish->state.columns) ||
        !begin_weighing(finish))
        return false;
    for (int64_t j = 0; j < finish->state.columns; j++)
        panel_header(finish->state, j)->column = (int32_t)(finish->column + j);
    return true;
}

static void end_weighing(struct finish *finish)
{
    double *numbers = finish->step->outcome->numbers;
    for (int64_t j = 0; j < finish->state.columns; j++) {
        const struct column_findings *found = &finish->found[j];
        raise_to(&numbers[OUTCOME_LARGEST], found->largest);
        raise_to(&numbers[OUTCOME_PEAK], found->peak);
        numbers[OUTCOME_REACH] = hypot(numbers[OUTCOME_REACH], found->reach);
        if (finish->tally.values != NULL)
            sums_to_tally(&found->sums, finish->tally, j);
    }
    free(finish->found);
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

bool step_finish_solution(const struct step *step)
{
    struct finish finish = begin(step);
    if (!begin_weighing(&finish))
        return false;
    int exponent = panel_exponent(step->state);
    crew_split_columns(step->crew, step->state, finish_solution_columns, &finish);
    report_whole_columns(&finish, false, exponent);
    end_weighing(&finish);
    return true;
}

bool step_finish_inverse(const struct step *step)
{
    struct finish finish = begin(step);
    if (!begin_weighing(&finish))
        return false;
    crew_split_columns(step->crew, step->state, finish_inverse_columns, &finish);
    report_whole_columns(&finish, true, 0);
    end_weighing(&finish);
    return true;
}

bool step_finish_tile(const struct step *step)
{
    struct finish finish = begin(step);
    if (!begin_tile(&finish, step->output_count - 1) || !begin_weighing_in_order(&finish))
        return false;
    fill_diagonal_block(&finish);
    crew_split_columns(step->crew, view_transpose(view_rows(step->state, 0, finish.mirrored_rows)),
                       weigh_image, &finish);
    crew_split_columns(step->crew, step->state, finish_inverse_columns, &finish);
    /* Unscaling rounds an entry and its image differently if one of them underflows on the way. */
    fill_diagonal_block(&finish);
    emit_image(&finish);
    end_weighing(&finish);
    return true;
}

bool step_max_norm(const struct step *step)
{
    for (int64_t j = 0; j < step->state.columns; j++)
        raise_to(&step->outcome->numbers[OUTCOME_LARGEST],
                 weigh_largest(view_columns(step->state, j, 1)));
    return true;
}

/* The factors are those of A C, so L is A's own. The peak is the 2-norm of a column of U. */
static void finish_factor_columns(void *context, struct range range)
{
    const struct finish *finish = context;
    bool upper = step_has(finish->step, FACTOR_UPPER);
    bool inverse = step_has(finish->step, FACTOR_INVERTED);
    for (int64_t j = range.first; j < range.first + range.count; j++) {
        struct view column = begin_column(finish, j);
        struct column_findings *found = &finish->found[j];
        double *sums = found->sums.of;
        if (inverse) {
            sums[TALLY_LENGTH] = sums[TALLY_SUM];
            if (upper)
                scaling_undo(finish->prescan, column, finish->row, 0);
        } else if (upper) {
            int64_t index = finish->column + j;
            sums[TALLY_LENGTH] += *double_at(finish->prescan, index, PRESCAN_SIZES);
            if (prescan_scales(finish->prescan))
                view_scale(column, 1 / *double_at(finish->prescan, index, PRESCAN_COLUMN_FACTORS));
            found->peak = fmin(weigh_norms(column, NULL).length, DBL_MAX / 2);
        }
        found->largest = weigh_largest(column);
    }
}

/* Roundings go by the sizes of the factors' own entries, which fill and growth make unlike A's. So
 * the first factor's tally holds its columns' norms, by which the second's columns are weighed. */
bool step_finish_factor(const struct step *step)
{
    struct finish finish = begin(step);
    struct view state = step->state;
    if (!begin_weighing_in_order(&finish))
        return false;
    finish.causes = 1U << CAUSE_ARITHMETIC;
    crew_split_columns(step->crew, state, finish_factor_columns, &finish);
    for (int64_t j = 0; j < state.columns && step->output_count == 0; j++) {
        double size = finish.found[j].sums.of[TALLY_LENGTH];
        check_column(&finish, j, size);
        if (step_has(step, FACTOR_INVERTED))
            raise_to(&step->outcome->numbers[OUTCOME_NORM],
                     size / fabs(panel_header(state, j)->expected[0]));
    }
    end_weighing(&finish);
    return true;
}

static void weigh_product(void *context, struct range range)
{
    const struct finish *finish = context;
    scaling_probe_columns(finish->prescan, PRESCAN_ROW_FACTORS, finish->row,
                          view_columns(finish->state, range.first, range.count));
}

/* Adds u^T C v, where v is the other probe, for a whole block of C at this place. */
static void report_product(struct finish finish, struct view block, int64_t row, int64_t column)
{
    finish.state = block;
    finish.row = row;
    crew_split_columns(finish.step->crew, block, weigh_product, &finish);
    double *numbers = finish.step->outcome->numbers;
    for (int64_t j = 0; j < block.columns; j++) {
        const struct column_header *header = panel_header(block, j);
        double factor = prescan_factor(finish.prescan, PRESCAN_COLUMN_FACTORS, column + j);
        raise_to(&numbers[OUTCOME_LARGEST], header->largest);
        for (int probe = 0; probe < PROBES; probe++)
            numbers[OUTCOME_WEIGHED + probe] +=
                header->expected[probe] * factor *
                prescan_random(finish.prescan, 1 - probe, column + j);
    }
}

bool step_finish_product(const struct step *step)
{
    struct finish finish = begin(step);
    if (!begin_tile(&finish, step->output_count) || !prescan_covers(finish.prescan, 0))
        return false;
    panel_number_columns(step->state, finish.column);
    fill_diagonal_block(&finish);
    emit_image(&finish);
    if (!step_has(step, TILE_TRANSPOSED))
        report_product(finish, step->state, finish.row, finish.column);
    if (finish.image.values != NULL)
        report_product(finish, finish.image, finish.column, finish.row);
    return true;
}
