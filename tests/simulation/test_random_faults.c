/* SEEDS says how many scenarios to run, and FIRST_SEED where to begin. */
#include "tests/simulation/scenario.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

static uint64_t setting(const char *name, uint64_t fallback)
{
    const char *text = getenv(name);
    return text != NULL ? strtoull(text, NULL, 10) : fallback;
}

static void every_job_ends_with_the_right_answer_whatever_fails(void **state)
{
    (void)state;
    uint64_t first = setting("FIRST_SEED", 0), count = setting("SEEDS", 3000), failures = 0;
    for (uint64_t seed = first; seed < first + count && failures < 10; seed++) {
        struct error error;
        if (!scenario_run(seed, &error)) {
            print_error("FIRST_SEED=%llu SEEDS=1: %s\n", (unsigned long long)seed, error.message);
            failures++;
        }
    }
    assert_int_equal(failures, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_job_ends_with_the_right_answer_whatever_fails),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
