#include "tests/simulation/seeds.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static uint64_t setting(const char *name, uint64_t fallback)
{
    const char *text = getenv(name);
    return text != NULL ? strtoull(text, NULL, 10) : fallback;
}

int seeds_count_failures(bool (*run)(uint64_t seed, struct error *error), uint64_t count)
{
    uint64_t first = setting("FIRST_SEED", 0), end = first + setting("SEEDS", count);
    int failures = 0;
    for (uint64_t seed = first; seed < end && failures < 10; seed++) {
        struct error error;
        if (!run(seed, &error)) {
            fprintf(stderr, "FIRST_SEED=%" PRIu64 " SEEDS=1: %s\n", seed, error.message);
            failures++;
        }
    }
    return failures;
}
