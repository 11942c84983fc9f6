/* Which workers a job uses, which it waits for, and when those that were left out come back. */
#include "tests/simulation/trial.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define MIB (INT64_C(1) << 20)

static struct hardware with_memory(int64_t memory)
{
    struct hardware hardware = trial_core;
    hardware.memory = memory;
    return hardware;
}

static bool stands(const struct trial *trial, uint32_t machine, const char *health)
{
    return strcmp(simulation_worker_progress(trial->world, machine).health, health) == 0;
}

static void assert_waits_for(const struct trial *trial, const char *words)
{
    assert_false(trial->job.ended);
    const char *waiting_for = simulation_job_progress(trial->world, &trial->job).waiting_for;
    assert_non_null(waiting_for);
    if (strstr(waiting_for, words) == NULL)
        fail_msg("%s", waiting_for);
}

static void a_job_waits_while_a_small_worker_is_alone(void **state)
{
    (void)state;
    for (int restarts = 0; restarts < 2; restarts++) {
        struct trial trial;
        trial_open(&trial, 1, trial_core, TRIAL_LINK);
        simulation_add_worker(trial.world, with_memory(12 * MIB));
        trial_submit(&trial, &trial_inverse, 1);
        trial_advance(&trial, 3);
        trial_inject(&trial, FAULT_KILL, 1, 0);
        if (restarts) {
            trial_inject(&trial, FAULT_KILL, NODE_COORDINATOR, 0);
            trial_inject(&trial, FAULT_START, NODE_COORDINATOR, 0);
        }
        trial_advance(&trial, 5);
        assert_waits_for(&trial, "the largest worker has 12.0 MiB");
        trial_inject(&trial, FAULT_START, 1, 0);
        trial_finish(&trial);
        assert_int_equal(trial.job.unfit, 0);
        trial_close(&trial);
    }
}

static void a_job_is_sized_afresh_if_only_small_workers_stay(void **state)
{
    (void)state;
    struct trial trial;
    trial_open(&trial, 1, with_memory(12 * MIB), TRIAL_LINK);
    trial_submit(&trial, &trial_inverse, 1);
    trial_advance(&trial, 15);
    assert_false(trial.job.ended);
    assert_int_equal(trial.job.unfit, 1);
    trial_close(&trial);
}

static void a_job_outlasts_a_full_scratch_disk_on_its_only_worker(void **state)
{
    (void)state;
    static const double outages[] = {0.5, 5, 100};
    for (size_t i = 0; i < COUNT_OF(outages); i++) {
        struct trial trial;
        trial_open(&trial, 1, trial_core, TRIAL_LINK);
        trial_submit(&trial, &trial_inverse, 1);
        trial_advance(&trial, 1);
        trial_inject(&trial, FAULT_NO_ROOM, 1, outages[i]);
        trial_advance(&trial, 0.2);
        assert_waits_for(&trial, "the scratch disk is full");
        trial_finish(&trial);
        trial_close(&trial);
    }
}

static void a_job_that_its_only_worker_refuses_for_good_fails(void **state)
{
    (void)state;
    struct trial trial;
    trial_open(&trial, 1, trial_core, TRIAL_LINK);
    trial_submit(&trial, &trial_inverse, 1);
    trial_advance(&trial, 1);
    trial_inject(&trial, FAULT_REFUSE, 1, 0);
    trial_advance(&trial, 30);
    assert_string_equal(trial.job.failure, "worker w1 cannot go on: a task is refused");
    trial_close(&trial);
}

static void a_job_waits_when_the_worker_that_did_not_refuse_it_dies(void **state)
{
    (void)state;
    struct trial trial;
    trial_open(&trial, 2, trial_core, TRIAL_LINK);
    trial_submit(&trial, &trial_inverse, 2);
    trial_advance(&trial, 1);
    trial_inject(&trial, FAULT_REFUSE, 1, 0);
    trial_advance(&trial, 1);
    trial_inject(&trial, FAULT_KILL, 2, 0);
    trial_advance(&trial, 100);
    trial_inject(&trial, FAULT_START, 2, 0);
    trial_finish(&trial);
    trial_close(&trial);
}

static void a_job_waits_when_its_refuser_and_a_worker_too_small_have_both_died(void **state)
{
    (void)state;
    struct trial trial;
    trial_open(&trial, 1, trial_core, TRIAL_LINK);
    struct hardware small = trial_core;
    small.memory = 1 << 20;
    simulation_add_worker(trial.world, small);
    trial_submit(&trial, &trial_inverse, 1);
    trial_advance(&trial, 1);
    trial_inject(&trial, FAULT_REFUSE, 1, 0);
    for (uint32_t machine = 1; machine <= 2; machine++) {
        trial_advance(&trial, 1);
        trial_inject(&trial, FAULT_KILL, machine, 0);
    }
    trial_advance(&trial, 100);
    trial_inject(&trial, FAULT_START, 1, 0);
    trial_finish(&trial);
    trial_close(&trial);
}

static void the_coordinators_disk_may_hold_transfers_up_without_any_cost_in_work(void **state)
{
    (void)state;
    static const enum fault_kind faults[] = {FAULT_NO_ROOM, FAULT_UNREADABLE};
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        struct trial trial;
        trial_open(&trial, 3, trial_core, TRIAL_LINK);
        trial_inject(&trial, faults[i], NODE_COORDINATOR, 100);
        trial_submit(&trial, &trial_inverse, 3);
        trial_advance(&trial, 99);
        assert_false(trial.job.ended);
        for (uint32_t machine = 1; machine <= 3; machine++)
            assert_true(stands(&trial, machine, "ready"));
        trial_finish(&trial);
        assert_int_equal(trial.job.recomputed + trial.job.speculated, 0);
        trial_close(&trial);
    }
}

static void pause_six_times(struct trial *trial, uint32_t machine)
{
    for (int pauses = 0; pauses < 6; pauses++) {
        trial_inject(trial, FAULT_STOP, machine, 0);
        trial_advance(trial, 0.6);
        trial_inject(trial, FAULT_CONTINUE, machine, 0);
        trial_advance(trial, 0.2);
    }
}

/* The pauses leave the sound worker on probation for many seconds. */
static void a_worker_on_probation_takes_over_from_a_hung_one(void **state)
{
    (void)state;
    struct trial trial;
    trial_open(&trial, 2, trial_core, TRIAL_LINK);
    trial_submit(&trial, &trial_inverse, 2);
    pause_six_times(&trial, 2);
    trial_inject(&trial, FAULT_SPEED, 1, 0);
    while (stands(&trial, 1, "ready"))
        trial_advance(&trial, 0.1);
    int64_t before = trial.job.speculated;
    for (int turn = 0; turn < 10; turn++) {
        trial_advance(&trial, 0.1);
        assert_true(stands(&trial, 2, "slow"));
    }
    assert_true(trial.job.speculated > before);
    trial_finish(&trial);
    trial_close(&trial);
}

static void a_worker_with_little_memory_takes_over_from_a_hung_one(void **state)
{
    (void)state;
    struct trial trial;
    trial_open(&trial, 1, trial_core, TRIAL_LINK);
    trial_submit(&trial, &trial_inverse, 1);
    simulation_add_worker(trial.world, with_memory(trial.plan.task_bytes));
    trial_advance(&trial, 1);
    trial_inject(&trial, FAULT_SPEED, 1, 0);
    trial_finish(&trial);
    trial_close(&trial);
}

static bool someone_is_left_out(const struct trial *trial)
{
    return stands(trial, 1, "unreachable") || stands(trial, 2, "unreachable");
}

/* Returns for how long a worker is left out, if the partition ends that long after it is. */
static double seconds_left_out(double heal_after)
{
    struct job_request request = trial_request(TRIAL_INVERT, 2 * TRIAL_ORDER);
    struct trial trial;
    trial_open(&trial, 2, trial_core, TRIAL_LINK);
    trial_submit(&trial, &request, 2);
    pause_six_times(&trial, 1);
    pause_six_times(&trial, 2);
    trial_advance(&trial, 12);
    simulation_inject(trial.world, (struct fault){FAULT_PARTITION, 1, 2, 0});
    simulation_inject(trial.world, (struct fault){FAULT_PARTITION, 2, 1, 0});
    while (!someone_is_left_out(&trial)) {
        assert_false(trial.job.ended);
        trial_advance(&trial, 0.01);
    }
    double seconds = 0;
    while (someone_is_left_out(&trial) && !trial.job.ended) {
        for (uint32_t machine = 1; machine <= 2 && seconds >= heal_after; machine++)
            trial_inject(&trial, FAULT_HEAL, machine, 0);
        trial_advance(&trial, 0.01);
        seconds += 0.01;
    }
    print_message("simulated: left out for %.1f s\n", seconds);
    trial_close(&trial);
    return seconds;
}

static void earlier_pauses_do_not_lengthen_the_time_out_for_a_partition(void **state)
{
    (void)state;
    assert_float_equal(seconds_left_out(1000), 30, 0.1);
}

static void a_worker_is_back_soon_after_the_network_heals(void **state)
{
    (void)state;
    for (int heal_after = 0; heal_after <= 12; heal_after += 4)
        assert_in_range(seconds_left_out(heal_after), heal_after, heal_after + 7);
}

/* Each lease is an open request at the coordinator, and the work for an event grows with them. */
static void many_tiny_chains_do_not_widen_the_window_of_leases(void **state)
{
    (void)state;
    struct job_request request = {
        .operation = OPERATION_SOLVE,
        .inputs = {{2, 2, true, ELEMENT_FLOAT64}, {2, 3000, true, ELEMENT_FLOAT64}},
        .scale = 1,
        .block_size = 1};
    struct trial trial = {.job.plan = &trial.plan};
    trial.world =
        simulation_create(&(struct simulation_settings){.latency = 1e-4, .bandwidth = TRIAL_LINK});
    simulation_add_worker(trial.world, trial_core);
    trial_submit(&trial, &request, 1);
    trial_advance(&trial, 0.01);
    simulation_add_worker(trial.world, trial_core);
    trial_finish(&trial);
    for (uint32_t machine = 1; machine <= 2; machine++)
        assert_in_range(simulation_usage(trial.world, machine).peak_leases, 1, 100);
    trial_close(&trial);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_waits_while_a_small_worker_is_alone),
        cmocka_unit_test(a_job_is_sized_afresh_if_only_small_workers_stay),
        cmocka_unit_test(a_job_outlasts_a_full_scratch_disk_on_its_only_worker),
        cmocka_unit_test(a_job_that_its_only_worker_refuses_for_good_fails),
        cmocka_unit_test(a_job_waits_when_the_worker_that_did_not_refuse_it_dies),
        cmocka_unit_test(a_job_waits_when_its_refuser_and_a_worker_too_small_have_both_died),
        cmocka_unit_test(the_coordinators_disk_may_hold_transfers_up_without_any_cost_in_work),
        cmocka_unit_test(a_worker_on_probation_takes_over_from_a_hung_one),
        cmocka_unit_test(a_worker_with_little_memory_takes_over_from_a_hung_one),
        cmocka_unit_test(earlier_pauses_do_not_lengthen_the_time_out_for_a_partition),
        cmocka_unit_test(a_worker_is_back_soon_after_the_network_heals),
        cmocka_unit_test(many_tiny_chains_do_not_widen_the_window_of_leases),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
