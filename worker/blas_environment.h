#pragma once

/* OpenBLAS reads its environment while it is loaded. So if it has started threads of its own, or
 * has fallen back to old kernels on a CPU that it does not know, this sets the variables and starts
 * the program again. Otherwise, or if that fails, it returns. */
void blas_environment_settle(char **argv);
