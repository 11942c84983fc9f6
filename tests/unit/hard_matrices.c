#include "tests/unit/hard_matrices.h"

#include "common/memory.h"
#include "common/random.h"

const char *const family_names[FAMILY_COUNT] = {"Hilbert",     "Pascal", "Frank",  "Kahan",
                                                "Vandermonde", "kernel", "graded", "Markov",
                                                "band",        "random"};

static const int64_t largest_orders[FAMILY_COUNT] = {12, 17, 17, 40, 18, 40, 30, 30, 40, 40};

/* `knob` is from 0 to 1, and is the same for the whole matrix. */
static double entry(enum family family, double i, double j, double n, double knob, uint64_t *seed)
{
    double angle = 0.9 + knob / 2, distance = (i - j) / n;
    switch (family) {
    case FAMILY_HILBERT:
        return 1 / (i + j + 1 + floor(3 * knob));
    case FAMILY_PASCAL:
        return round(tgamma(i + j + 1) / (tgamma(i + 1) * tgamma(j + 1)));
    case FAMILY_FRANK:
        return j < i - 1 ? 0 : n - fmax(i, j);
    case FAMILY_KAHAN:
        return i > j ? 0 : pow(sin(angle), i) * (i == j ? 1 : -cos(angle));
    case FAMILY_VANDERMONDE:
        return pow((i + 1) / n * (1 + knob) - knob, j);
    case FAMILY_KERNEL:
        return exp(-20 * distance * distance) + (i == j ? pow(10, -2 - 11 * knob) : 0);
    case FAMILY_GRADED:
        return random_gaussian(seed) * pow(10, -12 * knob * fmin(i, j) / n);
    case FAMILY_MARKOV:
        return random_uniform(seed) * (i == j ? pow(10, 9 * fmax(2 * knob - 1, 0)) : 1);
    case FAMILY_BAND:
        return i == j ? 2 + 2 * knob : fabs(i - j) == 1 ? -1 : 0;
    default:
        return random_gaussian(seed);
    }
}

/* Each state is left for good with a small chance. */
static void make_nearly_stochastic(struct hard_matrix matrix, uint64_t *seed)
{
    int64_t n = matrix.n;
    double leak = pow(10, -1 - 12 * random_uniform(seed));
    for (int64_t i = 0; i < n; i++) {
        wide sum = 0;
        for (int64_t j = 0; j < n; j++)
            sum += matrix.entries[j * n + i];
        sum /= 1 - (wide)leak * (0.5 + random_uniform(seed));
        for (int64_t j = 0; j < n; j++)
            matrix.entries[j * n + i] /= sum;
    }
}

struct hard_matrix hard_matrix_create(enum family family, uint64_t *seed)
{
    int64_t n = 2 + (int64_t)random_below(seed, largest_orders[family] - 1);
    double knob = random_uniform(seed);
    struct hard_matrix matrix = {n, memory_allocate(n * n, sizeof(wide)),
                                 family == FAMILY_HILBERT || family == FAMILY_PASCAL ||
                                     family == FAMILY_KERNEL || family == FAMILY_BAND};
    for (int64_t j = 0; j < n; j++)
        for (int64_t i = 0; i < n; i++)
            matrix.entries[j * n + i] = entry(family, (double)i, (double)j, (double)n, knob, seed);
    if (family == FAMILY_MARKOV)
        make_nearly_stochastic(matrix, seed);
    return matrix;
}
