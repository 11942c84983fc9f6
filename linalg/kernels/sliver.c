#include "linalg/kernels/sliver.h"

#include "common/memory.h"
#include "common/vectorize.h"
#include "linalg/kernels/crew.h"

#include <cblas.h>
#include <strings.h>

enum {
    SLIVER = 32,   /* rows that the small kernel holds in registers */
    BAND = 128,    /* rows of `a` that are packed together: at full depth, 384 KiB */
    DEPTH = 384,   /* of the inner dimension in one call */
    STRIP = 24,    /* columns in one call */
    WIDEST = 1024, /* columns of a transposed `b` that are turned together */
    AHEAD = 8,     /* columns of `a` that are asked for before they are packed */
    LINE = sizeof(cache_line) / sizeof(element),
};

_Static_assert(SLIVER *STRIP *DEPTH <= 1000000, "each call must qualify for the small kernel");

bool sliver_pays(void)
{
#ifdef __x86_64__
    static const char *const cores[] = {"SkylakeX", "Cooperlake", "SapphireRapids"};
    /* Of AMD's processors, Zen 5 is the first with this instruction. */
    if (ELEMENT_TYPE == ELEMENT_FLOAT64 && __builtin_cpu_is("amd") &&
        __builtin_cpu_supports("avx512vp2intersect"))
        for (size_t i = 0; i < COUNT_OF(cores); i++)
            if (strcasecmp(openblas_get_corename(), cores[i]) == 0)
                return true;
#endif
    return false;
}

static inline void prefetch_column(const element *column, int64_t rows)
{
    for (int64_t i = 0; i < rows; i += LINE)
        __builtin_prefetch(column + i, 0, 2);
}

/* Where the sliver of `band` that starts at row i is packed. */
static struct view sliver_of(element *packed, struct view band, int64_t i)
{
    return VIEW_OF(packed + i * band.columns, smaller(SLIVER, band.rows - i), band.columns, SLIVER);
}

/* Reads each column once, for all its whole slivers. */
VECTORIZED static void pack_columns(element *restrict packed, struct view band)
{
    for (int64_t k = 0; k < band.columns; k++) {
        const element *column = view_at(band, 0, k);
        prefetch_column(view_at(band, 0, smaller(k + AHEAD, band.columns - 1)), band.rows);
        for (int64_t i = 0; i < band.rows; i += SLIVER)
#pragma GCC unroll 4
            for (int j = 0; j < SLIVER; j += LINE)
                *(cache_line *)(packed + i * band.columns + k * SLIVER + j) =
                    *(const cache_line *)(column + i + j);
    }
}

static void pack(element *packed, struct view band)
{
    int64_t done = band.transposed ? 0 : band.rows / SLIVER * SLIVER;
    pack_columns(packed, view_rows(band, 0, done));
    for (int64_t i = done; i < band.rows; i += SLIVER) {
        struct view sliver = sliver_of(packed, band, i);
        view_copy(sliver, view_rows(band, i, sliver.rows));
    }
}

/* `b` is not transposed, and at most DEPTH high. */
static void multiply_shallow(struct view c, element sign, struct view a, struct view b)
{
    _Alignas(64) element packed[BAND * DEPTH];
    for (int64_t first = 0; first < c.rows; first += BAND) {
        struct view band = view_rows(a, first, smaller(BAND, c.rows - first));
        pack(packed, band);
        for (int64_t j = 0; j < c.columns; j += STRIP)
            for (int64_t i = 0; i < band.rows; i += SLIVER) {
                struct view sliver = sliver_of(packed, band, i);
                struct view tile =
                    view_part(c, first + i, j, sliver.rows, smaller(STRIP, c.columns - j));
                for (int64_t column = 0; column < tile.columns; column++)
                    prefetch_column(view_at(tile, 0, column), SLIVER);
                BLAS(gemm)
                (CblasColMajor, CblasNoTrans, CblasNoTrans, tile.rows, tile.columns, b.rows, sign,
                 sliver.values, SLIVER, view_at(b, 0, j), b.ld, 1, tile.values, c.ld);
            }
    }
}

/* Out of line, so that only the threads that turn an operand need the stack for it. */
__attribute__((noinline)) static void multiply_turning(struct view c, element sign, struct view a,
                                                       struct view b)
{
    _Alignas(64) element entries[(DEPTH + CACHE_LINE) * WIDEST];
    int64_t parts = divide_up(c.columns, WIDEST);
    for (int64_t part = 0; part < parts; part++) {
        struct range columns = crew_range(c.columns, parts, part);
        struct view turned = VIEW_OF(entries, b.rows, columns.count, DEPTH + CACHE_LINE);
        view_copy(turned, view_columns(b, columns.first, columns.count));
        multiply_shallow(view_columns(c, columns.first, columns.count), sign, a, turned);
    }
}

void sliver_multiply(struct view c, element sign, struct view a, struct view b)
{
    int64_t parts = divide_up(b.rows, DEPTH);
    for (int64_t part = 0; part < parts; part++) {
        struct range inner = crew_range(b.rows, parts, part);
        (b.transposed ? multiply_turning
                      : multiply_shallow)(c, sign, view_columns(a, inner.first, inner.count),
                                          view_rows(b, inner.first, inner.count));
    }
}
