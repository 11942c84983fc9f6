#include "coordinator/store/source_area.h"

/* A row-major area as the column-major area of the transpose, and back. */
static struct rectangle by_columns(struct matrix_layout layout, struct rectangle area)
{
    return layout.row_major ? (struct rectangle){area.column, area.row, area.columns, area.rows}
                            : area;
}

int64_t source_area_available(struct matrix_layout layout, struct rectangle area, int64_t written)
{
    area = by_columns(layout, area);
    int64_t entry = element_size(layout.type),
            height = layout.row_major ? layout.columns : layout.rows;
    if (area.rows == 0 || area.columns == 0)
        return 0;
    int64_t whole = written / entry / height - area.column;
    int64_t rest = larger(0, smaller(written / entry % height - area.row, area.rows));
    return larger(0, smaller(whole * area.rows + rest, area.rows * area.columns)) * entry;
}

bool source_area_read(const struct matrix_file *file, struct rectangle area, int64_t offset,
                      int64_t size, void *values, struct error *error)
{
    area = by_columns(file->layout, area);
    int64_t entry = element_size(file->layout.type);
    for (int64_t at = offset / entry, end = at + size / entry; at < end;) {
        int64_t row = at % area.rows, rows = smaller(area.rows - row, end - at);
        struct rectangle piece = {area.row + row, area.column + at / area.rows, rows,
                                  rows == area.rows ? (end - at) / rows : 1};
        if (!matrix_file_read(file, by_columns(file->layout, piece), values, rows, error))
            return false;
        values = (char *)values + piece.rows * piece.columns * entry;
        at += piece.rows * piece.columns;
    }
    return true;
}
