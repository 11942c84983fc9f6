#include "tests/simulation/trial.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* In whole matrices; the prescan's file and the blocks' own data are far less than one. */
static long matrices(double bytes)
{
    return lround(bytes / ((double)TRIAL_ORDER * TRIAL_ORDER * sizeof(double)));
}

static void only_files_that_are_not_direct_pass_the_coordinator(void **state)
{
    (void)state;
    struct job_request product = trial_request(TRIAL_MULTIPLY, TRIAL_ORDER);
    for (unsigned inputs = 0; inputs < 1 << JOB_INPUTS; inputs++) {
        for (unsigned output = 0; output < 2; output++) {
            struct trial trial;
            trial_open(&trial, 1, trial_core, TRIAL_LINK);
            scenario_plan(&product, 1, &trial.plan);
            plan_mark_direct(&trial.plan, inputs, output);
            simulation_submit(trial.world, &trial.job);
            trial_finish(&trial);
            struct machine_usage usage = simulation_usage(trial.world, NODE_COORDINATOR);
            assert_int_equal(matrices(usage.bytes_sent), JOB_INPUTS - __builtin_popcount(inputs));
            assert_int_equal(matrices(usage.bytes_received), 1 - output);
            trial_close(&trial);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_files_that_are_not_direct_pass_the_coordinator),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
