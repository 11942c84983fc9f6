#pragma once

/* Compiles a static function once for each width of vector, and picks one when the program loads.
 */
#ifdef __x86_64__
#define VECTORIZED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define VECTORIZED
#endif
