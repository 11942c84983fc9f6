/* Reading a table. Its head (the first rows) decides the dialect and the layout, and the body must
 * then agree with them cell for cell:
 *
 *     table_head.c    the separator, and a summary of each row of the head
 *     table_remark.c  a header that looks like a comment
 *     table_layout.c  which rows are titles or headers, and which columns are labels
 *     table_doubts.c  numbers that may be labels, and labels that may be numbers
 *     table_labels.c  the labels themselves
 *     table_read.c    the body, on all threads */
#pragma once

#include "invctl/formats/cell_value.h"
#include "invctl/formats/format.h"

enum {
    TABLE_HEAD_ROWS = 64,
    TABLE_COLUMN_LIMIT = 2000000
};

struct table {
    char separator, decimal_mark;
    int64_t margin;     /* empty cells before every row */
    int64_t labels;     /* cells of labels that follow */
    int64_t columns;    /* cells of numbers that follow those */
    int64_t model_line; /* the row that set the width */
    /* What to say if the matrix proves not to be square. Any of these may be NULL. */
    const char *doubt, *doubt_if_row_extra, *doubt_if_column_extra;
    const char *doubt_if_square; /* for the few signs that outweigh a square shape */
};

/* Counts start after the margin. */
struct table_row {
    const char *start; /* before the margin */
    struct record record;
    int64_t cells;
    int64_t blanks;       /* empty cells before the first that is not */
    int64_t filled;       /* cells up to the last that is not empty */
    int64_t lead;         /* cells up to the last that is text */
    int64_t numbers;      /* after those */
    bool fractions;       /* some number after the first cell is not written as an integer */
    enum cell_kind first; /* of the first cell that is not empty */
};

struct table_head {
    struct bytes text;
    size_t start;  /* past a byte order mark and a sep= line */
    int64_t lines; /* before `start` */
    bool whole;    /* the text is all of the file */
    bool has_remarks;
    bool quotes_mean_text; /* as in R's "1",0.5 */
    char decimal_mark;
    struct table_row rows[TABLE_HEAD_ROWS];
    int count;
    /* The layout: rows [header, header + headers), perhaps a row of names, then `body`. */
    int header, headers, body;
    bool short_header; /* it has no cells above the labels */
};

/* Reads the head and sets the table's separator. */
bool table_head_read(struct table_head *head, struct table *table, struct reading *reading,
                     struct error *error);

/* Finds the head's rows and the table's margin. */
void table_head_survey(struct table_head *head, struct table *table);

/* The next cell's value, with quoted numbers as text where quotes mean that. */
struct cell_value table_head_next(const struct table_head *head, struct record *record);

/* A line that begins with '#' or '%', unless that is a label or the likes of #DIV/0!. */
bool table_is_comment(const struct table *table, struct record record);

/* The last comment above the head's first row. Its `next` is NULL if there is none. */
struct record table_head_remark_above(const struct table_head *head, char separator);

/* Puts the record before the head's first row. */
void table_head_prepend(struct table_head *head, struct record record);

/* Makes rows of the comments that are headers, like #id,a,b. */
void table_adopt_remarks(struct table_head *head, const struct table *table);

/* Says on stderr if a comment that was skipped has a word for each column. */
void table_note_remark(const struct table_head *head, const struct table *table);

bool table_layout_find(struct table_head *head, struct table *table,
                       const struct input_options *options, struct error *error);
void table_note_doubts(const struct table_head *head, struct table *table,
                       const struct input_options *options);

/* Refuses labels that look like entries, and a first row that may be R's short header. `corner`
 * is how many columns the header shows to be labels. */
bool table_check_doubts(const struct table_head *head, const struct table *table,
                        const struct input_options *options, int64_t corner, struct error *error);

/* Appends the record's next `count` cells as encoded labels. */
void table_labels_take(struct record *record, int64_t count, struct bytes *encoded);

bool table_labels_check_size(const struct bytes *encoded, struct error *error);

/* Puts the columns' labels in `look`, and the names of the rows' levels in `row_names`. */
bool table_labels_of_head(const struct table_head *head, const struct table *table, json_t *look,
                          struct bytes *row_names, struct error *error);
