#include "invctl/formats/table_rows.h"

#include <ctype.h>
#include <inttypes.h>

struct reader {
    const struct dialect *dialect;
    const struct input_options *options;
    struct findings *findings;
};

/* The likes of "#2 diesel,3,", "% change,1,2" and "#N/A,1,2" are rows, sound or not. */
static bool comment_may_be_row(const struct dialect *dialect, struct record record)
{
    struct cell first, cell;
    record_next_cell(&record, &first);
    enum cell_kind kind = cell_value_of(first, 0).kind;
    struct cell unmarked = {first.text + 1, first.length - 1, false};
    int64_t cells = 1, filled = 1, texts = 0, entries = 0;
    for (; record_next_cell(&record, &cell); cells++, filled = cell.length > 0 ? cells : filled)
        if (cells >= dialect->labels && cell.length > 0)
            ++*(cell_value_of(cell, 0).kind == CELL_TEXT ? &texts : &entries);
    int64_t width = dialect->labels + dialect->columns + dialect->text_at_end;
    bool fits = cells >= width && filled <= width, prose = dialect->separator == SEPARATOR_BLANKS;
    if (kind == CELL_PLACEHOLDER || kind == CELL_NOT_FINITE)
        return first.text[1] != '#' || (entries > 0 && texts == 0);
    if (dialect->labels == 0)
        return fits && !prose && entries > 0 && texts == 0 && !is_blank(unmarked.text[0]) &&
               cell_value_of(unmarked, 0).kind != CELL_NUMBER;
    if (isdigit((unsigned char)unmarked.text[0]))
        return fits || (entries > 0 && texts == 0);
    return fits && entries > 0 && (texts == 0 || !prose);
}

/* Like the line under the header of a table in Markdown. */
static bool is_rule(struct record record)
{
    size_t length = record.end - record.next;
    return strspn(record.next, "-=+|: ") >= length &&
           (memmem(record.next, length, "---", 3) || memmem(record.next, length, "===", 3)) &&
           (record.separator == '|' || record.separator == SEPARATOR_BLANKS);
}

bool table_passes_over(const struct dialect *dialect, const struct input_options *options,
                       struct record record)
{
    if (record_is_comment(record))
        return !comment_may_be_row(dialect, record);
    return record_is_empty(record) ? !options->missing_zero || dialect->labels > 0
                                   : is_rule(record);
}

void passed_lines_add(struct passed_lines *passed, int64_t line, const char *text, size_t length)
{
    if (passed->count == 0)
        passed->first = excerpt_of(text, length);
    if (passed->count < LINES_LISTED)
        passed->lines[passed->count] = line;
    passed->count++;
}

static void note_number(struct findings *findings, struct cell cell, struct cell_value value,
                        int64_t line)
{
    if (value.mark == 0)
        return;
    if (!value.integer && precision_wants(&findings->precision, cell, value.number))
        precision_add(&findings->precision, cell, value.number);
    struct sighting *sighting = &findings->marks[value.mark == ',' ? MARK_COMMA : MARK_POINT];
    if (sighting->line == 0)
        *sighting = (struct sighting){line, excerpt_of(cell.text, cell.length), false};
    sighting->certain |= !value.doubtful;
}

static bool read_cell(const struct reader *reader, struct record *record, double *number)
{
    const struct dialect *dialect = reader->dialect;
    struct error *problem = &reader->findings->problem;
    struct cell cell;
    if (!record_next_cell(record, &cell))
        return error_set(problem, STATUS_BAD_INPUT,
                         "missing: line %" PRId64 " has %" PRId64
                         " columns; complete the row, or put # before it if it is a remark",
                         dialect->model_line, dialect->columns);
    struct cell_value value = cell_value_in(cell, dialect->separator, dialect->decimal_mark);
    bool absent = value.kind == CELL_EMPTY || value.kind == CELL_PLACEHOLDER;
    *number = value.number;
    if (value.kind == CELL_NUMBER || (absent && reader->options->missing_zero)) {
        note_number(reader->findings, cell, value, record->line);
        reader->findings->zeros += absent;
        return true;
    }
    cell_explain(cell, value.kind, problem);
    return absent &&
           error_set(problem, STATUS_BAD_INPUT, "%s, or give --missing zero", problem->message);
}

/* The fast way, for a number in C's notation that says nothing new about the decimal mark. */
static bool read_plain_cell(struct record *record, double *number, struct findings *findings)
{
    const char *start = record->next;
    struct cell cell;
    if (!record_next_number(record, &cell, number))
        return false;
    if ((findings->marks[MARK_POINT].certain &&
         !precision_wants(&findings->precision, cell, *number)) ||
        !memchr(cell.text, '.', cell.length))
        return true;
    if (findings->marks[MARK_POINT].certain) {
        precision_add(&findings->precision, cell, *number);
        return true;
    }
    record->next = start;
    return false;
}

static bool cells_are_empty(struct record *record, int64_t count, struct error *problem)
{
    struct cell cell;
    for (int64_t i = 0; i < count && record_next_cell(record, &cell); i++)
        if (cell.length > 0)
            return error_set(problem, STATUS_BAD_INPUT,
                             "'%s', outside the columns of the first rows; remove it, or put "
                             "quotes round a label that holds the separator",
                             excerpt_of(cell.text, cell.length).text);
    return true;
}

static bool read_last_text(const struct reader *reader, struct record *record, struct bytes *labels)
{
    struct record before = *record;
    struct cell cell;
    record_next_cell(record, &cell);
    table_labels_take(&before, reader->dialect->labels == 0, labels);
    return cell.quoted || cell_value_of(cell, 0).kind != CELL_NUMBER ||
           error_set(&reader->findings->problem, STATUS_BAD_INPUT,
                     "'%s', in a column that the first rows fill with text; correct one of them",
                     excerpt_of(cell.text, cell.length).text);
}

/* The column at fault, from 1; or 0. */
static int64_t read_row(const struct reader *reader, struct record record, struct piece *piece)
{
    const struct dialect *dialect = reader->dialect;
    struct findings *findings = reader->findings;
    int64_t columns = dialect->columns;
    bool plain = dialect->decimal_mark != ',';
    if (!cells_are_empty(&record, dialect->margin, &findings->problem))
        return 1;
    table_labels_take(&record, dialect->labels, &piece->extra);
    double *row = (double *)bytes_room(&piece->output, columns * sizeof(double));
    for (int64_t j = 0; j < columns; j++) {
        const char *text = record.next;
        if (!(plain && read_plain_cell(&record, &row[j], findings)) &&
            !read_cell(reader, &record, &row[j]))
            return j + 1;
        findings->zero_padded |= j == 1 && text[0] == '0' && text[1] >= '0' && text[1] <= '9';
    }
    piece->output.count += columns * sizeof(double);
    bool ends = (!dialect->text_at_end || read_last_text(reader, &record, &piece->extra)) &&
                cells_are_empty(&record, INT64_MAX, &findings->problem);
    return ends ? 0 : columns + 1;
}

/* An empty corner, and a line of text such as a footnote, are more than one bad cell. */
static void explain_row(const struct reader *reader, struct record record, bool first)
{
    const struct dialect *dialect = reader->dialect;
    struct cell lead;
    record_skip_cells(&record, dialect->margin);
    record_next_cell(&record, &lead);
    bool alone = record_is_empty(record);
    if (first && dialect->headers + dialect->labels == 0 && lead.length == 0 && !alone &&
        !reader->options->missing_zero)
        error_format(&reader->findings->problem, STATUS_BAD_INPUT,
                     "empty, like a corner; fill it in, or give --missing zero");
    else if (!first && alone && dialect->labels + dialect->columns > 1 && lead.text[0] != '#' &&
             cell_value_of(lead, 0).kind == CELL_TEXT)
        error_format(&reader->findings->problem, STATUS_BAD_INPUT,
                     "no number: the line has only '%s'; put # before it if it is a remark, or "
                     "else complete the row",
                     excerpt_of(lead.text, lead.length).text);
}

void table_rows_read(const struct dialect *dialect, const struct input_options *options,
                     struct piece *piece)
{
    struct findings *findings = piece->notes;
    struct reader reader = {dialect, options, findings};
    struct records records = records_of(&piece->input, dialect->separator);
    for (struct record record; records_next(&records, &record);) {
        if (table_passes_over(dialect, options, record)) {
            passed_lines_add(&findings->passed, record.line, record.next, record.end - record.next);
        } else if ((findings->bad_column = read_row(&reader, record, piece)) == 0) {
            findings->rows++;
        } else {
            explain_row(&reader, record, piece->index == 0 && findings->rows == 0);
            findings->lines = record.line;
            return;
        }
    }
    findings->lines = records.lines;
}
