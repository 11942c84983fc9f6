/* For loops over doubles that have to run at the speed of the machine. */
#pragma once

enum {
    CACHE_LINE = 8 /* in doubles */
};

/* Compiles a static function for each width of vector, and picks one when the program loads. */
#ifdef __x86_64__
#define VECTORIZED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define VECTORIZED
#endif
