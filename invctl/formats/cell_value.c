#include "invctl/formats/cell_value.h"

#include "invctl/formats/look.h"
#include "invctl/formats/number_text.h"

#include <math.h>

enum {
    /* Any double can be written out exactly in fewer. */
    NUMBER_BYTE_LIMIT = 1500
};

#define MINUS_SIGN "\xe2\x88\x92"
#define NO_BREAK_SPACE "\xc2\xa0"
#define THIN_SPACE "\xe2\x80\x89"
#define APOSTROPHE "\xe2\x80\x99"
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

static bool skip_any(struct spelling *spelling, const char *const *tokens, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (skip(spelling, tokens[i]))
            return true;
    return false;
}

/* One separator serves throughout. In India, groups before the last have two digits. */
static bool copy_groups(struct spelling *spelling, char decimal_mark, struct cell_value *value)
{
    const char *other_mark = decimal_mark == '.' ? "," : ".";
    const char *const separators[] = {other_mark,   " ",        "'",       NO_BREAK_SPACE,
                                      NARROW_SPACE, THIN_SPACE, APOSTROPHE};
    if (spelling->next == spelling->end || *spelling->next == decimal_mark)
        return true;
    int digits = 3;
    for (size_t i = 0; i < COUNT_OF(separators) && !value->grouped; i++)
        while ((digits == 3 || (digits == 2 && *separators[i] == ',')) &&
               skip(spelling, separators[i])) {
            digits = copy_digits(spelling);
            value->grouped = true;
            value->mark = i == 0 ? decimal_mark : 0;
        }
    return digits == 3;
}

/* Fortran writes D for E, and leaves the letter out of an exponent of three digits. */
static bool copy_exponent(struct spelling *spelling, struct cell_value *value)
{
    bool letter = skip_one_of(spelling, "eEdD"), marked = !value->integer;
    *spelling->plain++ = 'e';
    bool sign = copy_sign(spelling);
    int digits = copy_digits(spelling);
    value->integer = value->doubtful = false;
    return letter ? digits > 0 : marked && sign && digits == 3;
}

static bool spell_number(struct cell cell, char decimal_mark, struct cell_value *value)
{
    char plain[NUMBER_BYTE_LIMIT + 2];
    struct spelling spelling = {cell.text, cell.text + cell.length, plain};
    *value = (struct cell_value){.kind = CELL_NUMBER, .integer = true};
    copy_sign(&spelling);
    const char *mantissa = spelling.plain;
    int whole = copy_digits(&spelling), fraction = 0;
    bool may_lead_groups = whole >= 1 && whole <= 3 && *mantissa != '0';
    if (decimal_mark != 0 && may_lead_groups && !copy_groups(&spelling, decimal_mark, value))
        return false;
    if (skip_one_of(&spelling, decimal_mark == 0 ? ".," : decimal_mark == '.' ? "." : ",")) {
        value->mark = spelling.next[-1];
        value->integer = false;
        *spelling.plain++ = '.';
        fraction = copy_digits(&spelling);
        if (value->mark == ',' && fraction == 0)
            return false;
    }
    value->doubtful = decimal_mark == 0 && may_lead_groups && fraction == 3;
    if (whole + fraction == 0 ||
        (spelling.next < spelling.end && !copy_exponent(&spelling, value)) ||
        spelling.next < spelling.end)
        return false;
    *spelling.plain = '\0';
    return number_parse(plain, spelling.plain, &value->number) == spelling.plain;
}

static bool is_among(struct spelling word, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strlen(words[i]) == (size_t)(word.end - word.next) &&
            strncasecmp(word.next, words[i], word.end - word.next) == 0)
            return true;
    return false;
}

/* Statistical offices have many signs for a figure that is absent. */
static bool is_placeholder(struct cell cell)
{
    static const char *const words[] = {"na", "n/a", "n.a.", "n.a", "<na>", "#n/a", "null", "none"};
    static const char *const signs[] = {MINUS_SIGN, "\xe2\x80\x93", "\xe2\x80\x94", "\xe2\x80\xa6",
                                        "\xc2\xb7"};
    struct spelling word = {cell.text, cell.text + cell.length, NULL}, rest = word;
    /* The last three are the ellipsis and the dashes of Windows-1252. */
    while (skip_one_of(&rest, ".:-?/_\x85\x96\x97") || skip_any(&rest, signs, COUNT_OF(signs)))
        continue;
    return rest.next == rest.end || is_among(word, words, COUNT_OF(words));
}

/* Fortran and spreadsheets fill a field with * or # if its number does not fit. */
static bool is_not_finite(struct cell cell)
{
    static const char *const words[] = {"",       "nan",  "inf",  "infinity", "div/0!",
                                        "value!", "ref!", "num!", "name?",    "null!"};
    struct spelling word = {cell.text, cell.text + cell.length, NULL};
    bool filler = false;
    while (skip_one_of(&word, "*#"))
        filler = true;
    skip_one_of(&word, "+-");
    /* A lone # begins a comment, or heads a column of row numbers. */
    return !(filler && cell.length < 3) && is_among(word, words, COUNT_OF(words));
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
    /* The last three are the euro, pound and yen of Windows-1252. */
    return skip_any(spelling, signs, COUNT_OF(signs)) ||
           skip_one_of(spelling, "%$()[]<>*+- \x80\xa3\xa5");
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
    bool fits = spell_number(cell, decimal_mark, &value);
    if (fits || spell_number(cell, '.', &value) || spell_number(cell, ',', &value)) {
        value.kind = !fits && decimal_mark != 0 ? CELL_MISMARKED
                     : isfinite(value.number)   ? CELL_NUMBER
                                                : CELL_NOT_FINITE;
        return value;
    }
    return (struct cell_value){.kind = is_placeholder(cell)  ? CELL_PLACEHOLDER
                                       : is_not_finite(cell) ? CELL_NOT_FINITE
                                       : is_adorned(cell)    ? CELL_ADORNED
                                                             : CELL_TEXT};
}

struct cell_value cell_value_in(struct cell cell, char separator, char decimal_mark)
{
    struct cell_value value = cell_value_of(cell, decimal_mark);
    if (value.grouped && separator == ',' && !cell.quoted && decimal_mark == 0)
        value.kind = CELL_MISMARKED;
    return value;
}

void cell_explain(struct cell cell, enum cell_kind kind, struct error *error)
{
    struct excerpt shown = excerpt_of(cell.text, cell.length);
    if (kind == CELL_EMPTY)
        error_format(error, STATUS_BAD_INPUT, "empty; fill it in");
    else if (kind == CELL_MISMARKED)
        error_format(error, STATUS_BAD_INPUT,
                     "'%s', which is read only with the right decimal mark; give --decimal point "
                     "or --decimal comma",
                     shown.text);
    else
        error_format(error, STATUS_BAD_INPUT, "'%s'; every entry must be a %s number", shown.text,
                     kind == CELL_NOT_FINITE ? "finite" : "plain");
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
