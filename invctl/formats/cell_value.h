/* What a cell holds, in every spelling that is accepted. */
#pragma once

#include "invctl/formats/formats.h"
#include "invctl/formats/records.h"

enum cell_kind {
    CELL_EMPTY,
    CELL_MISSING, /* NaN, Inf, NA, a spreadsheet's error, or a number too large for a double */
    CELL_TEXT,
    CELL_GROUPED, /* like 1,234.5: a number once the decimal mark is stated */
    CELL_NUMBER
};

struct cell_value {
    enum cell_kind kind;
    double number;
    char mark;            /* '.' or ',', or 0 if it has none */
    bool doubtful;        /* like 1,234: the mark may as well separate thousands */
    bool integer;         /* written with neither mark nor exponent */
    bool adorned;         /* text like 5%, $5 or (1.5) */
    int digits;           /* significant ones */
    int irregular_digits; /* those outside runs of 0 or 9, and before any zeros at the end */
    int decimals;         /* of the same number without an exponent; may be negative */
};

/* If `decimal_mark` is 0, either mark is taken as decimal. If not, thousands may be separated by
 * the other, by spaces or by apostrophes. */
struct cell_value cell_value_of(struct cell cell, char decimal_mark);

/* What is wrong with a cell that is no number, to follow "row 1, column 2 is ". */
void cell_explain(struct cell cell, enum cell_kind kind, struct error *error);

/* Whether a spreadsheet would run the label, or would but for apostrophes before it. Such a label
 * is written after one more apostrophe, which reading removes. */
bool label_needs_guard(const char *label, size_t length);
