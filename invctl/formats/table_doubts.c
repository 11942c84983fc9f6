/* Whole numbers along an edge of a table that otherwise has fractions may be labels. Only the full
 * shape can tell, so the doubt is noted here and raised at the end, unless the table is square.
 * Years above labelled rows, and codes along both edges, are doubted even then. */
#include "invctl/formats/census.h"

#include <inttypes.h>

enum {
    FIRST_YEAR = 1900,
    LAST_YEAR = 2100
};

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
    bool rising = head->headers == 0 && census_ascends(row);
    bool alone = column.integers == 1; /* like the 0 that pandas writes above a Series */
    bool telling = rising && (row.cells > 1 ? from_zero || labelled
                              : labelled    ? from_zero || alone
                                            : from_zero && alone);
    bool years = head->headers == 0 && labelled && column.cells > 1 && census_all_integers(row) &&
                 row.repeats == 0 && row.least >= FIRST_YEAR && row.most <= LAST_YEAR;
    struct census above =
        census_along(head, head->header + (int)larger(0, head->headers - 1), table->labels);
    if (years)
        table->doubt = table->doubt_if_square = doubt;
    else if ((fractions && (telling || may_be_codes(row, head->headers, above))) ||
             (rising && labelled && row.cells > 1 && column.cells > 1))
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

/* MATLAB's [0 ids; ids' A]. A matrix of distances has such edges too, but a zero diagonal. */
static bool may_be_framed(const struct table_head *head, struct census row)
{
    if (row.first != 0 || row.numbers < row.cells || !census_mirrors(head, head->body))
        return false;
    struct interior interior = census_interior(head, head->body);
    return interior.whole_edge && interior.distinct_edge && !interior.whole && !interior.hollow;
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
    if (options->header_rows < 0 && options->label_columns < 0 && head->headers == 0 &&
        table->labels == 0 && may_be_framed(head, row))
        table->doubt = table->doubt_if_square =
            "its first row and column are the same whole numbers, which may be labels; give "
            "--header-rows 1 if they are, or --header-rows 0";
}

static bool resembles_entries(struct census census)
{
    return census.adorned > 0 && 2 * (census.adorned + census.numbers) > census.cells;
}

static bool refuse_adorned(const char *what, int64_t place, const char *option, struct error *error)
{
    return error_set(error, STATUS_BAD_INPUT,
                     "%s %" PRId64 " has numbers with signs such as %%, $ or brackets; write them "
                     "as plain numbers, or if they are labels, give %s N",
                     what, place, option);
}

static bool may_be_short_header(const struct table_head *head, const struct table *table)
{
    const struct table_row *row = &head->rows[head->body];
    return head->headers == 0 && head->body + 1 < head->count && row->cells + 1 == row[1].cells &&
           row->filled + 1 == table->labels + table->columns &&
           census_all_integers(census_along(head, head->body, 0));
}

bool table_check_doubts(const struct table_head *head, const struct table *table,
                        const struct input_options *options, int64_t corner, struct error *error)
{
    for (int64_t j = corner; j < table->labels && options->label_columns < 0; j++)
        if (resembles_entries(census_down(head, head->body, j)))
            return refuse_adorned("column", table->margin + j + 1, "--label-columns", error);
    if (options->header_rows >= 0)
        return true;
    for (int i = head->header; i < head->header + head->headers; i++) {
        bool shown = head->rows[i].blanks > 0 || (i == head->header && corner > 0);
        if (!shown && resembles_entries(census_along(head, i, table->labels)))
            return refuse_adorned("line", head->rows[i].record.line, "--header-rows", error);
    }
    return options->label_columns == 0 || !may_be_short_header(head, table) ||
           error_set(error, STATUS_BAD_INPUT,
                     "line %" PRId64 " is one cell short, as R's headers are; if it holds labels, "
                     "give --header-rows 1 --label-columns 1, or else complete it",
                     head->rows[head->body].record.line);
}
