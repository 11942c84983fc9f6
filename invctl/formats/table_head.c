#include "invctl/formats/look.h"
#include "invctl/formats/table.h"

#include <ctype.h>

enum {
    FIRST_HEAD_BYTES = RECORDS_PIECE_BYTES / 2,
    /* Past this size the head settles for few rows. */
    AMPLE_HEAD_BYTES = 1 << 20,
    FEW_ROWS = 8,
    HEAD_BYTE_LIMIT = 2 * RECORD_BYTE_LIMIT
};

static struct records head_records(const struct table_head *head, char separator)
{
    struct records records = records_of(&head->text, separator);
    records.next += head->start;
    records.lines = head->lines;
    return records;
}

/* The last record of a head may have been cut short. */
static bool next_whole(const struct table_head *head, struct records *records,
                       struct record *record)
{
    return records_next(records, record) && (head->whole || record->end < records->end);
}

static bool has_enough_rows(const struct table_head *head)
{
    int wanted = head->text.count < AMPLE_HEAD_BYTES ? TABLE_HEAD_ROWS : FEW_ROWS;
    struct records records = head_records(head, ',');
    struct record record;
    while (wanted > 0 && next_whole(head, &records, &record))
        wanted -= !record_is_remark(record);
    return wanted == 0;
}

/* How many numbers stand at the ends of the rows, if they are cut at `separator`. */
static int64_t score_separator(const struct table_head *head, char separator)
{
    const char *text = head->text.items;
    if (!memchr(text, separator, head->text.count) &&
        !(separator == SEPARATOR_BLANKS && memchr(text, '\t', head->text.count)))
        return 0;
    struct records records = head_records(head, separator);
    struct record record;
    int64_t score = 0;
    for (int rows = 0; rows < TABLE_HEAD_ROWS && next_whole(head, &records, &record);) {
        if (record_is_remark(record))
            continue;
        int64_t cells = 0, run = 0;
        for (struct cell cell; record_next_cell(&record, &cell); cells++) {
            struct cell_value value = cell_value_of(cell, head->decimal_mark);
            /* Between blanks, the likes of 5% are as often part of a label. */
            bool label =
                value.kind == CELL_TEXT && (!value.adorned || separator == SEPARATOR_BLANKS);
            run = label ? 0 : run + (value.kind != CELL_EMPTY);
        }
        score += cells > 1 ? run : 0;
        rows++;
    }
    return score;
}

/* Blanks compete only with the comma: between tabs, "Sector 1" is one label. */
static char choose_separator(const struct table_head *head, char usual)
{
    bool commas_are_decimal =
        head->decimal_mark == ',' && !memchr(head->text.items, '"', head->text.count);
    char best = usual == ',' && commas_are_decimal ? ';' : usual;
    int64_t best_score = 0;
    for (const char *candidate = "\t;|, "; *candidate != '\0'; candidate++) {
        if ((*candidate == ',' && commas_are_decimal) ||
            (*candidate == SEPARATOR_BLANKS && best_score > 0 && best != ','))
            continue;
        int64_t score = score_separator(head, *candidate);
        if (score > best_score) {
            best = *candidate;
            best_score = score;
        }
    }
    return best;
}

/* Excel's own way to state the separator: a first line like sep=; */
static char take_stated_separator(struct table_head *head)
{
    const char *text = head->text.items + head->start;
    size_t length = strcspn(text, "\r\n");
    if (length != strlen("sep=;") || strncasecmp(text, "sep=", length - 1) != 0)
        return 0;
    head->start += length;
    return text[length - 1];
}

bool table_head_read(struct table_head *head, struct table *table, struct reading *reading,
                     struct error *error)
{
    size_t size = FIRST_HEAD_BYTES;
    do {
        if (!source_read(&reading->source, &head->text, size - head->text.count, error))
            return false;
        head->whole = head->text.count < size;
        size *= 2;
    } while (!head->whole && size <= HEAD_BYTE_LIMIT && !has_enough_rows(head));
    if (memchr(head->text.items, '\0', head->text.count))
        return error_set(error, STATUS_BAD_INPUT,
                         "it has NUL bytes, so it is not a table in UTF-8 or the like; for raw "
                         "binary, give --input-format raw and --shape RxC");
    head->start = byte_order_mark_length(head->text.items);
    look_set_flag(reading->input->look, LOOK_BYTE_ORDER_MARK, head->start > 0);
    table->decimal_mark = head->decimal_mark = reading->options->decimal_mark;
    table->separator = take_stated_separator(head);
    if (reading->options->delimiter != 0)
        table->separator = reading->options->delimiter;
    if (table->separator == 0)
        table->separator = choose_separator(head, reading->format->separator);
    if (isalnum((unsigned char)table->separator) || strchr("\"\r\n.+-", table->separator))
        return error_set(error, STATUS_BAD_INPUT,
                         "'%s' cannot separate numbers; name the separator with --delimiter",
                         excerpt_of(&table->separator, 1).text);
    return true;
}

bool table_is_comment(const struct table *table, struct record record)
{
    if (!record_is_remark(record))
        return false;
    struct cell cell;
    struct record whole = record;
    record_next_cell(&whole, &cell);
    if (cell_value_of(cell, 0).kind == CELL_MISSING)
        return false;
    record_skip_cells(&record, table->labels);
    int64_t numbers = 0;
    while (record_next_cell(&record, &cell) && numbers <= table->columns) {
        enum cell_kind kind = cell_value_of(cell, table->decimal_mark).kind;
        if (kind == CELL_TEXT)
            return true;
        numbers += kind != CELL_EMPTY;
    }
    return table->labels == 0 || numbers != table->columns;
}

struct cell_value table_head_next(const struct table_head *head, struct record *record)
{
    struct cell cell;
    record_next_cell(record, &cell);
    struct cell_value value = cell_value_of(cell, head->decimal_mark);
    /* Between commas, a number with a comma of its own has to be quoted. */
    if (cell.quoted && head->quotes_mean_text && value.kind != CELL_EMPTY &&
        !(record->separator == ',' && memchr(cell.text, ',', cell.length)))
        value.kind = CELL_TEXT;
    return value;
}

static void summarize(const struct table_head *head, struct table_row *row)
{
    *row = (struct table_row){.start = row->start, .record = row->record};
    for (struct record record = row->record; record.next != NULL;) {
        struct cell_value value = table_head_next(head, &record);
        row->cells++;
        if (value.kind == CELL_EMPTY)
            continue;
        if (row->filled == 0) {
            row->blanks = row->cells - 1;
            row->first = value.kind;
        }
        row->filled = row->cells;
        row->lead = value.kind == CELL_TEXT ? row->cells : row->lead;
        row->numbers = value.kind == CELL_TEXT ? 0 : row->numbers + (value.kind >= CELL_GROUPED);
        row->fractions |= row->cells > 1 && value.kind == CELL_NUMBER && !value.integer;
    }
}

static bool ends_in_bare_number(const struct table_head *head, struct record record)
{
    struct cell last = {0};
    for (struct cell cell; record_next_cell(&record, &cell);)
        last = cell.length > 0 ? cell : last;
    return last.length > 0 && !last.quoted &&
           cell_value_of(last, head->decimal_mark).kind == CELL_NUMBER;
}

void table_head_survey(struct table_head *head, struct table *table)
{
    struct records records = head_records(head, table->separator);
    struct record record;
    for (head->count = 0; head->count < TABLE_HEAD_ROWS && next_whole(head, &records, &record);) {
        if (table_is_comment(table, record)) {
            head->has_remarks = true;
            continue;
        }
        head->rows[head->count++] = (struct table_row){.start = record.next, .record = record};
        head->quotes_mean_text = head->quotes_mean_text || ends_in_bare_number(head, record);
    }
    table->margin = head->count > 1 ? INT64_MAX : 0;
    for (int i = 0; i < head->count; i++) {
        summarize(head, &head->rows[i]);
        table->margin = smaller(table->margin, head->rows[i].blanks);
    }
    for (int i = 0; i < head->count && table->margin > 0; i++) {
        record_skip_cells(&head->rows[i].record, table->margin);
        summarize(head, &head->rows[i]);
    }
}

struct record table_head_remark_above(const struct table_head *head, char separator)
{
    struct records records = head_records(head, separator);
    struct record above = {0};
    for (struct record record;
         head->count > 0 && records_next(&records, &record) && record.next < head->rows[0].start;)
        above = record;
    return above;
}

void table_head_prepend(struct table_head *head, struct record record)
{
    head->count = (int)smaller(head->count + 1, TABLE_HEAD_ROWS);
    memmove(&head->rows[1], &head->rows[0], (head->count - 1) * sizeof *head->rows);
    head->rows[0] = (struct table_row){.start = record.next, .record = record};
    summarize(head, &head->rows[0]);
}
