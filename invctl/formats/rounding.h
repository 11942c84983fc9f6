/* How finely a file's numbers are written, and whether they were rounded to be so. */
#pragma once

#include "invctl/formats/cell_value.h"

/* The highest of some figure, and how many numbers reach it. */
struct peak {
    int value;
    int64_t count;
};

/* Of numbers that are not written as integers. Zeroed, it has seen none. */
struct precision {
    struct peak digits, decimals;
    int64_t evidence; /* of rounding */
    int64_t sampled;
    size_t longest;
};

/* Whether a number that was parsed the fast way must be looked at as well. Until a piece of the
 * file has shown rounding, that is every number with enough digits to show it. After that, it is a
 * sample and any number longer than those in it: to miss a finer one only widens the bound. */
bool precision_wants(const struct precision *precision, const char *text, size_t length);

void precision_add(struct precision *precision, struct cell cell, struct cell_value value);
void precision_merge(struct precision *total, const struct precision *more);

/* `computed` is that of the input's options. */
struct rounding precision_rounding(const struct precision *precision, bool computed);
