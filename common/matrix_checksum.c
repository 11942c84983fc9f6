#include "common/matrix_checksum.h"

#include "common/random.h"
#include "common/vectorize.h"

typedef uint64_t any_word __attribute__((aligned(1), may_alias));

uint64_t matrix_checksum_key(uint64_t token, int output, struct matrix_layout layout)
{
    return random_mix(random_mix(token, output), random_mix(layout.rows, layout.columns));
}

/* Each step is a bijection of the word that keeps 0: a shifted xor, or an odd factor. */
VECTORIZED static uint64_t sum_words(uint64_t key, int64_t first, const any_word *words,
                                     int64_t count)
{
    const uint64_t step = 2 * UINT64_C(0x9e3779b97f4a7c15);
    uint64_t sum = 0, factor = (key | 1) + (uint64_t)first * step;
#pragma omp simd reduction(+ : sum) linear(factor : step)
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = (words[i] ^ words[i] >> 32) * factor;
        bits = (bits ^ bits >> 29) * UINT64_C(0xbf58476d1ce4e5b9);
        sum += bits ^ bits >> 32;
        factor += step;
    }
    return sum;
}

uint64_t matrix_checksum_words(uint64_t key, int64_t first, const void *words, int64_t count)
{
    return sum_words(key, first, words, count);
}

uint64_t matrix_checksum_area(uint64_t key, int64_t rows, struct rectangle area, const void *values)
{
    uint64_t sum = 0;
    for (int64_t j = 0; j < area.columns; j++)
        sum += matrix_checksum_words(key, (area.column + j) * rows + area.row,
                                     (const any_word *)values + j * area.rows, area.rows);
    return sum;
}
