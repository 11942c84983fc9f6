/* A piece does not know which row or line it starts at until it is committed, so its findings count
 * from its own start. */
#include "invctl/formats/look.h"
#include "invctl/formats/pipeline.h"
#include "invctl/formats/rounding.h"
#include "invctl/formats/table.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    /* All threads' pieces together, which matters only if rows are very long. */
    PIECES_BYTE_LIMIT = 64 << 20,
    PIECE_BYTES_PER_COLUMN = 64
};

enum {
    POINT,
    COMMA
};

/* The first number with a given decimal mark. */
struct sighting {
    int64_t line; /* 0 if there is none */
    struct excerpt example;
    bool certain; /* it, or a later one, cannot be a separator of thousands */
};

struct findings {
    int64_t rows, lines;
    struct sighting marks[2];
    bool zero_padded; /* a second cell like that of 1,05 */
    struct precision precision;
    int64_t bad_column; /* from 1, in the row after `rows` and on line `lines`; or 0 */
    struct error problem;
    struct record bad_record; /* in the piece's input */
};

struct body {
    struct reading *reading;
    struct table table;
    struct findings total;
    struct bytes row_names, row_labels;
};

static void note_number(struct findings *findings, struct cell cell, struct cell_value value,
                        int64_t line)
{
    precision_add(&findings->precision, cell, value);
    if (value.mark == 0)
        return;
    struct sighting *sighting = &findings->marks[value.mark == ',' ? COMMA : POINT];
    if (sighting->line == 0)
        *sighting = (struct sighting){line, excerpt_of(cell.text, cell.length), false};
    sighting->certain |= !value.doubtful;
}

static bool read_cell(const struct table *table, struct record *record, double *number,
                      struct findings *findings)
{
    struct cell cell;
    bool present = record_next_cell(record, &cell);
    struct cell_value value = cell_value_of(cell, table->decimal_mark);
    *number = value.number;
    if (value.kind == CELL_NUMBER)
        note_number(findings, cell, value, record->line);
    else if (present)
        cell_explain(cell, value.kind, &findings->problem);
    else
        error_format(&findings->problem, STATUS_BAD_INPUT,
                     "missing: line %" PRId64 " has %" PRId64
                     " columns; complete the row, or put # before it if it is a remark",
                     table->model_line, table->columns);
    return value.kind == CELL_NUMBER;
}

static bool read_plain_cell(struct record *record, double *number, const struct findings *findings)
{
    struct record before = *record;
    if (!record_next_number(record, number))
        return false;
    const char *end = record->next ? record->next : record->end;
    if (!precision_wants(&findings->precision, before.next,
                         end - before.next - (record->next != NULL)) &&
        (findings->marks[POINT].certain || !memchr(before.next, '.', end - before.next)))
        return true;
    *record = before;
    return false;
}

static bool cells_are_empty(struct record *record, int64_t count, struct findings *findings)
{
    struct cell cell;
    for (int64_t i = 0; i < count && record_next_cell(record, &cell); i++)
        if (cell.length > 0) {
            error_format(&findings->problem, STATUS_BAD_INPUT,
                         "'%s', outside the columns of the first rows; remove it, or put quotes "
                         "round a label that holds the separator",
                         excerpt_of(cell.text, cell.length).text);
            return false;
        }
    return true;
}

/* The column at fault, from 1; or 0. */
static int64_t read_row(const struct body *body, struct record record, struct piece *piece)
{
    const struct table *table = &body->table;
    struct findings *findings = piece->notes;
    bool plain = table->decimal_mark != ',';
    if (!cells_are_empty(&record, table->margin, findings))
        return 1;
    table_labels_take(&record, table->labels, &piece->extra);
    double *row = (double *)bytes_room(&piece->output, table->columns * sizeof(double));
    for (int64_t j = 0; j < table->columns; j++) {
        const char *text = record.next;
        if (!(plain && read_plain_cell(&record, &row[j], findings)) &&
            !read_cell(table, &record, &row[j], findings))
            return j + 1;
        findings->zero_padded |= j == 1 && text[0] == '0' && text[1] >= '0' && text[1] <= '9';
    }
    piece->output.count += table->columns * sizeof(double);
    return cells_are_empty(&record, INT64_MAX, findings) ? 0 : table->columns + 1;
}

/* An empty corner, and a line of text such as a footnote, are more than one bad cell. */
static bool explain_row(const struct body *body, struct record record, bool first,
                        struct error *problem)
{
    const struct table *table = &body->table;
    struct cell lead, cell;
    record_skip_cells(&record, table->margin);
    record_next_cell(&record, &lead);
    bool alone = true;
    while (alone && record_next_cell(&record, &cell))
        alone = cell.length == 0;
    if (first && !look_has_labels(body->reading->input->look) && lead.length == 0 &&
        table->labels == 0 && !alone)
        error_format(problem, STATUS_BAD_INPUT,
                     "empty, like a corner; if the first row and column are labels, give "
                     "--header-rows 1 --label-columns 1, or else fill it in");
    else if (!first && alone && table->labels + table->columns > 1 &&
             cell_value_of(lead, table->decimal_mark).kind == CELL_TEXT)
        error_format(problem, STATUS_BAD_INPUT,
                     "no number: the line has only '%s'; put # before it if it is a remark, or "
                     "else complete the row",
                     excerpt_of(lead.text, lead.length).text);
    else
        return false;
    return true;
}

static bool take_rows(void *context, struct piece *piece, struct error *error)
{
    struct body *body = context;
    return records_take(&body->reading->source, body->table.separator, &piece->input, &piece->last,
                        error);
}

static bool read_rows(void *context, struct piece *piece, struct error *error)
{
    (void)error;
    const struct body *body = context;
    struct findings *findings = piece->notes;
    struct records records = records_of(&piece->input, body->table.separator);
    for (struct record record; records_next(&records, &record);) {
        if (table_is_comment(&body->table, record))
            continue;
        findings->bad_column = read_row(body, record, piece);
        if (findings->bad_column > 0) {
            findings->lines = record.line;
            findings->bad_record = record;
            return true;
        }
        findings->rows++;
    }
    findings->lines = records.lines;
    return true;
}

static bool refuse_cell(const struct body *body, const struct findings *findings,
                        struct error *error)
{
    int64_t row = body->total.rows + findings->rows + 1;
    struct error problem = findings->problem;
    bool explained = explain_row(body, findings->bad_record, row == 1, &problem);
    return error_set(
        error, STATUS_BAD_INPUT, "line %" PRId64 ": row %" PRId64 ", column %" PRId64 " is %s%s",
        body->total.lines + findings->lines, row, findings->bad_column, problem.message,
        !explained && (row == 1 || findings->bad_column == 1)
            ? " (if the layout is misread, give --header-rows N, --label-columns N or "
              "--delimiter C)"
            : "");
}

static bool add_findings(struct findings *total, const struct findings *more, struct error *error)
{
    for (int i = POINT; i <= COMMA; i++) {
        if (total->marks[i].line == 0 && more->marks[i].line > 0) {
            total->marks[i] = more->marks[i];
            total->marks[i].line += total->lines;
        }
        total->marks[i].certain |= more->marks[i].certain;
    }
    total->rows += more->rows;
    total->lines += more->lines;
    total->zero_padded |= more->zero_padded;
    precision_merge(&total->precision, &more->precision);
    const struct sighting *point = &total->marks[POINT], *comma = &total->marks[COMMA];
    if (point->line > 0 && comma->line > 0)
        return error_set(error, STATUS_BAD_INPUT,
                         "line %" PRId64 " has '%s' and line %" PRId64 " has '%s'; say which mark "
                         "is the decimal one with --decimal point or --decimal comma",
                         point->line, point->example.text, comma->line, comma->example.text);
    return true;
}

static bool commit_rows(void *context, struct piece *piece, struct error *error)
{
    struct body *body = context;
    const struct findings *findings = piece->notes;
    int64_t columns = body->table.columns, first = body->total.rows * columns;
    if (findings->bad_column > 0)
        return refuse_cell(body, findings, error);
    bytes_append(&body->row_labels, piece->extra.items, piece->extra.count);
    return table_labels_check_size(&body->row_labels, error) &&
           add_findings(&body->total, findings, error) &&
           reading_store(body->reading, first, piece->output.items, findings->rows * columns,
                         error);
}

/* Semicolons go with decimal commas, so between them even 1.234 is in doubt. */
static bool check_decimal_mark(const struct body *body, struct error *error)
{
    const struct sighting *marks = body->total.marks;
    const struct sighting *mark = &marks[marks[COMMA].line > 0 ? COMMA : POINT];
    if (mark->line > 0 && !mark->certain && (mark == &marks[COMMA] || body->table.separator == ';'))
        return error_set(error, STATUS_BAD_INPUT,
                         "line %" PRId64 ": '%s' may have a decimal mark or a separator of "
                         "thousands; name the decimal mark with --decimal point or --decimal comma",
                         mark->line, mark->example.text);
    const struct input_options *options = body->reading->options;
    bool may_be_decimals = body->table.separator == ',' && body->table.columns == 2 &&
                           mark->line == 0 && options->delimiter == 0 &&
                           options->decimal_mark == 0 &&
                           !look_has_labels(body->reading->input->look);
    look_set_flag(body->reading->input->look, LOOK_MAY_BE_DECIMALS, may_be_decimals);
    return !(may_be_decimals && body->total.zero_padded) ||
           error_set(error, STATUS_BAD_INPUT,
                     "it may be one column with decimal commas, or two of integers; give --decimal "
                     "comma or --delimiter ,");
}

static bool conclude(struct body *body, struct error *error)
{
    const struct table *table = &body->table;
    struct matrix_input *input = body->reading->input;
    int64_t rows = body->total.rows, columns = table->columns;
    const char *doubt = rows == columns       ? table->doubt_if_square
                        : table->doubt        ? table->doubt
                        : rows == columns + 1 ? table->doubt_if_row_extra
                        : columns == rows + 1 ? table->doubt_if_column_extra
                                              : NULL;
    if (doubt != NULL)
        return error_set(error, STATUS_BAD_INPUT, "the table is %" PRId64 " x %" PRId64 ", and %s",
                         rows, columns, doubt);
    input->rounding =
        precision_rounding(&body->total.precision, body->reading->options->measure_rounding);
    look_set_axis(input->look, LOOK_ROWS,
                  (struct axis){(int)table->labels, body->row_names.items, body->row_labels.items});
    look_set_flag(input->look, LOOK_DECIMAL_COMMA, body->total.marks[COMMA].line > 0);
    json_object_set_new(input->look, LOOK_FORMAT, json_string(body->reading->format->name));
    json_object_set_new(input->look, LOOK_SEPARATOR, json_integer(table->separator));
    return check_decimal_mark(body, error) &&
           reading_set_layout(body->reading, (struct matrix_layout){rows, columns, true}, error);
}

static bool find_layout(struct table_head *head, struct body *body, struct error *error)
{
    table_head_survey(head, &body->table);
    if (body->reading->options->header_rows != 0)
        table_adopt_remarks(head, &body->table);
    return table_layout_find(head, &body->table, body->reading->options, error);
}

/* Leaves the source at the first row of numbers. */
static bool read_head(struct body *body, struct error *error)
{
    struct reading *reading = body->reading;
    struct table_head head = {0};
    bool done =
        table_head_read(&head, &body->table, reading, error) && find_layout(&head, body, error);
    /* With the layout known, some of what passed for comments may prove to be rows. */
    if (done && head.has_remarks && body->table.labels > 0)
        done = find_layout(&head, body, error);
    done = done &&
           table_labels_of_head(&head, &body->table, reading->input->look, &body->row_names, error);
    if (done) {
        if (reading->options->header_rows < 0)
            table_note_remark(&head, &body->table);
        const struct table_row *first = &head.rows[head.body];
        body->total.lines = first->record.line - 1;
        source_unread(&reading->source, &head.text,
                      head.text.items + head.text.count - first->start);
    }
    free(head.text.items);
    return done;
}

bool table_read(struct reading *reading, struct error *error)
{
    struct body body = {.reading = reading};
    bool done = read_head(&body, error) && reading_spool(reading, error);
    if (done) {
        int64_t affordable = PIECES_BYTE_LIMIT / (body.table.columns * PIECE_BYTES_PER_COLUMN);
        struct pipeline pipeline = {.context = &body,
                                    .threads = (int)smaller(reading->options->threads, affordable),
                                    .notes_size = sizeof(struct findings),
                                    .take = take_rows,
                                    .work = read_rows,
                                    .commit = commit_rows};
        done = pipeline_run(&pipeline, error) && conclude(&body, error);
    }
    free(body.row_names.items);
    free(body.row_labels.items);
    return done;
}
