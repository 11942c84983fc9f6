#include "formats/entries.h"

#include "common/file.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

bool entries_read(const struct matrix_file *file, int64_t first, int64_t count, double *values,
                  struct error *error)
{
    int64_t entry = sizeof(double);
    return file_read_at(file->descriptor, values, count * entry, file->offset + first * entry,
                        error);
}

bool entries_write(const struct matrix_file *file, int64_t first, int64_t count,
                   const double *values, struct error *error)
{
    int64_t entry = sizeof(double);
    return file_write_at(file->descriptor, values, count * entry, file->offset + first * entry,
                         error);
}

bool entries_check(struct matrix_layout layout, int64_t first, int64_t count, const double *values,
                   bool float32, struct error *error)
{
    double limit = float32 ? 0x1.fffffefffffffp127 : DBL_MAX;
    int64_t i = 0;
    while (i < count && fabs(values[i]) <= limit)
        i++;
    if (i == count)
        return true;
    int64_t place = first + i;
    int64_t row = layout.row_major ? place / layout.columns : place % layout.rows;
    int64_t column = layout.row_major ? place % layout.columns : place / layout.rows;
    return error_set(error, STATUS_BAD_INPUT, "row %" PRId64 ", column %" PRId64 " is %s", row + 1,
                     column + 1,
                     isnan(values[i])   ? "NaN; every entry must be a finite number"
                     : isinf(values[i]) ? "Inf; every entry must be a finite number"
                                        : "too large for float32; write float64");
}
