/* How a job is cut up: the planners' tuning. */
#pragma once

#include "linalg/builder.h"

enum {
    SMALLEST_TILE = 256 /* that is chosen automatically, unless memory is short */
};

/* The automatic order of a product's tiles. */
int64_t sizes_product_tile(const struct job_request *request, struct cluster_size cluster);

/* The automatic width of a panel, or order of a tile of the block-recursive method. */
int64_t sizes_block(const struct job_request *request, const struct plan_params *params);

/* How many panels are worked on at a time: no more than the cluster's memory holds. */
int64_t sizes_group(const struct job_request *request, const struct plan_params *params);

/* The width of a panel of right-hand sides. */
int64_t sizes_right_panel(const struct job_request *request, const struct plan_params *params);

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

/* Parts of even sizes up to about `largest`, in a number that is a multiple of `ways`. */
struct partition partition_evenly(int64_t total, int64_t largest, int64_t ways);
