#include "formats/rounding.h"

#include <math.h>

enum {
    /* Shorter numbers are taken as exact, however many they are. */
    LEAST_ROUNDED_DIGITS = 4,
    /* One number of six irregular digits, four of five, or sixteen of four. */
    ENOUGH_EVIDENCE = 16,
    RUN_DIGITS = 3,
    SHORT_LENGTH = sizeof "-0.123" - 1,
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

struct digits {
    int significant;
    int irregular; /* outside runs of 0 or 9, and before any zeros at the end */
};

static struct digits count_digits(struct cell cell)
{
    struct digits digits = {0};
    int run = 0, irregular = 0;
    char last = 0;
    for (const char *byte = cell.text; byte < cell.text + cell.length; byte++) {
        if (*byte < '0' || *byte > '9' || (*byte == '0' && last == 0)) {
            if (last != 0 && strchr("eEdD+-", *byte) != NULL)
                break;
            continue;
        }
        run = *byte == last && (last == '0' || last == '9') ? run + 1 : 1;
        last = *byte;
        digits.significant++;
        irregular += run < RUN_DIGITS ? 1 : run == RUN_DIGITS ? 1 - RUN_DIGITS : 0;
        digits.irregular = last != '0' ? irregular : digits.irregular;
    }
    return digits;
}

static size_t settled_length(const struct precision *precision)
{
    if (precision->digits.value > FLOAT64_DIGITS)
        return SIZE_MAX;
    if (precision->sampled < SAMPLE_SIZE)
        return 0;
    return precision->evidence >= ENOUGH_EVIDENCE || precision->irregular >= SEARCH_SIZE
               ? precision->longest
               : (size_t)smaller((int64_t)precision->longest, SHORT_LENGTH);
}

void precision_add(struct precision *precision, struct cell cell, double number)
{
    struct digits digits = count_digits(cell);
    bool irregular = digits.irregular >= LEAST_ROUNDED_DIGITS;
    if (!irregular && precision->sampled >= SAMPLE_SIZE && cell.length <= precision->longest)
        return;
    int decimals = digits.significant - 1 - (int)floor(log10(fabs(number)));
    /* A binary fraction such as 0.015625 ends by itself. */
    double scaled = ldexp(number, decimals);
    if (irregular && (decimals <= 0 || scaled != trunc(scaled)))
        precision->evidence += 1 << 2 * smaller(digits.irregular - LEAST_ROUNDED_DIGITS, 2);
    peak_merge(&precision->digits, (struct peak){digits.significant, 1});
    peak_merge(&precision->decimals, (struct peak){decimals, 1});
    precision->sampled++;
    precision->irregular += irregular;
    precision->longest = larger((int64_t)precision->longest, (int64_t)cell.length);
    precision->settled = settled_length(precision);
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
