/* The kernels that put rows or columns in another order. */
#include "common/memory.h"
#include "linalg/kernels/scaling.h"

#include <stdlib.h>

bool step_permute_rows(const struct step *step)
{
    struct matrix state = step->state, tile = step->operands[0], order = step->operands[1];
    if (!matrix_has_size(tile, state.rows, state.columns) || !matrix_has_size(order, state.rows, 1))
        return false;
    matrix_clear(matrix_headers(state));
    for (int64_t j = 0; j < state.columns; j++)
        for (int64_t i = 0; i < state.rows; i++)
            *matrix_at(state, i, j) =
                *matrix_at(tile, stored_index(row_numbers(order)[i], order.rows), j);
    return true;
}

bool step_permute_columns(const struct step *step)
{
    struct matrix state = step->state, tile = step->operands[0], order = step->operands[1];
    if (!matrix_has_size(tile, state.rows, state.columns) ||
        !matrix_has_size(order, state.columns, 1))
        return false;
    panel_clear(step->parallel, state);
    for (int64_t j = 0; j < state.columns; j++)
        matrix_copy(matrix_columns(state, stored_index(row_numbers(order)[j], order.rows), 1),
                    matrix_columns(tile, j, 1));
    return true;
}

/* Gives the rows the order of elimination, or takes it `back`. */
static bool reorder(const struct step *step, struct matrix lines, bool back)
{
    struct matrix prescan = step->operands[0];
    int64_t place = step->arguments[0], column = step->arguments[1], count = lines.rows;
    if (count == 0 || !prescan_covers(prescan, place + count))
        return false;
    const int32_t *order = row_numbers(prescan) + place;
    element *line = memory_allocate(count, sizeof *line);
    for (int64_t j = 0; j < lines.columns; j++) {
        for (int64_t i = 0; i < count; i++) {
            int64_t origin = stored_index(order[i] - column, count);
            line[back ? origin : i] = *matrix_at(lines, back ? i : origin, j);
        }
        for (int64_t i = 0; i < count; i++)
            *matrix_at(lines, i, j) = line[i];
    }
    free(line);
    return true;
}

bool step_order_columns(const struct step *step)
{
    return reorder(step, matrix_transpose(matrix_columns(step->state, 0, step->state.columns - 1)),
                   false);
}

bool step_restore_rows(const struct step *step)
{
    return reorder(step, step->state, true);
}
