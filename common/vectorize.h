/* For loops over doubles that have to run at the speed of the machine. */
#pragma once

enum {
    CACHE_LINE = 8 /* in doubles */
};

/* A cache line's worth of doubles, at any address. */
typedef double cache_line __attribute__((vector_size(64), aligned(8), may_alias));

/* Compiles a static function for each width of vector, and picks one when the program loads.
 * That is before ThreadSanitizer is ready for the code that picks. */
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define VECTORIZED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define VECTORIZED
#endif
