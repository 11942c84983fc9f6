#include "invctl/formats/cell_value.h"

#include "invctl/formats/look.h"
#include "invctl/formats/number_text.h"

#include <math.h>

enum {
    /* Any double can be written out exactly in fewer. */
    NUMBER_BYTE_LIMIT = 1500,
    EXPONENT_LIMIT = 100000
};

#define MINUS_SIGN "\xe2\x88\x92"
#define NO_BREAK_SPACE "\xc2\xa0"
#define NARROW_SPACE "\xe2\x80\xaf"

/* Copies a number into C's notation. */
struct spelling {
    const char *next, *end;
    char *plain;
};

static bool skip(struct spelling *spelling, const char *token)
{
    size_t length = strlen(token);
    bool found = (size_t)(spelling->end - spelling->next) >= length &&
                 memcmp(spelling->next, token, length) == 0;
    spelling->next += found ? length : 0;
    return found;
}

static bool skip_one_of(struct spelling *spelling, const char *bytes)
{
    bool found = spelling->next < spelling->end && *spelling->next != '\0' &&
                 strchr(bytes, *spelling->next) != NULL;
    spelling->next += found;
    return found;
}

static int copy_digits(struct spelling *spelling)
{
    const char *start = spelling->next;
    while (spelling->next < spelling->end && *spelling->next >= '0' && *spelling->next <= '9')
        *spelling->plain++ = *spelling->next++;
    return (int)(spelling->next - start);
}

static bool copy_sign(struct spelling *spelling)
{
    bool minus = skip(spelling, "-") || skip(spelling, MINUS_SIGN);
    if (minus)
        *spelling->plain++ = '-';
    return minus || skip(spelling, "+");
}

static bool copy_groups(struct spelling *spelling, char decimal_mark)
{
    while (skip_one_of(spelling, decimal_mark == '.' ? ", '" : ". '") ||
           skip(spelling, NO_BREAK_SPACE) || skip(spelling, NARROW_SPACE))
        if (copy_digits(spelling) != 3)
            return false;
    return true;
}

/* Fortran writes D for E, and leaves the letter out of an exponent of three digits. */
static bool copy_exponent(struct spelling *spelling, struct cell_value *value)
{
    bool letter = skip_one_of(spelling, "eEdD");
    *spelling->plain++ = 'e';
    const char *start = spelling->plain;
    bool sign = copy_sign(spelling);
    int digits = copy_digits(spelling), exponent = 0;
    for (const char *digit = spelling->plain - digits; digit < spelling->plain; digit++)
        exponent = (int)smaller(exponent * 10 + (*digit - '0'), EXPONENT_LIMIT);
    value->decimals -= digits > 0 && *start == '-' ? -exponent : exponent;
    value->integer = value->doubtful = false;
    return letter ? digits > 0 : value->mark != 0 && sign && digits == 3;
}

static void count_digits(const char *digit, const char *end, struct cell_value *value)
{
    int run = 0, irregular = 0;
    for (char last = 0; digit < end; digit++) {
        if (*digit == '.' || (*digit == '0' && value->digits == 0))
            continue;
        run = *digit == last && (last == '0' || last == '9') ? run + 1 : 1;
        last = *digit;
        value->digits++;
        irregular += run < 3 ? 1 : run == 3 ? -2 : 0;
        value->irregular_digits = last != '0' ? irregular : value->irregular_digits;
    }
}

static bool spell_number(struct cell cell, char decimal_mark, struct cell_value *value)
{
    char plain[NUMBER_BYTE_LIMIT + 2];
    struct spelling spelling = {cell.text, cell.text + cell.length, plain};
    *value = (struct cell_value){.kind = CELL_NUMBER};
    copy_sign(&spelling);
    const char *mantissa = spelling.plain;
    int whole = copy_digits(&spelling), fraction = 0;
    bool may_lead_groups = whole >= 1 && whole <= 3 && *mantissa != '0';
    if (decimal_mark != 0 && may_lead_groups && !copy_groups(&spelling, decimal_mark))
        return false;
    if (skip_one_of(&spelling, decimal_mark == 0 ? ".," : decimal_mark == '.' ? "." : ",")) {
        value->mark = spelling.next[-1];
        *spelling.plain++ = '.';
        fraction = copy_digits(&spelling);
    }
    if (whole + fraction == 0 || (value->mark == ',' && fraction == 0))
        return false;
    count_digits(mantissa, spelling.plain, value);
    value->decimals = fraction;
    value->integer = value->mark == 0;
    value->doubtful = decimal_mark == 0 && may_lead_groups && fraction == 3;
    if ((spelling.next < spelling.end && !copy_exponent(&spelling, value)) ||
        spelling.next < spelling.end)
        return false;
    *spelling.plain = '\0';
    return number_parse(plain, spelling.plain, &value->number) == spelling.plain;
}

static bool means_missing(struct cell cell)
{
    static const char *const words[] = {
        "",     ".",    "?",       "--",      "nan",   "inf",   "infinity", "na",     "n/a", "<na>",
        "null", "none", "#div/0!", "#value!", "#ref!", "#num!", "#name?",   "#null!", "#n/a"};
    struct spelling word = {cell.text, cell.text + cell.length, NULL};
    skip_one_of(&word, "+-");
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strlen(words[i]) == (size_t)(word.end - word.next) &&
            strncasecmp(word.next, words[i], word.end - word.next) == 0)
            return true;
    return false;
}

static struct cell without_spaces(struct cell cell)
{
    struct spelling rest = {cell.text, cell.text + cell.length, NULL};
    while (skip_one_of(&rest, " \t") || skip(&rest, NO_BREAK_SPACE))
        continue;
    for (;;) {
        if (rest.end > rest.next && is_blank(rest.end[-1]))
            rest.end--;
        else if (rest.end - rest.next >= 2 && memcmp(rest.end - 2, NO_BREAK_SPACE, 2) == 0)
            rest.end -= 2;
        else
            return (struct cell){rest.next, rest.end - rest.next, cell.quoted};
    }
}

static bool skip_ornament(struct spelling *spelling)
{
    static const char *const signs[] = {"\xe2\x82\xac", "\xc2\xa3", "\xc2\xa5",     "\xe2\x82\xb9",
                                        "\xe2\x80\xb0", MINUS_SIGN, NO_BREAK_SPACE, NARROW_SPACE};
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (skip(spelling, signs[i]))
            return true;
    /* The last three are the euro, pound and yen of Windows-1252. */
    return skip_one_of(spelling, "%$()[]<>*+- \x80\xa3\xa5");
}

/* A number amid signs of currency, per cent, brackets and the like. */
static bool is_adorned(struct cell cell)
{
    struct spelling rest = {cell.text, cell.text + cell.length, NULL};
    while (skip_ornament(&rest))
        continue;
    struct cell core = {rest.next, 0, false};
    while (skip_one_of(&rest, "0123456789.,' "))
        continue;
    core.length = rest.next - core.text;
    core = without_spaces(core);
    while (skip_ornament(&rest))
        continue;
    struct cell_value value;
    return rest.next == rest.end &&
           (spell_number(core, '.', &value) || spell_number(core, ',', &value));
}

struct cell_value cell_value_of(struct cell cell, char decimal_mark)
{
    cell = without_spaces(cell);
    struct cell_value value;
    if (cell.length == 0 || cell.length > NUMBER_BYTE_LIMIT)
        return (struct cell_value){.kind = cell.length == 0 ? CELL_EMPTY : CELL_TEXT};
    if (spell_number(cell, decimal_mark, &value))
        return isfinite(value.number) ? value : (struct cell_value){.kind = CELL_MISSING};
    if (spell_number(cell, '.', &value) || spell_number(cell, ',', &value))
        return (struct cell_value){.kind = CELL_GROUPED};
    return (struct cell_value){.kind = means_missing(cell) ? CELL_MISSING : CELL_TEXT,
                               .adorned = is_adorned(cell)};
}

void cell_explain(struct cell cell, enum cell_kind kind, struct error *error)
{
    struct excerpt shown = excerpt_of(cell.text, cell.length);
    if (kind == CELL_EMPTY)
        error_format(error, STATUS_BAD_INPUT, "empty; fill it in, with 0 if that is meant");
    else if (kind == CELL_GROUPED)
        error_format(error, STATUS_BAD_INPUT,
                     "'%s', which is read only once the right decimal mark is stated; give "
                     "--decimal point or --decimal comma",
                     shown.text);
    else
        error_format(error, STATUS_BAD_INPUT, "'%s'; every entry must be a %s number", shown.text,
                     kind == CELL_MISSING ? "finite" : "plain");
}

bool label_needs_guard(const char *label, size_t length)
{
    struct spelling rest = {label, label + length, NULL};
    while (skip_one_of(&rest, "' \n"))
        continue;
    struct cell cell = {rest.next, rest.end - rest.next, false};
    struct cell_value value;
    return skip_one_of(&rest, "=+-@\t\r") &&
           (cell.length > NUMBER_BYTE_LIMIT || !spell_number(cell, 0, &value));
}
