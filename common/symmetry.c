#include "common/symmetry.h"

#include "common/machine.h"
#include "common/memory.h"
#include "common/threads.h"

#include <stdatomic.h>
#include <stdlib.h>

enum {
    GLANCE = 32, /* the corner that is tried first: nearly every other matrix shows itself there */
    TILE = 768,
    MOST_THREADS = 4,
    PADDING = 8, /* keeps a column's entries in different cache sets */
    STRIP = 8
};

static bool mirrors(const double *tile, const double *image, struct shape shape, int64_t stride)
{
    bool differs = false;
    for (int64_t first = 0; first < shape.columns && !differs; first += STRIP) {
        int64_t end = smaller(first + STRIP, shape.columns);
        for (int64_t j = 0; j < shape.rows; j++)
            for (int64_t i = first; i < end; i++)
                differs |= tile[i * stride + j] != image[j * stride + i];
    }
    return !differs;
}

/* Of the leading square of order n. Threads take its bands of tiles in turn, the longest first. */
struct comparison {
    const struct matrix_file *file;
    int64_t n;
    _Atomic int64_t bands_taken;
    _Atomic bool differs, failed;
    struct error error; /* of the first thread to fail */
};

static void *compare_bands(void *context)
{
    struct comparison *comparison = context;
    const struct matrix_file *file = comparison->file;
    int64_t n = comparison->n, order = smaller(n, TILE), stride = order + PADDING;
    double *tile = memory_allocate(2 * order * stride, sizeof *tile);
    double *image = tile + order * stride;
    for (int64_t i; !comparison->differs && (i = order * comparison->bands_taken++) < n;)
        for (int64_t j = i; j < n && !comparison->differs; j += order) {
            struct rectangle area = {i, j, smaller(order, n - i), smaller(order, n - j)};
            struct rectangle opposite = {j, i, area.columns, area.rows};
            struct error error;
            bool read = matrix_file_read(file, area, tile, stride, &error) &&
                        (i == j || matrix_file_read(file, opposite, image, stride, &error));
            if (!read && !atomic_exchange(&comparison->failed, true))
                comparison->error = error;
            if (!read || !mirrors(tile, i == j ? tile : image,
                                  matrix_area_shape(file->layout, area), stride))
                comparison->differs = true;
        }
    free(tile);
    return NULL;
}

static bool compare_tiles(const struct matrix_file *file, int64_t n, bool *symmetric,
                          struct error *error)
{
    struct comparison comparison = {.file = file, .n = n};
    int64_t threads = n > TILE ? smaller(machine_cores(), MOST_THREADS) : 1;
    threads_run((int)threads, compare_bands, &comparison);
    *symmetric = !comparison.differs;
    if (comparison.failed)
        *error = comparison.error;
    return !comparison.failed;
}

bool matrix_file_is_symmetric(const struct matrix_file *file, bool *symmetric, struct error *error)
{
    int64_t n = file->layout.rows;
    *symmetric = n == file->layout.columns;
    return !*symmetric || (compare_tiles(file, smaller(n, GLANCE), symmetric, error) &&
                           (!*symmetric || compare_tiles(file, n, symmetric, error)));
}

bool matrix_file_is_diagonal(const struct matrix_file *file, bool *diagonal, struct error *error)
{
    struct matrix_file lines = *file;
    lines.layout.row_major = true;
    int64_t n = file->layout.rows;
    double *line = memory_allocate(n, sizeof *line);
    bool read = true;
    *diagonal = true;
    for (int64_t i = 0; i < n && *diagonal; i++) {
        *diagonal = read = matrix_file_read(&lines, (struct rectangle){i, 0, 1, n}, line, n, error);
        for (int64_t j = 0; j < n && *diagonal; j++)
            *diagonal = j == i || line[j] == 0;
    }
    free(line);
    return read;
}
