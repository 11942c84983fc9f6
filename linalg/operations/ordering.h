/* The order in which LU eliminates the columns. Pivot growth needs the columns in a special order,
 * so another one nearly always ends it. */
#pragma once

#include "linalg/planner.h"

/* The values of the parameters' `ordering`, in the order in which they are tried. */
enum ordering {
    ORDERING_AS_GIVEN,
    ORDERING_REVERSED,
    ORDERING_SHUFFLED,
    ORDERING_COUNT
};

/* The column of A at each of the n places, which the caller frees. A panel's columns are neighbours
 * in A. The order does not depend on the job's seed. */
int64_t *ordering_columns(const struct plan_params *params, int64_t n);

/* Whether that permutation is odd. */
bool ordering_is_odd(const struct plan_params *params, int64_t n);
