#include "formats/table_rows.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>

/* The likes of "#2 diesel,3,", "% change,1,2" and "#N/A,1,2" are rows, sound or not. */
static bool comment_may_be_row(const struct dialect *dialect, struct record record)
{
    struct cell first, cell;
    record_next_cell(&record, &first);
    enum cell_kind kind = cell_value_of(first, 0).kind;
    int64_t cells = 1, filled = 1, texts = 0, entries = 0;
    bool prose = dialect->separator == SEPARATOR_BLANKS;
    bool spaced = record.next && *record.next == ' ';
    for (; record_next_cell(&record, &cell); cells++, filled = cell.length > 0 ? cells : filled)
        if (cells >= dialect->labels && cell.length > 0)
            ++*(cell_value_of(cell, 0).kind == CELL_TEXT ? &texts : &entries);
    int64_t width = dialect->labels + dialect->columns + dialect->text_at_end;
    bool fits = cells >= width && filled <= width, figures = entries > 0 && texts == 0;
    unsigned char second = first.text[1];
    /* Spreadsheets write their errors in capitals, in whatever language. */
    if (kind == CELL_PLACEHOLDER || kind == CELL_NOT_FINITE)
        return isupper(second) || (fits && figures);
    if (dialect->labels == 0)
        return fits && figures && !prose && (isupper(second) || second > SCHAR_MAX) &&
               !islower((unsigned char)first.text[first.length - 1]);
    /* "#2" and "# of" begin a label, and "# " a comment, unless it has all of a row's cells. */
    if (isdigit(second) || (!prose && strncasecmp(first.text, "# of ", strlen("# of ")) == 0))
        return fits || figures;
    if (*first.text == '#' && second == ' ')
        return fits && (figures || (entries > 0 && !prose)) &&
               !(spaced && memchr(first.text, ':', first.length));
    return prose ? fits && figures
                 : (fits && (entries > 0 || *first.text == '%')) || (figures && !spaced);
}

/* Like the line under a Markdown header. In the body, dashes in all columns are placeholders. */
static bool is_rule(const struct dialect *dialect, struct record record)
{
    size_t length = record.end - record.next;
    if ((record.separator != '|' && record.separator != SEPARATOR_BLANKS) ||
        strspn(record.next, "-=+|: ") < length ||
        !(memmem(record.next, length, "---", 3) || memmem(record.next, length, "===", 3) ||
          memmem(record.next, length, ":-", 2) || memmem(record.next, length, "-:", 2)))
        return false;
    struct cell last =
        record_cell(record, dialect->margin + dialect->labels + dialect->columns - 1);
    return dialect->body_line == 0 || cell_value_of(last, 0).kind != CELL_PLACEHOLDER;
}

bool table_passes_over(const struct dialect *dialect, struct record record)
{
    if (isdigit((unsigned char)*record.next))
        return false;
    if (record_is_comment(record))
        return !comment_may_be_row(dialect, record);
    return record_is_empty(record) ? !dialect->missing_zero || dialect->labels > 0
                                   : is_rule(dialect, record);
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
    precision_check_range(&findings->precision, cell, value.number);
    if (value.mark == 0)
        return;
    if (!value.integer && precision_wants(&findings->precision, cell, value.number))
        precision_add(&findings->precision, cell, value.number);
    struct sighting *sighting = &findings->marks[value.mark == ',' ? MARK_COMMA : MARK_POINT];
    if (sighting->line == 0)
        *sighting = (struct sighting){line, excerpt_of(cell.text, cell.length), false};
    sighting->certain |= !value.ambiguous;
}

static bool read_cell(const struct dialect *dialect, struct record *record, double *number,
                      struct findings *findings)
{
    struct error *problem = &findings->problem;
    struct cell cell;
    if (!record_next_cell(record, &cell))
        return error_set(problem, STATUS_BAD_INPUT,
                         "missing: line %" PRId64 " has %" PRId64
                         " columns; complete the row, or put '# ' before it if it is a comment",
                         dialect->model_line, dialect->columns);
    struct cell_value value = cell_value_in(cell, dialect->separator, dialect->decimal_mark);
    bool absent = value.kind == CELL_EMPTY || value.kind == CELL_PLACEHOLDER;
    *number = value.number;
    if (value.kind == CELL_NUMBER || (absent && dialect->missing_zero)) {
        note_number(findings, cell, value, record->line);
        findings->zeros += absent;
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
    precision_check_range(&findings->precision, cell, *number);
    bool known = findings->marks[MARK_POINT].certain;
    if ((known && !precision_wants(&findings->precision, cell, *number)) ||
        !memchr(cell.text, '.', cell.length))
        return true;
    if (known)
        precision_add(&findings->precision, cell, *number);
    else
        record->next = start;
    return known;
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

/* The column at fault, from 1; or 0. */
static int64_t read_row(const struct dialect *dialect, struct record record, struct piece *piece)
{
    struct findings *findings = piece->notes;
    int64_t columns = dialect->columns;
    bool plain = dialect->decimal_mark != ',';
    if (!cells_are_empty(&record, dialect->margin, &findings->problem))
        return 1;
    table_labels_take(&record, dialect->labels, &piece->extra);
    double *row = (double *)bytes_room(&piece->output, columns * sizeof(double));
    for (int64_t j = 0; j < columns; j++)
        if (!(plain && read_plain_cell(&record, &row[j], findings)) &&
            !read_cell(dialect, &record, &row[j], findings))
            return j + 1;
    piece->output.count += columns * sizeof(double);
    /* A number where the text belongs is left over, and so refused. */
    if (dialect->text_at_end && cell_value_of(record_cell(record, 0), 0).kind != CELL_NUMBER) {
        table_labels_take(&record, dialect->labels == 0, &piece->extra);
        record_skip_cells(&record, dialect->labels > 0);
    }
    return cells_are_empty(&record, INT64_MAX, &findings->problem) ? 0 : columns + 1;
}

/* An empty corner, and a line of text such as a footnote, are more than one bad cell. */
static void explain_row(const struct dialect *dialect, struct record record, bool first,
                        struct error *problem)
{
    struct cell lead = record_cell(record, dialect->margin);
    record_skip_cells(&record, dialect->margin + 1);
    bool alone = record_is_empty(record);
    if (first && dialect->headers + dialect->labels == 0 && lead.length == 0 && !alone &&
        !dialect->missing_zero)
        error_format(problem, STATUS_BAD_INPUT,
                     "empty, like a corner; give --header-rows 1 if labels lie beside it, and "
                     "--missing zero only if it is an entry");
    else if (!first && alone && dialect->labels + dialect->columns > 1 &&
             !strchr("#%", *lead.text) && cell_value_of(lead, 0).kind == CELL_TEXT)
        error_format(problem, STATUS_BAD_INPUT,
                     "no number: the line has only '%s'; put # before it if it is a comment, or "
                     "else complete the row",
                     excerpt_of(lead.text, lead.length).text);
}

/* Between labelled rows, "# firms,," may as well be one of them that has no entries. */
static bool is_bare_row(const struct dialect *dialect, struct record record, struct records rest)
{
    struct record next;
    if (dialect->labels == 0 || !record_is_comment(record) || !records_next(&rest, &next) ||
        record_is_comment(next) || record_is_empty(next))
        return false;
    record_skip_cells(&record, dialect->margin + dialect->labels);
    return record.next != NULL && record.separator != SEPARATOR_BLANKS && record_is_empty(record);
}

/* In a bare column, a blank line is how spreadsheets write an empty cell. */
static void take_blank_lines(const struct dialect *dialect, int64_t end, struct findings *findings)
{
    while (dialect->labels + dialect->columns == 1 && ++findings->lines < end)
        if (dialect->missing_zero)
            findings->blanks++;
        else
            passed_lines_add(&findings->passed, findings->lines, "", 0);
}

void table_rows_read(const struct dialect *dialect, struct piece *piece)
{
    struct findings *findings = piece->notes;
    struct records records = records_of(&piece->input, dialect->separator);
    for (struct record record; records_next(&records, &record); findings->lines = records.lines) {
        take_blank_lines(dialect, record.line, findings);
        if (table_passes_over(dialect, record) && !is_bare_row(dialect, record, records)) {
            passed_lines_add(&findings->passed, record.line, record.next, record.end - record.next);
            continue;
        }
        for (; findings->blanks > 0; findings->blanks--, findings->zeros++, findings->rows++)
            bytes_append(&piece->output, &(double){0}, sizeof(double));
        if ((findings->bad_column = read_row(dialect, record, piece)) > 0) {
            explain_row(dialect, record, piece->index + findings->rows == 0, &findings->problem);
            findings->lines = record.line;
            return;
        }
        findings->rows++;
    }
    take_blank_lines(dialect, records.lines + 1, findings);
    findings->lines = records.lines;
}
