#include "coordinator/plan/sizes.h"

enum {
    LINE = 8,
    NARROWEST_PANEL = 128,
    DEPTH = 384, /* of the inner dimension that dgemm takes at a time, or a multiple of it */
    GOOD_PANEL = 2 * DEPTH,
    WIDEST_PANEL = 1024, /* gains little speed, but keeps a huge plan small */
    MANY_PANELS = 128,
    PANELS_PER_WORKER = 4, /* with fewer, workers would wait for each other's leaves */
    /* Leaves and substitution are slower than dgemm, and weigh less in the work of an LU inverse.
     */
    PANELS_OF_INVERSE = 8,
    PANELS_OF_OTHERS = 14,
    PANELS_IN_MEMORY = 9,
    PANELS_IN_TRANSIT =
        3,              /* a source or a leaf's outputs, and factor panels in use or on the way */
    MOST_PANELS = 4000, /* an inverse then stays below PLAN_STEP_LIMIT */
    SMALLEST_TILE = 256,
    LARGEST_TILE = 3072,
    TILES_IN_MEMORY = 12,
    SMALL_PANEL_ENTRIES = 1 << 18,
    LONG_INNER = 16, /* times the product's larger side */
};

static int64_t entries_in_memory(struct cluster_size cluster)
{
    return cluster.memory / (int64_t)sizeof(double);
}

/* Parts of even sizes up to about `largest`, in a number that is a multiple of `ways`. */
static struct partition partition_evenly(int64_t total, int64_t largest, int64_t ways)
{
    int64_t size = divide_up(total, divide_up(divide_up(total, largest), ways) * ways);
    return partition_by(total, size < LINE * LINE ? size : divide_up(size, LINE) * LINE);
}

int64_t sizes_tile(struct cluster_size cluster)
{
    int64_t tiles = entries_in_memory(cluster) / TILES_IN_MEMORY;
    return larger(1, smaller(LARGEST_TILE, (int64_t)sqrt((double)tiles)));
}

int64_t sizes_block(const struct job_request *request, const struct recipe *recipe)
{
    struct cluster_size cluster = recipe->cluster;
    int64_t n = request->inputs[0].rows;
    bool heavy = request->operation == OPERATION_INVERT && recipe->method != METHOD_CHOLESKY;
    int64_t width = n / larger(heavy ? PANELS_OF_INVERSE : PANELS_OF_OTHERS,
                               PANELS_PER_WORKER * cluster.workers);
    if (n <= 2 * NARROWEST_PANEL)
        width = n;
    if (recipe->method == METHOD_BLOCK_RECURSIVE) {
        int64_t order = smaller(larger(width, SMALLEST_TILE), sizes_tile(cluster));
        return partition_evenly(n, order, 1).size;
    }
    width = smaller(larger(width, NARROWEST_PANEL),
                    n > MANY_PANELS * GOOD_PANEL ? WIDEST_PANEL : GOOD_PANEL);
    width = smaller(width, entries_in_memory(cluster) / PANELS_IN_MEMORY / (n + HEADER_SIZE));
    /* A little more than dgemm's depth would be cut into two shallow halves. */
    if (width > DEPTH && width < (heavy ? DEPTH * 4 / 3 : GOOD_PANEL))
        width = DEPTH;
    width = larger(width, divide_up(n, MOST_PANELS));
    bool plenty = n / width >= 2 * cluster.workers && n / width + cluster.workers < MOST_PANELS;
    return partition_evenly(n, width, plenty ? cluster.workers : 1).size;
}

int64_t sizes_group(int64_t n, const struct recipe *recipe)
{
    int64_t panel = shape_bytes(builder_panel(n, recipe->block_size + 1));
    return larger(1, recipe->cluster.memory / panel - PANELS_IN_TRANSIT) * recipe->cluster.workers;
}

int64_t sizes_right_panel(const struct job_request *request, const struct recipe *recipe)
{
    struct input b = builder_input(request, 1);
    if (request->block_size > 0)
        return smaller(request->block_size, b.columns);
    /* Beside a small A, panels as narrow as its own would make a great many tiny steps. */
    int64_t entries =
        smaller(SMALL_PANEL_ENTRIES, entries_in_memory(recipe->cluster) / PANELS_IN_MEMORY);
    int64_t width = larger(recipe->block_size, entries / (b.rows + HEADER_SIZE));
    return partition_evenly(b.columns, width, 1).size;
}

/* The entries that workers receive if they form this grid. */
static double traffic(const struct job_request *request, int64_t grid_rows, int64_t grid_columns)
{
    struct input a = builder_input(request, 0), b = builder_input(request, 1);
    return (double)a.columns * ((double)a.rows * (double)smaller(grid_columns, b.columns) +
                                (double)b.columns * (double)smaller(grid_rows, a.rows));
}

/* Of the grids that are more than one row or column, if the number of workers allows any. */
static int64_t best_grid_rows(const struct job_request *request, int64_t workers)
{
    int64_t best = 0;
    for (int64_t rows = 2; rows < workers; rows++)
        if (workers % rows == 0 && (best == 0 || traffic(request, rows, workers / rows) <
                                                     traffic(request, best, workers / best)))
            best = rows;
    if (best > 0)
        return best;
    return traffic(request, workers, 1) < traffic(request, 1, workers) ? workers : 1;
}

enum split sizes_best_split(const struct job_request *request, struct cluster_size cluster)
{
    struct input a = builder_input(request, 0), b = builder_input(request, 1);
    int64_t workers = cluster.workers, grid_rows = best_grid_rows(request, workers);
    double costs[] = {[SPLIT_AUTO] = INFINITY,
                      [SPLIT_ROWS] = a.rows < workers ? INFINITY : traffic(request, workers, 1),
                      [SPLIT_COLUMNS] = traffic(request, 1, workers),
                      [SPLIT_GRID] = traffic(request, grid_rows, workers / grid_rows)};
    if (b.columns < workers && a.rows >= workers)
        return SPLIT_ROWS;
    /* Each layer holds a partial sum of the whole product, and sends it to be added up. */
    if (a.columns >= LONG_INNER * larger(a.rows, b.columns))
        costs[SPLIT_AUTO] =
            traffic(request, 1, 1) + (double)(workers - 1) * (double)(a.rows * b.columns);
    enum split best = SPLIT_COLUMNS;
    for (enum split split = SPLIT_ROWS; split <= SPLIT_GRID; split++)
        if (costs[split] < costs[best])
            best = split;
    return costs[SPLIT_AUTO] <= costs[best] ? SPLIT_AUTO : best;
}

/* Cuts one dimension, whose parts are multiplied by up to `across` to make a block. */
static struct partition cut(const struct job_request *request, const struct recipe *recipe,
                            int64_t total, int64_t across, int64_t ways)
{
    int64_t order = recipe->block_size;
    if (request->block_size > 0)
        return partition_by(total, order);
    /* A thin tile is made longer, to keep the size of a square one. */
    int64_t longest = larger(order, order * order / (across + HEADER_SIZE));
    return partition_evenly(total, longest, smaller(ways, divide_up(total, SMALLEST_TILE)));
}

struct tiling sizes_tiling(const struct job_request *request, const struct recipe *recipe)
{
    struct input a = builder_input(request, 0), b = builder_input(request, 1);
    int64_t workers = recipe->cluster.workers;
    struct tiling tiling = {.grid_rows = 1, .grid_columns = 1, .layers = 1};
    tiling.symmetric = builder_is_gram(request);
    if (recipe->split == SPLIT_AUTO) {
        /* One small tile's step is too small to share among a worker's threads. */
        bool small = larger(a.rows, b.columns) <= SMALLEST_TILE;
        tiling.layers = workers * (small ? recipe->cluster.threads : 1);
    } else {
        tiling.grid_rows = recipe->split == SPLIT_ROWS      ? workers
                           : recipe->split == SPLIT_COLUMNS ? 1
                                                            : best_grid_rows(request, workers);
        tiling.grid_columns = workers / tiling.grid_rows;
    }
    tiling.rows = cut(request, recipe, a.rows, larger(a.columns, b.columns), tiling.grid_rows);
    tiling.columns =
        cut(request, recipe, b.columns, larger(a.columns, tiling.rows.size), tiling.grid_columns);
    /* Bands of a triangle are uneven, so there are more of them. */
    if (tiling.symmetric)
        tiling.rows = tiling.columns = cut(request, recipe, a.rows, larger(a.columns, a.rows),
                                           2 * tiling.grid_rows * tiling.grid_columns - 1);
    tiling.inner = cut(request, recipe, a.columns, larger(tiling.rows.size, tiling.columns.size),
                       tiling.layers);
    tiling.layers = smaller(tiling.layers, tiling.inner.count);
    return tiling;
}
