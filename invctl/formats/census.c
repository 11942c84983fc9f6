#include "invctl/formats/census.h"

#include <math.h>

static void count_cell(struct census *census, struct cell_value value)
{
    census->texts += value.kind == CELL_TEXT;
    census->numbers += value.kind >= CELL_GROUPED;
    census->integers += value.kind == CELL_NUMBER && value.integer;
    census->adorned += value.adorned;
    if (census->cells++ == 0) {
        census->first = census->least = census->most = value.number;
    } else {
        census->rises += value.number > census->last;
        census->steps += value.number == census->last + 1;
    }
    census->least = fmin(census->least, value.number);
    census->most = fmax(census->most, value.number);
    census->last = value.number;
}

static bool same_cell(struct record first, struct record second)
{
    struct cell one, other;
    record_next_cell(&first, &one);
    record_next_cell(&second, &other);
    return one.length == other.length && memcmp(one.text, other.text, one.length) == 0;
}

struct census census_along(const struct table_head *head, int row, int64_t from)
{
    struct census census = {0};
    struct record record = head->rows[row].record, before = record;
    record_skip_cells(&record, from);
    for (int64_t i = from; i < head->rows[row].filled; i++) {
        census.repeats += i > from && same_cell(before, record);
        before = record;
        count_cell(&census, table_head_next(head, &record));
    }
    return census;
}

struct census census_down(const struct table_head *head, int from, int64_t column)
{
    struct census census = {0};
    struct record before = {0};
    for (int i = from; i < head->count; i++) {
        struct record record = head->rows[i].record;
        record_skip_cells(&record, column);
        census.repeats += i > from && same_cell(before, record);
        before = record;
        count_cell(&census, table_head_next(head, &record));
    }
    return census;
}

bool census_all_integers(struct census census)
{
    return census.cells > 0 && census.integers == census.cells;
}

bool census_ascends(struct census census)
{
    return census_all_integers(census) && census.rises == census.cells - 1;
}

bool census_counts_up(struct census census)
{
    return census_all_integers(census) && census.steps == census.cells - 1 &&
           (census.first == 0 || census.first == 1);
}

bool census_mirrors_from(const struct table_head *head, int row, int64_t from)
{
    struct record record = head->rows[row].record;
    int64_t count = smaller(head->rows[row].filled - from, head->count - row - 1);
    for (int i = 1; i <= count; i++) {
        record_skip_cells(&record, i == 1 ? from : 1);
        if (!same_cell(record, head->rows[row + i].record))
            return false;
    }
    return count >= 2;
}

bool census_mirrors(const struct table_head *head, int row)
{
    return census_mirrors_from(head, row, 1);
}

struct interior census_interior(const struct table_head *head, int row)
{
    double values[TABLE_HEAD_ROWS][TABLE_HEAD_ROWS];
    int64_t order = smaller(head->rows[row].filled, head->count - row);
    struct interior interior = {.symmetric = true,
                                .hollow = true,
                                .whole = true,
                                .whole_edge = true,
                                .distinct_edge = true};
    for (int i = 0; i < order; i++) {
        struct record record = head->rows[row + i].record;
        for (int j = 0; j < order; j++)
            values[i][j] = table_head_next(head, &record).number;
    }
    for (int i = 1; i < order; i++) {
        interior.hollow &= values[i][i] == 0;
        interior.whole_edge &= values[0][i] == trunc(values[0][i]);
        for (int j = 1; j < order; j++) {
            interior.symmetric &= values[i][j] == values[j][i];
            interior.whole &= values[i][j] == trunc(values[i][j]);
            interior.distinct_edge &= i == j || values[0][i] != values[0][j];
        }
    }
    return interior;
}
