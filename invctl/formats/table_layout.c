/* Text is a label, and a number is an entry unless something shows otherwise: an empty corner above
 * text labels, quotes, or the same labels along both edges. What shows nothing is left in the body,
 * where a cell that is no number is refused by row and column. */
#include "invctl/formats/census.h"
#include "invctl/formats/look.h"

#include <inttypes.h>

struct finder {
    struct table_head *head;
    struct table *table;
    const struct input_options *options;
    int64_t width;
};

/* The row with the most numbers sets the width. */
static bool find_width(struct finder *finder, struct error *error)
{
    const struct table_head *head = finder->head;
    if (head->count == 0)
        return head->whole ? error_set(error, STATUS_BAD_INPUT, "the file has no rows of numbers")
                           : error_set(error, STATUS_BAD_INPUT,
                                       "no row ends within the limit of %d MiB; save the matrix as "
                                       ".npy",
                                       RECORD_BYTE_LIMIT >> 20);
    const struct table_row *model = &head->rows[0];
    for (int i = 1; i < head->count; i++)
        if (head->rows[i].numbers >= model->numbers)
            model = &head->rows[i];
    finder->width = larger(1, model->filled);
    finder->table->model_line = model->record.line;
    /* A header that names a last column shows that it is empty, and no trailing separator. */
    for (const struct table_row *row = head->rows; row < model; row++)
        if (row->filled == model->cells && row->filled > finder->width) {
            finder->width = row->filled;
            finder->table->model_line = row->record.line;
        }
    return true;
}

/* The median row decides, so that one bad cell does not make labels of its column. */
static int64_t count_text_columns(const struct finder *finder)
{
    int64_t votes[LOOK_LEVEL_LIMIT + 1] = {0}, voters = 0;
    for (int i = 0; i < finder->head->count; i++) {
        const struct table_row *row = &finder->head->rows[i];
        if (row->filled == finder->width && row->lead < smaller(row->filled, COUNT_OF(votes)) &&
            row->blanks == 0 && (row->first != CELL_MISSING || row->lead > 0)) {
            votes[row->lead]++;
            voters++;
        }
    }
    int64_t lead = 0;
    for (int64_t seen = votes[0]; 2 * seen < voters; seen += votes[lead])
        lead++;
    return lead;
}

static bool is_title(const struct finder *finder, int index)
{
    const struct table_row *row = &finder->head->rows[index];
    bool merged_header =
        row->blanks > 0 && row->cells >= finder->width && row->filled > row->blanks + 1;
    return index + 1 < finder->head->count && row->first == CELL_TEXT &&
           row->filled != finder->width && !merged_header;
}

/* The label columns that a header's corner shows, as in ",,a,b" and "region,,a,b". */
static int64_t corner_width(const struct table_head *head, int row)
{
    struct record record = head->rows[row].record;
    if (table_head_next(head, &record).kind > CELL_TEXT)
        return 0;
    int64_t width = 1;
    while (width < head->rows[row].filled && table_head_next(head, &record).kind == CELL_EMPTY)
        width++;
    return width > 1 || head->rows[row].blanks > 0 ? width : 0;
}

static void widen_labels(const struct finder *finder, int64_t labels)
{
    if (finder->options->label_columns < 0 && labels < finder->width)
        finder->table->labels = larger(finder->table->labels, labels);
}

/* Numbers under an empty corner, with numbers for row labels too: ",0,1" above "0,..." */
static bool is_numeric_frame(const struct table_head *head, int row)
{
    struct census across = census_along(head, row, head->rows[row].blanks);
    struct census beside = census_down(head, row + 1, 0);
    bool quoted_corner = *head->rows[row].record.next == '"' && head->quotes_mean_text;
    /* With a symmetric interior, this may be a symmetric matrix that lacks its first entry. */
    bool coded =
        across.repeats == 0 && census_mirrors(head, row) && !census_interior(head, row).symmetric;
    return across.texts > 0 || quoted_corner || coded ||
           (census_all_integers(across) && census_all_integers(beside) &&
            ((across.first == 0 && census_counts_up(across)) ||
             (beside.cells > 1 && census_counts_up(beside)) ||
             (across.repeats == 0 && census_mirrors(head, row))));
}

static bool is_header(const struct finder *finder, int index)
{
    const struct table_head *head = finder->head;
    const struct table_row *row = &head->rows[index];
    int64_t labels = finder->table->labels;
    bool first = index == head->header;
    if (index + 1 == head->count || row->filled > finder->width || row->cells < finder->width)
        return false;
    struct census census = census_along(head, index, labels);
    /* A single word under a header may be a bad entry; in quotes, it is meant as text. */
    if (census.numbers == 0 && census.texts > 0)
        return first || row->blanks > 0 || finder->width - labels > 1 ||
               (head->quotes_mean_text && row->record.end[-1] == '"');
    if (census.numbers == 0 || finder->options->label_columns == 0)
        return false;
    if (row->blanks == 0)
        return first && labels <= 1 && row->first == CELL_TEXT && census_mirrors(head, index);
    if (labels == 0)
        return first && is_numeric_frame(head, index);
    return first || (row->blanks >= labels && !row->fractions);
}

/* Under several header rows, pandas gives the names of the row labels a row of their own. */
static bool is_names_row(const struct finder *finder, int index)
{
    const struct table_row *row = &finder->head->rows[index];
    return index >= finder->head->header + 2 && index + 1 < finder->head->count && row->lead > 0 &&
           row->lead == row->filled && row->filled < finder->width &&
           row->filled <=
               larger(finder->table->labels, corner_width(finder->head, finder->head->header)) +
                   (finder->table->labels == 0) &&
           row->cells >= finder->width;
}

static void detect_headers(const struct finder *finder)
{
    struct table_head *head = finder->head;
    for (; is_header(finder, head->body); head->body++)
        if (head->body == head->header)
            widen_labels(finder,
                         larger(corner_width(head, head->body), census_mirrors(head, head->body)));
    /* A level of numbers that has a name looks like a labelled row, until the row of names. */
    if (census_along(head, head->header, 1).repeats == 0)
        return;
    for (int i = head->body;
         i < smaller(head->count, head->header + LOOK_LEVEL_LIMIT) && !head->rows[i].fractions; i++)
        if (is_names_row(finder, i)) {
            head->body = i;
            widen_labels(finder, corner_width(head, head->header));
            return;
        }
}

static bool take_stated_headers(const struct finder *finder, struct error *error)
{
    struct table_head *head = finder->head;
    int64_t count = finder->options->header_rows;
    if (count >= head->count - head->header)
        return error_set(error, STATUS_BAD_INPUT, "--header-rows %" PRId64 " leaves no numbers",
                         count);
    head->body += (int)count;
    if (count == 0)
        return true;
    if (head->header > 0 && head->rows[head->body - 1].fractions && count > 1)
        return error_set(error, STATUS_BAD_INPUT,
                         "--header-rows would take line %" PRId64
                         " for labels; title lines are not counted in it",
                         head->rows[head->body - 1].record.line);
    widen_labels(finder,
                 larger(corner_width(head, head->header), census_mirrors(head, head->header)));
    head->body -= is_names_row(finder, head->body - 1);
    return true;
}

/* R leaves out the cells above the labels. */
static bool take_short_header(const struct finder *finder, int index)
{
    struct table_head *head = finder->head;
    struct table *table = finder->table;
    int64_t filled = head->rows[index].filled, lacking = finder->width - filled;
    bool stated = finder->options->header_rows == 1;
    if (lacking < 1 || filled < 1 || index + 1 == head->count ||
        (finder->options->header_rows >= 0 && !stated))
        return false;
    struct census census = census_along(head, index, 0);
    bool mirrored = lacking == 1 && census.repeats == 0 && census_mirrors_from(head, index, 0);
    bool of_labels =
        stated || mirrored || census.numbers == 0 || (census.texts == 0 && census_ascends(census));
    if (!of_labels || (table->labels > 0 && lacking != table->labels))
        return false;
    if (table->labels == 0) {
        if (lacking > 1 || finder->options->label_columns == 0 ||
            !(stated || mirrored ||
              (filled > 1 && census_counts_up(census_down(head, index + 1, 0)))))
            return false;
        table->labels = 1;
        if (!stated && !mirrored)
            table->doubt = "its first row is one cell short, as a header or a title may be; give "
                           "--header-rows 1 --label-columns 1, or --label-columns 0";
    }
    head->header = index;
    head->body = index + 1;
    return head->short_header = true;
}

static bool find_headers(const struct finder *finder, struct error *error)
{
    struct table_head *head = finder->head;
    head->short_header = false;
    for (head->header = 0; is_title(finder, head->header);)
        head->header++;
    int top = head->body = head->header;
    bool headed = is_header(finder, top) || (top > 0 && head->rows[top].blanks > 0);
    if (take_short_header(finder, top) ||
        (top > 0 && !headed && take_short_header(finder, top - 1))) {
        head->headers = 1;
        return true;
    }
    if (finder->options->header_rows < 0)
        detect_headers(finder);
    else if (!take_stated_headers(finder, error))
        return false;
    head->headers = head->body - head->header;
    if (is_names_row(finder, head->body))
        widen_labels(finder, head->rows[head->body++].filled);
    /* Straight above labelled rows, a label and some numbers are a short row and no title. */
    if (head->headers == 0 && top > 0 && head->rows[top - 1].numbers > 0 &&
        head->rows[top - 1].lead == finder->table->labels)
        head->header = head->body = top - 1;
    return true;
}

/* Text in the middle of the rows, or a gap in the header, must not turn numbers into labels. */
static bool check_labels(const struct finder *finder, struct error *error)
{
    const struct table_head *head = finder->head;
    if (finder->options->label_columns >= 0)
        return true;
    bool shown = head->short_header ||
                 (head->headers > 0 &&
                  (corner_width(head, head->header) > 0 || census_mirrors(head, head->header)));
    for (int64_t j = shown; j < finder->table->labels; j++) {
        struct census census = census_down(head, head->body, j);
        if (census.numbers > census.integers || (head->headers == 0 && census.numbers > 0))
            return error_set(error, STATUS_BAD_INPUT,
                             "column %" PRId64 " holds numbers, yet seems to be among the labels; "
                             "say how many columns are labels with --label-columns N",
                             j + 1);
    }
    return true;
}

bool table_layout_find(struct table_head *head, struct table *table,
                       const struct input_options *options, struct error *error)
{
    struct finder finder = {head, table, options, 0};
    table->doubt = table->doubt_if_row_extra = table->doubt_if_column_extra =
        table->doubt_if_square = NULL;
    if (!find_width(&finder, error))
        return false;
    table->labels =
        options->label_columns >= 0 ? options->label_columns : count_text_columns(&finder);
    if (table->labels >= finder.width)
        return error_set(error, STATUS_BAD_INPUT,
                         "--label-columns %" PRId64 " leaves no numbers; is --delimiter needed?",
                         table->labels);
    if (!find_headers(&finder, error))
        return false;
    table->columns = finder.width - table->labels;
    if (larger(table->labels, head->headers) > LOOK_LEVEL_LIMIT ||
        table->columns > TABLE_COLUMN_LIMIT)
        return error_set(error, STATUS_BAD_INPUT,
                         "the table is past the limits of %d levels of labels and %d columns; "
                         "check that its cells are plain numbers, or save it as .npy",
                         LOOK_LEVEL_LIMIT, TABLE_COLUMN_LIMIT);
    table_note_doubts(head, table, options);
    int64_t corner = head->short_header   ? table->labels
                     : head->headers == 0 ? 0
                                          : larger(corner_width(head, head->header),
                                                   census_mirrors(head, head->header));
    return table_check_doubts(head, table, options, corner, error) && check_labels(&finder, error);
}
