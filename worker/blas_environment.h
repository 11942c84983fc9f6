/* OpenBLAS reads its settings as it is loaded, so changing them means running the program again.
 * A program that links this starts none of OpenBLAS's own threads. */
#pragma once

#include "common/error.h"

#include <stdint.h>

/* Call it first in main. Where OpenBLAS does not know the processor, it chooses better kernels. */
void blas_environment_settle(char **argv);

/* Has OpenBLAS map its buffers for that many callers now. Later, short of room, it would try for
 * ever and say nothing. No other thread may exist yet. */
bool blas_environment_claim_buffers(int64_t threads, struct error *error);
