#include "linalg/operations/ordering.h"

#include "common/random.h"

#include <stdlib.h>

static void swap(int64_t *first, int64_t *second, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        int64_t kept = first[i];
        first[i] = second[i];
        second[i] = kept;
    }
}

/* Of `count` runs, each of `length` items. */
static void shuffle(int64_t *items, int64_t count, int64_t length, uint64_t *state)
{
    for (int64_t i = count - 1; i > 0; i--)
        swap(items + i * length, items + (int64_t)random_below(state, i + 1) * length, length);
}

int64_t *ordering_columns(const struct plan_params *params, int64_t n)
{
    int64_t *columns = memory_allocate(n, sizeof *columns), width = params->block_size;
    for (int64_t i = 0; i < n; i++)
        columns[i] = params->ordering == ORDERING_REVERSED ? n - 1 - i : i;
    if (params->ordering != ORDERING_SHUFFLED)
        return columns;
    uint64_t state = n;
    shuffle(columns, n / width, width, &state);
    for (int64_t start = 0; start < n; start += width)
        shuffle(columns + start, smaller(width, n - start), 1, &state);
    return columns;
}

bool ordering_is_odd(const struct plan_params *params, int64_t n)
{
    int64_t *columns = ordering_columns(params, n);
    bool odd = false;
    for (int64_t i = 0; i < n; i++)
        for (; columns[i] != i; odd = !odd)
            swap(columns + i, columns + columns[i], 1);
    free(columns);
    return odd;
}
