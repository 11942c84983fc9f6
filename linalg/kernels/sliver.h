/* A large product as many small dgemm calls.
 *
 * OpenBLAS's AVX-512 builds give products of up to a million multiply-adds to kernels that read
 * their operands in place. On Zen 5 those outrun its main kernel, provided that `a` is contiguous
 * and in the second-level cache, and that `c` is on its way. This file sees to both. */
#pragma once

#include "linalg/kernels/view.h"

/* Whether this CPU and the kernels in use are a pair on which that is known to be faster. */
bool sliver_pays(void);

/* c += sign a b, where c is not transposed. It is right on any CPU, and takes 4 MiB of stack. */
void sliver_multiply(struct view c, element sign, struct view a, struct view b);
