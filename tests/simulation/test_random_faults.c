#include "tests/simulation/scenario.h"
#include "tests/simulation/seeds.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void every_job_ends_with_the_right_answer_whatever_fails(void **state)
{
    (void)state;
    assert_int_equal(seeds_count_failures(scenario_run, 3000), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_job_ends_with_the_right_answer_whatever_fails),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
