#include "linalg/kernels/triangle.h"

#include "common/vectorize.h"
#include "linalg/kernels/product.h"

enum {
    BLOCK = 32,    /* the order up to which a solve does not call dgemm */
    STRIP = 32,    /* columns that are substituted together, as the lanes of a few vectors */
    WIDEST = 1024, /* columns that stay in cache from one level of halving to the next */
};

/* A small triangle, in the order in which its rows are solved. */
struct packed_triangle {
    element entries[BLOCK][BLOCK];
    int64_t order;
    bool upper, unit;
};

VECTORIZED static void substitute(const struct packed_triangle *triangle, element rows[][STRIP])
{
    int64_t first = triangle->upper ? triangle->order - 1 : 0, step = triangle->upper ? -1 : 1;
    for (int64_t i = 0; i < triangle->order; i++) {
        element *row = rows[first + i * step], sums[STRIP];
#pragma GCC unroll 32
        for (int j = 0; j < STRIP; j++)
            sums[j] = row[j];
        for (int64_t k = 0; k < i; k++) {
            const element *solved = rows[first + k * step];
            element entry = triangle->entries[i][k];
#pragma GCC unroll 32
            for (int j = 0; j < STRIP; j++)
                sums[j] -= entry * solved[j];
        }
#pragma GCC unroll 32
        for (int j = 0; j < STRIP; j++)
            row[j] = sums[j];
        if (!triangle->unit) {
            element diagonal = triangle->entries[i][i];
#pragma omp simd
            for (int j = 0; j < STRIP; j++)
                row[j] /= diagonal;
        }
    }
}

static void solve_block(struct factor_panel triangle, struct view b)
{
    int64_t n = b.rows;
    struct packed_triangle packed;
    packed.order = n;
    packed.upper = triangle.upper;
    packed.unit = triangle.unit;
    for (int64_t k = 0; k < n; k++)
        for (int64_t i = k; i < n; i++)
            packed.entries[i][k] = triangle.upper ? *view_at(triangle.view, n - 1 - i, n - 1 - k)
                                                  : *view_at(triangle.view, i, k);
    _Alignas(64) element rows[BLOCK][STRIP] = {{0}};
    for (int64_t j = 0; j < b.columns; j += STRIP) {
        struct view strip = view_columns(b, j, smaller(STRIP, b.columns - j));
        struct view buffer = view_transpose(VIEW_OF(*rows, strip.columns, n, STRIP));
        view_copy(buffer, strip);
        substitute(&packed, rows);
        view_copy(strip, buffer);
    }
}

static void solve_by_halves(struct factor_panel triangle, struct view b)
{
    int64_t n = b.rows;
    if (n <= BLOCK) {
        solve_block(triangle, b);
        return;
    }
    int64_t half = triangle_half(n, BLOCK);
    struct range halves[] = {{0, half}, {half, n - half}};
    struct range early = halves[triangle.upper], late = halves[!triangle.upper];
    struct view whole = triangle.view;
    struct view solved = view_rows(b, early.first, early.count);
    struct view rest = view_rows(b, late.first, late.count);

    triangle.view = view_part(whole, early.first, early.first, early.count, early.count);
    solve_by_halves(triangle, solved);
    product_add(CREW_ALONE, rest, -1,
                view_part(whole, late.first, early.first, late.count, early.count), solved);
    triangle.view = view_part(whole, late.first, late.first, late.count, late.count);
    solve_by_halves(triangle, rest);
}

/* The rows of `b` that meet the triangle start at `first`. */
struct solve {
    struct factor_panel triangle;
    struct view b;
    int64_t first;
};

static void solve_columns(void *context, struct range range)
{
    const struct solve *solve = context;
    int64_t n = solve->triangle.view.columns, pieces = divide_up(range.count, WIDEST);
    for (int64_t piece = 0; piece < pieces; piece++) {
        struct range part = crew_range(range.count, pieces, piece);
        struct view b = view_columns(solve->b, range.first + part.first, part.count);
        if (solve->triangle.pivots != NULL)
            view_swap_rows(b, solve->triangle.pivots, n, false);
        solve_by_halves(solve->triangle, view_rows(b, solve->first, n));
    }
}

static void run_solve(struct crew crew, struct solve solve)
{
    double n = (double)solve.triangle.view.columns;
    crew_split(crew, solve.b.columns, n * n, solve_columns, &solve);
}

void triangle_solve(struct crew crew, struct factor_panel triangle, struct view b)
{
    run_solve(crew, (struct solve){triangle, b, 0});
}

struct panel_rows {
    struct range triangle, rectangle;
};

static struct panel_rows rows_of(struct factor_panel panel)
{
    int64_t width = panel.view.columns, rest = panel.view.rows - width;
    return panel.upper ? (struct panel_rows){{rest, width}, {0, rest}}
                       : (struct panel_rows){{0, width}, {width, rest}};
}

static struct view take(struct view view, struct range rows)
{
    return view_rows(view, rows.first, rows.count);
}

void triangle_eliminate(struct crew crew, struct factor_panel panel, struct view b)
{
    struct panel_rows rows = rows_of(panel);
    struct view rectangle = take(panel.view, rows.rectangle);
    panel.view = take(panel.view, rows.triangle);
    run_solve(crew, (struct solve){panel, b, rows.triangle.first});
    product_add(crew, take(b, rows.rectangle), -1, rectangle, take(b, rows.triangle));
}

void triangle_eliminate_transposed(struct crew crew, struct factor_panel panel, struct view b)
{
    struct panel_rows rows = rows_of(panel);
    struct factor_panel triangle = {view_transpose(take(panel.view, rows.triangle)), !panel.upper,
                                    panel.unit, NULL};
    product_add(crew, take(b, rows.triangle), -1, view_transpose(take(panel.view, rows.rectangle)),
                take(b, rows.rectangle));
    triangle_solve(crew, triangle, take(b, rows.triangle));
    if (panel.pivots != NULL)
        view_swap_rows(b, panel.pivots, panel.view.columns, true);
}
