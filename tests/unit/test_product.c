/* Products and copies of matrices. The entries are small integers, so every result is exact. */
#include "common/memory.h"
#include "common/random.h"
#include "linalg/kernels/kernel.h"
#include "linalg/kernels/product.h"
#include "linalg/kernels/small_gemm.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

/* A matrix, and a twin in which a test works out what it should become, padding included. */
struct sample {
    struct matrix matrix, expected;
    size_t count;
};

static struct sample draw(uint64_t *seed, int64_t rows, int64_t columns, bool transposed)
{
    int64_t ld = (transposed ? columns : rows) + random_below(seed, 9);
    size_t count = ld * (transposed ? rows : columns);
    struct matrix matrix = {
        memory_allocate(count, sizeof(double)), rows, columns, ld, sizeof(double), transposed};
    for (size_t i = 0; i < count; i++)
        matrix.values[i] = (double)random_below(seed, 201) - 100;
    struct matrix expected = matrix;
    expected.values =
        memcpy(memory_allocate(count, sizeof(double)), matrix.values, count * sizeof(double));
    return (struct sample){matrix, expected, count};
}

static void check_and_free(struct sample sample)
{
    size_t wrong = 0;
    for (size_t i = 0; i < sample.count; i++)
        wrong += sample.matrix.values[i] != sample.expected.values[i];
    assert_int_equal(wrong, 0);
    free(sample.matrix.values);
    free(sample.expected.values);
}

static double dot(struct matrix a, int64_t i, struct matrix b, int64_t j)
{
    double sum = 0;
    for (int64_t k = 0; k < a.columns; k++)
        sum += *matrix_at(a, i, k) * *matrix_at(b, k, j);
    return sum;
}

/* Each size in turn is drawn past the blocks that it is cut into. */
static void small_calls_make_the_whole_product_and_touch_nothing_else(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int round = 0; round < 240; round++) {
        int64_t m = 1 + random_below(&seed, round % 3 == 0 ? 300 : 40);
        int64_t k = 1 + random_below(&seed, round % 3 == 1 ? 900 : 20);
        int64_t n = 1 + random_below(&seed, round % 3 == 2 ? 2200 : 30);
        double sign = random_below(&seed, 2) ? 1 : -1;
        struct sample a = draw(&seed, m, k, round & 1), b = draw(&seed, k, n, round & 2);
        struct sample c = draw(&seed, m, n, false);
        for (int64_t j = 0; j < n; j++)
            for (int64_t i = 0; i < m; i++)
                *matrix_at(c.expected, i, j) += sign * dot(a.matrix, i, b.matrix, j);
        small_gemm(c.matrix, sign, a.matrix, b.matrix);
        check_and_free(a);
        check_and_free(b);
        check_and_free(c);
    }
}

static void a_triangle_of_a_product_leaves_the_other_alone(void **state)
{
    (void)state;
    uint64_t seed = 2;
    for (int round = 0; round < 24; round++) {
        int64_t n = 1 + random_below(&seed, 420), k = 1 + random_below(&seed, 12);
        bool upper = round & 1;
        struct sample a = draw(&seed, n, k, round & 2), c = draw(&seed, n, n, false);
        for (int64_t j = 0; j < n; j++)
            for (int64_t i = upper ? 0 : j; i < (upper ? j + 1 : n); i++)
                *matrix_at(c.expected, i, j) -= dot(a.matrix, i, matrix_transpose(a.matrix), j);
        if (round & 4)
            product_add_triangle_by_halves(c.matrix, upper, -1, a.matrix, 32 + round);
        else
            product_add_triangle(SERIAL, c.matrix, upper, -1, a.matrix);
        check_and_free(a);
        check_and_free(c);
    }
}

static void a_copy_is_exact_in_every_orientation(void **state)
{
    (void)state;
    uint64_t seed = 3;
    for (int round = 0; round < 100; round++) {
        int64_t m = 1 + random_below(&seed, 280), n = 1 + random_below(&seed, 140);
        struct sample source = draw(&seed, m, n, round & 1), target = draw(&seed, m, n, round & 2);
        for (int64_t j = 0; j < n; j++)
            for (int64_t i = 0; i < m; i++)
                *matrix_at(target.expected, i, j) = *matrix_at(source.matrix, i, j);
        matrix_copy(target.matrix, source.matrix);
        check_and_free(source);
        check_and_free(target);
    }
}

int main(void)
{
    struct error error;
    if (!kernel_start(&(double){0}, &error))
        return 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_calls_make_the_whole_product_and_touch_nothing_else),
        cmocka_unit_test(a_triangle_of_a_product_leaves_the_other_alone),
        cmocka_unit_test(a_copy_is_exact_in_every_orientation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
