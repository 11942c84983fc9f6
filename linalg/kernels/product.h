/* Products of matrices, by the BLAS. Every size has passed kernel_run's check for BLAS integers. */
#pragma once

#include "linalg/kernels/parallel.h"

/* c += sign a b. */
void product_add(struct parallel parallel, struct matrix c, element sign, struct matrix a,
                 struct matrix b);

/* One triangle of c += sign a a^T, where c is not transposed. */
void product_add_triangle(struct parallel parallel, struct matrix c, bool upper, element sign,
                          struct matrix a);

/* The same on one thread. Only triangles of order up to `smallest` go to dsyrk; if that is below
 * the whole, it is at least 32. */
void product_add_triangle_by_halves(struct matrix c, bool upper, element sign, struct matrix a,
                                    int64_t smallest);
