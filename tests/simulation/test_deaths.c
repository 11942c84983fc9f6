/* Jobs that kill their workers are stopped, and jobs whose workers merely die are not. */
#include "common/random.h"
#include "tests/simulation/trial.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static const struct job_request fine_inverse = {
    .inputs = {{4096, 4096, true, ELEMENT_FLOAT64}}, .scale = 1, .block_size = 128};

/* It offers far more memory than it may use. */
static struct hardware boastful(void)
{
    struct hardware hardware = trial_core;
    hardware.fatal_memory = 20 << 20;
    return hardware;
}

static int count_running(const struct trial *trial, int workers)
{
    int running = 0;
    for (int machine = 1; machine <= workers; machine++)
        running += simulation_usage(trial->world, machine).running;
    return running;
}

/* Restarts the dead twice a second. Returns how often none was left. */
static int supervise(struct trial *trial, int workers, bool restart_coordinator)
{
    int wipe_outs = 0;
    for (int turn = 1; turn < 200 && !trial->job.ended; turn++) {
        trial_advance(trial, 0.5);
        wipe_outs += count_running(trial, workers) == 0;
        for (int machine = 1; machine <= workers; machine++)
            trial_inject(trial, FAULT_START, machine, 0);
        if (restart_coordinator && count_running(trial, workers) > 0 && turn % 2 == 0) {
            trial_inject(trial, FAULT_KILL, NODE_COORDINATOR, 0);
            trial_inject(trial, FAULT_START, NODE_COORDINATOR, 0);
        }
    }
    return wipe_outs;
}

static void assert_failed(const struct trial *trial, const char *words)
{
    assert_true(trial->job.failed);
    if (strstr(trial->job.failure, words) == NULL)
        fail_msg("%s", trial->job.failure);
}

static void a_job_that_runs_workers_out_of_memory_fails_early(void **state)
{
    (void)state;
    for (int workers = 1; workers <= 4; workers++) {
        for (int restarts = 0; restarts < 2; restarts++) {
            struct trial trial;
            trial_open(&trial, workers, boastful(), TRIAL_LINK);
            trial_submit(&trial, &fine_inverse, workers);
            int wipe_outs = supervise(&trial, workers, restarts);
            print_message("simulated: %d workers, %d deaths, %d times none left\n", workers,
                          (int)trial.job.deaths, wipe_outs);
            assert_failed(&trial, "--memory");
            assert_in_range(trial.job.deaths, 3, 4 + 3 * workers);
            /* The first deaths come together, before anything is known. */
            assert_true(workers == 1 || wipe_outs <= 1);
            trial_close(&trial);
        }
    }
}

static void one_sound_worker_finishes_among_those_that_run_out_of_memory(void **state)
{
    (void)state;
    struct trial trial;
    trial_open(&trial, 2, boastful(), TRIAL_LINK);
    simulation_add_worker(trial.world, trial_core);
    trial_submit(&trial, &fine_inverse, 3);
    supervise(&trial, 3, false);
    print_message("simulated: %d deaths in %.1f s\n", (int)trial.job.deaths, trial.job.ended_at);
    assert_true(trial.job.ended);
    trial_finish(&trial);
    trial_close(&trial);
}

static void a_task_that_kills_workers_fails_its_job_and_leaves_a_worker(void **state)
{
    (void)state;
    for (int workers = 3; workers <= 5; workers++) {
        struct trial trial;
        trial_open(&trial, workers, trial_core, TRIAL_LINK);
        trial_submit(&trial, &trial_inverse, workers);
        trial.job.fatal_step = trial.plan.steps.count / 2;
        trial_advance(&trial, 100);
        assert_failed(&trial, "workers died while running the same task");
        assert_int_equal(count_running(&trial, workers), larger(workers - 3, 1));
        trial.job = (struct simulated_job){.plan = &trial.plan};
        simulation_submit(trial.world, &trial.job);
        trial_finish(&trial);
        trial_close(&trial);
    }
}

static void deaths_under_a_task_are_counted_across_restarts(void **state)
{
    (void)state;
    struct trial trial;
    trial_open(&trial, 1, trial_core, TRIAL_LINK);
    trial_submit(&trial, &fine_inverse, 1);
    trial.job.fatal_step = 5;
    for (int life = 0; life < 3; life++) {
        trial_advance(&trial, 1);
        trial_inject(&trial, FAULT_KILL, NODE_COORDINATOR, 0);
        trial_inject(&trial, FAULT_START, NODE_COORDINATOR, 0);
        trial_inject(&trial, FAULT_START, 1, 0);
    }
    trial_advance(&trial, 1);
    assert_failed(&trial, "3 workers died while running the same task");
    assert_int_equal(trial.job.deaths, 3);
    trial_close(&trial);
}

/* A job of 6 s loses a worker about every second, each for half a second. */
static void frequent_random_kills_fail_no_job(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 40; seed++) {
        uint64_t random = random_mix(seed, 1);
        int workers = 2 + (int)(seed % 3);
        struct trial trial;
        trial_open(&trial, workers, trial_core, TRIAL_LINK);
        trial_submit(&trial, &trial_inverse, workers);
        for (int kills = 0; kills < 20 && !trial.job.ended; kills++) {
            uint32_t victim = 1 + random_below(&random, workers);
            trial_advance(&trial, random_uniform(&random));
            trial_inject(&trial, FAULT_KILL, victim, 0);
            trial_advance(&trial, 0.5);
            trial_inject(&trial, FAULT_START, victim, 0);
        }
        trial_finish(&trial);
        trial_close(&trial);
    }
}

static void losing_all_workers_three_times_fails_no_job(void **state)
{
    (void)state;
    enum {
        WORKERS = 8
    };
    struct trial trial;
    trial_open(&trial, WORKERS, trial_core, TRIAL_LINK);
    trial_submit(&trial, &trial_inverse, WORKERS);
    for (int wave = 0; wave < 3; wave++) {
        trial_advance(&trial, 1.5 - 0.1 * wave);
        for (int machine = 1; machine <= WORKERS; machine++)
            trial_inject(&trial, FAULT_KILL, machine, 0);
        for (int machine = 1; machine <= WORKERS; machine++)
            trial_inject(&trial, FAULT_START, machine, 0);
    }
    trial_finish(&trial);
    trial_close(&trial);
}

/* Its one long task is under way each time. */
static void two_kills_by_chance_leave_the_job_to_the_last_worker(void **state)
{
    (void)state;
    struct job_request request = trial_inverse;
    request.block_size = TRIAL_ORDER;
    struct trial trial;
    trial_open(&trial, 3, trial_core, TRIAL_LINK);
    trial_submit(&trial, &request, 3);
    for (int kills = 1; kills <= 2; kills++) {
        trial_advance(&trial, 3 * kills);
        uint32_t busy = 1;
        while (!simulation_usage(trial.world, busy).running ||
               simulation_worker_progress(trial.world, busy).running == 0)
            busy++;
        trial_inject(&trial, FAULT_KILL, busy, 0);
    }
    assert_int_equal(trial.job.fatalities, 2);
    trial_finish(&trial);
    trial_close(&trial);
}

static void broken_connections_are_no_deaths(void **state)
{
    (void)state;
    struct trial trial;
    trial_open(&trial, 1, trial_core, TRIAL_LINK);
    trial_submit(&trial, &trial_inverse, 1);
    trial_advance(&trial, 5);
    for (int breaks = 0; breaks < 20; breaks++) {
        while (simulation_worker_progress(trial.world, 1).running == 0)
            trial_advance(&trial, 0.001);
        trial_inject(&trial, FAULT_DISCONNECT, 1, 0);
        trial_advance(&trial, 0.3);
    }
    trial_finish(&trial);
    trial_close(&trial);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_that_runs_workers_out_of_memory_fails_early),
        cmocka_unit_test(one_sound_worker_finishes_among_those_that_run_out_of_memory),
        cmocka_unit_test(a_task_that_kills_workers_fails_its_job_and_leaves_a_worker),
        cmocka_unit_test(deaths_under_a_task_are_counted_across_restarts),
        cmocka_unit_test(frequent_random_kills_fail_no_job),
        cmocka_unit_test(losing_all_workers_three_times_fails_no_job),
        cmocka_unit_test(two_kills_by_chance_leave_the_job_to_the_last_worker),
        cmocka_unit_test(broken_connections_are_no_deaths),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
