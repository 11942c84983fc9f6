#include "invctl/formats/look.h"
#include "invctl/formats/table.h"

#include <stdlib.h>

static void encode_cell(struct cell cell, struct bytes *encoded)
{
    struct bytes label = {0};
    bytes_append_text(&label, "");
    for (size_t i = 0; i < cell.length; i++) {
        bytes_append_byte(&label, cell.text[i]);
        i += cell.quoted && cell.text[i] == '"';
    }
    bool guarded = label.items[0] == '\'' && label_needs_guard(label.items, label.count);
    label_encode(encoded, label.items + guarded, label.count - guarded);
    free(label.items);
}

void table_labels_take(struct record *record, int64_t count, struct bytes *encoded)
{
    for (int64_t i = 0; i < count; i++) {
        struct cell cell;
        record_next_cell(record, &cell);
        encode_cell(cell, encoded);
    }
}

bool table_labels_check_size(const struct bytes *encoded, struct error *error)
{
    return encoded->count <= LOOK_AXIS_BYTE_LIMIT ||
           error_set(error, STATUS_BAD_INPUT,
                     "the labels are past the limit of %d MiB for rows or for columns; shorten "
                     "them or leave them out",
                     LOOK_AXIS_BYTE_LIMIT >> 20);
}

/* The row that names the levels of the row labels, or -1. The corner of a single header row does.
 * Among several, the first cell of each names that row's own level, as pandas has it. */
static int row_of_names(const struct table_head *head, const struct table *table)
{
    int last = head->body - 1;
    if (head->headers == 0 || head->short_header)
        return -1;
    if (head->headers == 1 || last == head->header + head->headers)
        return last;
    struct record record = head->rows[last].record;
    record_skip_cells(&record, 1);
    return table->labels > 1 && table_head_next(head, &record).kind != CELL_EMPTY ? last : -1;
}

bool table_labels_of_head(const struct table_head *head, const struct table *table, json_t *look,
                          struct bytes *row_names, struct error *error)
{
    int names_row = row_of_names(head, table);
    if (names_row >= 0) {
        struct record record = head->rows[names_row].record;
        table_labels_take(&record, table->labels, row_names);
    }
    bool levels_are_named =
        table->labels > 0 && !head->short_header && names_row != head->header + head->headers - 1;
    struct record records[LOOK_LEVEL_LIMIT];
    struct bytes names = {0}, labels = {0};
    for (int i = 0; i < head->headers; i++) {
        records[i] = head->rows[head->header + i].record;
        table_labels_take(&records[i], levels_are_named, &names);
        record_skip_cells(&records[i], head->short_header ? 0 : table->labels - levels_are_named);
    }
    bool fits = table_labels_check_size(row_names, error) && table_labels_check_size(&names, error);
    for (int64_t j = 0; j < table->columns && fits && head->headers > 0; j++) {
        for (int i = 0; i < head->headers; i++)
            table_labels_take(&records[i], 1, &labels);
        fits = table_labels_check_size(&labels, error);
    }
    if (fits)
        look_set_axis(look, LOOK_COLUMNS, (struct axis){head->headers, names.items, labels.items});
    free(names.items);
    free(labels.items);
    return fits;
}
