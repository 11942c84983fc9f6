#include "invctl/formats/rounding.h"

#include <math.h>

enum {
    /* Shorter numbers are taken as exact, however many they are. */
    LEAST_ROUNDED_DIGITS = 4,
    /* One number of six irregular digits, four of five, or sixteen of four. */
    ENOUGH_EVIDENCE = 16,
    SAMPLE_SIZE = 32,
    /* So many long numbers in a piece, all of them exact, end the search for a rounded one. */
    SEARCH_SIZE = 256,
    FLOAT32_DIGITS = 9,
    FLOAT64_DIGITS = 16
};

static void peak_merge(struct peak *peak, struct peak more)
{
    if (more.count > 0 && (peak->count == 0 || more.value > peak->value))
        *peak = more;
    else if (more.value == peak->value)
        peak->count += more.count;
}

/* A binary fraction such as 0.015625 ends by itself. */
static int64_t evidence_of(struct cell_value value)
{
    double scaled = ldexp(value.number, value.decimals);
    if (value.irregular_digits < LEAST_ROUNDED_DIGITS ||
        (value.decimals > 0 && scaled == trunc(scaled)))
        return 0;
    return 1 << 2 * smaller(value.irregular_digits - LEAST_ROUNDED_DIGITS, 2);
}

/* Digits from the first that is not 0 to the last. */
static int64_t digit_span(const char *text, const char *end)
{
    int64_t span = 0, seen = 0;
    for (; text < end && (*text | ' ') != 'e'; text++) {
        seen += *text >= (seen > 0 ? '0' : '1');
        span = *text > '0' ? seen : span;
    }
    return span;
}

bool precision_wants(const struct precision *precision, const char *text, size_t length)
{
    bool known = precision->sampled >= SAMPLE_SIZE && length <= precision->longest;
    if (length <= LEAST_ROUNDED_DIGITS || (known && precision->evidence >= ENOUGH_EVIDENCE) ||
        memchr(text, '.', length) == NULL)
        return false;
    return !known || (precision->sampled < SEARCH_SIZE &&
                      digit_span(text, text + length) >= LEAST_ROUNDED_DIGITS);
}

void precision_add(struct precision *precision, struct cell cell, struct cell_value value)
{
    if (value.integer)
        return;
    precision->evidence += evidence_of(value);
    precision->sampled++;
    precision->longest = larger(precision->longest, cell.length);
    if (value.digits > 0) {
        peak_merge(&precision->digits, (struct peak){value.digits, 1});
        peak_merge(&precision->decimals, (struct peak){value.decimals, 1});
    }
}

void precision_merge(struct precision *total, const struct precision *more)
{
    peak_merge(&total->digits, more->digits);
    peak_merge(&total->decimals, more->decimals);
    total->evidence += more->evidence;
}

/* A writer keeps either so many digits or so many decimals. The bound covers both, unless far more
 * numbers end at the last digit than at the last decimal. Nine digits or fewer may also have been a
 * float32: rounded to that, then to any text that identifies it. */
struct rounding precision_rounding(const struct precision *precision, bool computed)
{
    struct peak digits = precision->digits, decimals = precision->decimals;
    bool rounded = computed
                       ? digits.value >= LEAST_ROUNDED_DIGITS && digits.value <= FLOAT64_DIGITS
                       : precision->evidence >= ENOUGH_EVIDENCE && digits.value < FLOAT64_DIGITS;
    if (!rounded)
        return (struct rounding){0, 0};
    double relative = 5 * pow(10, -digits.value);
    return (struct rounding){
        digits.value <= FLOAT32_DIGITS ? fmax(relative, 0x1p-24) + 0x1p-24 : relative,
        digits.count > 2 * decimals.count ? 0 : 0.5 * pow(10, -decimals.value)};
}
