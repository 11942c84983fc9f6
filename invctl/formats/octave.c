#include "invctl/formats/octave.h"

#include "invctl/formats/look.h"

#include <inttypes.h>
#include <stdlib.h>

#define ADVICE "write one matrix with A = full(double(A)); save -ascii -double A.txt A"

/* What follows "# key: ", or NULL. */
static const char *value_of(struct record record, const char *key)
{
    size_t length = strlen(key);
    return record_is_comment(record) && strncmp(record.next + 1, key, length) == 0
               ? record.next + 1 + length
               : NULL;
}

static bool is_other_type(const char *type, const char *end)
{
    static const char *const words[] = {
        "diagonal matrix", "permutation matrix", "sparse ", "complex ", "range", "struct", "cell"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        const char *found = memmem(type, end - type, words[i], strlen(words[i]));
        const char *after = found != NULL ? found + strlen(words[i]) : NULL;
        if (after != NULL && (after == end || after[-1] == ' '))
            return true;
    }
    return false;
}

bool octave_take_comment(struct octave *octave, struct record record, struct error *error)
{
    const char *type = value_of(record, " type: "), *rows = value_of(record, " rows: ");
    const char *columns = value_of(record, " columns: ");
    if ((type != NULL && is_other_type(type, record.end)) ||
        (octave->typed && value_of(record, " ndims: ") != NULL))
        return error_set(error, STATUS_BAD_INPUT,
                         "line %" PRId64 ", '%s', shows that Octave did not save the matrix row by "
                         "row; " ADVICE,
                         record.line, excerpt_of(record.next, record.end - record.next).text);
    octave->typed |= type != NULL;
    if (type != NULL && memmem(type, record.end - type, "scalar", strlen("scalar")) != NULL)
        octave->rows = octave->columns = 1;
    octave->rows = rows != NULL ? strtoll(rows, NULL, 10) : octave->rows;
    octave->columns = columns != NULL ? strtoll(columns, NULL, 10) : octave->columns;
    return true;
}

bool octave_check_shape(const struct octave *octave, struct matrix_layout layout,
                        struct error *error)
{
    return !octave->typed || octave->rows == 0 || octave->columns == 0 ||
           (octave->rows == layout.rows && octave->columns == layout.columns) ||
           error_set(error, STATUS_BAD_INPUT,
                     "Octave's comments describe %" PRId64 " x %" PRId64
                     " entries, but there are %" PRId64 " x %" PRId64 "; " ADVICE,
                     octave->rows, octave->columns, layout.rows, layout.columns);
}
