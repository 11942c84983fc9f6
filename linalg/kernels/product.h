/* Products of views, by the BLAS. Every size has passed kernel_run's check for BLAS integers. */
#pragma once

#include "linalg/kernels/crew.h"

/* c += sign a b. */
void product_add(struct crew crew, struct view c, element sign, struct view a, struct view b);

/* One triangle of c += sign a a^T, where c is not transposed. */
void product_add_triangle(struct crew crew, struct view c, bool upper, element sign, struct view a);

/* The same on one thread. Only triangles of order up to `smallest` go to dsyrk; if that is below
 * the whole, it is at least 32. */
void product_add_triangle_by_halves(struct view c, bool upper, element sign, struct view a,
                                    int64_t smallest);
