/* Genomics tools begin a header with '#', as in #id,a,b. NumPy's "# a,b" is a comment. */
#include "invctl/formats/census.h"
#include "invctl/formats/look.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

/* Between blanks any sentence has cells, so there only the row labels can show a header. */
static bool begins_with_header(const struct table_head *head, char separator)
{
    const struct table_row *row = &head->rows[0];
    struct census census = census_along(head, 0, 1);
    if (row->filled < 2 || row->filled != head->rows[1].filled)
        return false;
    if (census.texts < census.cells)
        return isalpha((unsigned char)row->start[1]) && census_mirrors(head, 0);
    return census_mirrors(head, 0) || (separator != SEPARATOR_BLANKS && row->start[1] != ' ');
}

void table_adopt_remarks(struct table_head *head, const struct table *table)
{
    if (head->count == 0 || head->rows[0].numbers == 0 || head->rows[0].blanks > 0 ||
        table->margin > 0)
        return;
    for (int level = 0; level < LOOK_LEVEL_LIMIT; level++) {
        struct record remark = table_head_remark_above(head, table->separator);
        if (remark.next == NULL)
            return;
        struct table_head trial = *head;
        table_head_prepend(&trial, remark);
        if (!begins_with_header(&trial, table->separator))
            return;
        *head = trial;
    }
}

void table_note_remark(const struct table_head *head, const struct table *table)
{
    struct record remark = table_head_remark_above(head, table->separator);
    if (remark.next == NULL || head->headers > 0)
        return;
    struct table_head trial = *head;
    table_head_prepend(&trial, remark);
    bool lone_mark = table->separator == SEPARATOR_BLANKS && is_blank(remark.next[1]);
    int64_t words = trial.rows[0].filled - lone_mark;
    if (words > 1 && (words == table->columns || words == table->labels + table->columns))
        fprintf(stderr,
                "note: line %" PRId64 " is skipped as a comment; if it holds the columns' labels, "
                "remove its first character\n",
                remark.line);
}
