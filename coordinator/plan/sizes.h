/* How a job is cut up: the planners' tuning. */
#pragma once

#include "coordinator/plan/builder.h"

/* The automatic width of a panel, or order of a tile of the block-recursive method. */
int64_t sizes_block(const struct job_request *request, const struct recipe *recipe);

/* How many panels the cluster's memory holds beside those that they work with. */
int64_t sizes_group(int64_t n, const struct recipe *recipe);

/* The width of a panel of right-hand sides. */
int64_t sizes_right_panel(const struct job_request *request, const struct recipe *recipe);

/* `total` items in `count` parts of `size`; the last may be shorter. */
struct partition {
    int64_t total, size, count;
};

static inline struct partition partition_by(int64_t total, int64_t size)
{
    return (struct partition){total, smaller(size, total), divide_up(total, size)};
}

static inline int64_t partition_length(struct partition partition, int64_t index)
{
    return smaller(partition.size, partition.total - index * partition.size);
}

/* The tiles of a product. They are dealt to a grid of `grid_rows` by `grid_columns` workers, or the
 * inner dimension is dealt in `layers`. */
struct tiling {
    struct partition rows, columns, inner;
    int64_t grid_rows, grid_columns, layers;
    bool symmetric; /* it is A^T A or A A^T */
};

/* The split that moves the fewest bytes. SPLIT_AUTO stands for a split of the inner dimension. */
enum split sizes_best_split(const struct job_request *request, struct cluster_size cluster);

/* The automatic order of a product's tiles. */
int64_t sizes_tile(struct cluster_size cluster);

struct tiling sizes_tiling(const struct job_request *request, const struct recipe *recipe);
