#include "common/matrix_file.h"

#include "common/file.h"

#include <assert.h>
#include <stddef.h>

enum {
    ENTRY = sizeof(double)
};

/* Where an area lies in its file: `count` runs of `size` bytes, `gap` bytes apart. */
struct runs {
    int64_t offset, count, size, gap;
};

struct shape matrix_area_shape(struct matrix_layout layout, struct rectangle area)
{
    return layout.row_major ? (struct shape){area.rows, area.columns, area.columns}
                            : (struct shape){area.columns, area.rows, area.rows};
}

static struct runs locate(const struct matrix_file *file, struct rectangle area, int64_t stride)
{
    struct matrix_layout layout = file->layout;
    assert(area.row >= 0 && area.row + area.rows <= layout.rows);
    assert(area.column >= 0 && area.column + area.columns <= layout.columns);
    struct shape shape = matrix_area_shape(layout, area);
    int64_t line = layout.row_major ? layout.columns : layout.rows;
    int64_t first =
        layout.row_major ? area.row * line + area.column : area.column * line + area.row;
    int64_t offset = file->offset + first * ENTRY;
    if (shape.length == line && stride == line)
        return (struct runs){offset, 1, shape_bytes(shape), 0};
    return (struct runs){offset, shape.lines, shape.length * ENTRY, line * ENTRY};
}

bool matrix_file_read(const struct matrix_file *file, struct rectangle area, double *values,
                      int64_t stride, struct error *error)
{
    struct runs runs = locate(file, area, stride);
    for (int64_t i = 0; i < runs.count; i++)
        if (!file_read_at(file->descriptor, values + i * stride, runs.size,
                          runs.offset + i * runs.gap, error))
            return false;
    return true;
}

bool matrix_file_write(const struct matrix_file *file, struct rectangle area, const double *values,
                       int64_t stride, struct error *error)
{
    struct runs runs = locate(file, area, stride);
    for (int64_t i = 0; i < runs.count; i++)
        if (!file_write_at(file->descriptor, values + i * stride, runs.size,
                           runs.offset + i * runs.gap, error))
            return false;
    return true;
}

bool result_writer_put(struct result_writer *writer, const double *values, int64_t count,
                       struct error *error)
{
    struct shape shape = writer->shape;
    struct matrix_layout layout = writer->file.layout;
    int64_t prefix = shape.stride - shape.length;
    if (layout.row_major || prefix < 1 || shape.length < 0 || writer->first_row < 0 ||
        shape.length > layout.rows - writer->first_row)
        return error_set(error, STATUS_FAILED, "a result block does not fit the result");
    while (count > 0) {
        int64_t place = writer->position % shape.stride;
        if (place == 0) {
            if (!(values[0] >= 0 && values[0] < (double)layout.columns))
                return error_set(error, STATUS_FAILED, "a result block names no valid column");
            writer->column = (int64_t)values[0];
        }
        int64_t taken = smaller(count, (place < prefix ? prefix : shape.stride) - place);
        struct rectangle area = {writer->first_row + place - prefix, writer->column, taken, 1};
        if (place >= prefix && !matrix_file_write(&writer->file, area, values, taken, error))
            return false;
        if (place >= prefix && writer->wrote != NULL)
            writer->wrote(writer->context, area, values);
        values += taken;
        count -= taken;
        writer->position += taken;
    }
    return true;
}
