/* The inside of a look (see formats.h). A look that came back from a job may lack anything.
 *
 * An axis keeps its labels in one string, which costs little more than their bytes. Each label is
 * ended by a newline, with '%' and all bytes outside printable ASCII written as %XX, so any bytes
 * survive JSON. A row or column with several levels has that many labels, one after another. */
#pragma once

#include "formats/bytes.h"
#include "formats/formats.h"

/* Flags. */
#define LOOK_VECTOR "vector"
#define LOOK_INTEGERS "integers"
#define LOOK_DECIMAL_COMMA "decimal_comma"
#define LOOK_BYTE_ORDER_MARK "byte_order_mark"
#define LOOK_SHORT_HEADER "short_header"       /* R's, with no cell above the labels */
#define LOOK_QUOTED "quoted"                   /* every label */
#define LOOK_MAY_BE_DECIMALS "may_be_decimals" /* two columns of integers, like 1,5 */
/* Of a table: the name of its format, and its separator as a number. */
#define LOOK_FORMAT "format"
#define LOOK_SEPARATOR "separator"
/* Axes. */
#define LOOK_ROWS "rows"
#define LOOK_COLUMNS "columns"

enum {
    LOOK_LEVEL_LIMIT = 32,
    LOOK_AXIS_BYTE_LIMIT = 8 << 20
};

struct axis {
    int levels;                 /* 0 if there are no labels */
    const char *names, *labels; /* encoded; a name for each level, or none at all */
};

bool look_flag(const json_t *look, const char *flag);
void look_set_flag(json_t *look, const char *flag, bool value);

/* The strings are the look's, and never NULL. */
struct axis look_axis(const json_t *look, const char *key);
void look_set_axis(json_t *look, const char *key, struct axis axis);
bool look_has_labels(const json_t *look);

/* Appends one label. */
void label_encode(struct bytes *encoded, const char *label, size_t length);

/* Puts the label at `encoded` in `label` and returns the next one. Past the last, all are empty. */
const char *label_decode(const char *encoded, struct bytes *label);

/* The label that comes `count` after this one. */
const char *label_skip(const char *encoded, int64_t count);

/* Up to a few dozen bytes of a user's text, safe to show on a terminal. */
struct excerpt {
    char text[72];
};
struct excerpt excerpt_of(const char *text, size_t length);
