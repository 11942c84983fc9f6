/* Whole numbers along an edge of a table that otherwise has fractions may be labels. Only the full
 * shape can tell, so the doubt is noted here and raised at the end, unless the table is square. */
#include "invctl/formats/census.h"

static bool has_fractions(const struct table_head *head)
{
    for (int i = head->body; i < head->count; i++)
        if (head->rows[i].fractions)
            return true;
    return false;
}

/* Identifiers and sector codes come in any order, but neighbours differ. They may be labels on an
 * axis that has none, or whose last level repeats and so does not tell the entries apart. */
static bool may_be_codes(struct census edge, int64_t levels, struct census last_level)
{
    enum {
        FEWEST_CODES = 6
    };
    return census_all_integers(edge) && edge.cells >= FEWEST_CODES && edge.repeats == 0 &&
           (levels == 0 || last_level.repeats > 0);
}

static void doubt_first_row(const struct table_head *head, struct table *table, struct census row,
                            struct census column, bool fractions)
{
    const char *doubt = "its first row of numbers may be column labels; say how many rows are "
                        "labels with --header-rows N";
    bool labelled = table->labels > 0, from_zero = census_counts_up(row) && row.first == 0;
    bool telling =
        head->headers == 0 && census_ascends(row) &&
        (row.cells > 1 ? from_zero || labelled : labelled && (from_zero || column.integers == 1));
    struct census above =
        census_along(head, head->header + (int)larger(0, head->headers - 1), table->labels);
    if (fractions && (telling || may_be_codes(row, head->headers, above)))
        table->doubt = doubt;
    else if (census_all_integers(row) && row.cells > 2 && (telling || fractions))
        table->doubt_if_row_extra = doubt;
}

static void doubt_first_column(const struct table_head *head, struct table *table,
                               struct census column, bool fractions)
{
    const char *doubt = "its first column of numbers may be row labels; say how many columns are "
                        "labels with --label-columns N";
    bool headed = head->headers > 0;
    bool telling = census_counts_up(column) || (headed && census_ascends(column));
    struct census beside = census_down(head, head->body, larger(0, table->labels - 1));
    if (fractions && ((telling && column.cells > 2) || may_be_codes(column, table->labels, beside)))
        table->doubt = doubt;
    else if (census_all_integers(column) &&
             (fractions ? telling || column.cells > 2 : telling && headed))
        table->doubt_if_column_extra = doubt;
}

void table_note_doubts(const struct table_head *head, struct table *table,
                       const struct input_options *options)
{
    struct census row = census_along(head, head->body, table->labels);
    struct census column = census_down(head, head->body, table->labels);
    bool fractions = has_fractions(head) || column.numbers > column.integers;
    if (options->header_rows < 0)
        doubt_first_row(head, table, row, column, fractions);
    if (options->label_columns < 0 && column.cells > 1 && table->columns > 1)
        doubt_first_column(head, table, column, fractions);
}
