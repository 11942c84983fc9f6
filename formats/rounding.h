/* How finely a file's numbers are written, and whether they were rounded to be so. */
#pragma once

#include "formats/formats.h"
#include "formats/records.h"

/* The highest of some figure, and how many numbers reach it. */
struct peak {
    int value;
    int64_t count;
};

/* Of numbers that have a decimal mark. Zeroed, it has seen none. */
struct precision {
    struct peak digits, decimals;
    int64_t evidence; /* of rounding */
    int64_t sampled, irregular;
    size_t longest;
    size_t settled; /* numbers no longer than this have nothing more to tell */
};

/* Until a piece of a file has shown rounding, every long number is looked at. After that, only a
 * sample is, and any number longer than those: to miss a finer one merely widens the bound. */
static inline bool precision_wants(const struct precision *precision, struct cell cell,
                                   double number)
{
    return cell.length > precision->settled && number != 0;
}

void precision_add(struct precision *precision, struct cell cell, double number);
void precision_merge(struct precision *total, const struct precision *more);

/* `computed` is that of the input's options. */
struct rounding precision_rounding(const struct precision *precision, bool computed);
