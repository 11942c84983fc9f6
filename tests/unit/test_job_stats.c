#include "coordinator/store/job_stats.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

static void compute_time_spans_only_the_arithmetic(void **state)
{
    (void)state;
    struct job_stats stats = {0};
    int worker = job_stats_worker(&stats, "a", "Haswell");
    job_stats_add_task(&stats, worker, 2, &(struct trace){.seconds = 1, .thread_seconds = 1}, 1);
    job_stats_add_task(&stats, worker, 2, &(struct trace){.flops = 5, .seconds = 1}, 4);
    job_stats_add_task(
        &stats, worker, 2,
        &(struct trace){
            .execution = EXECUTION_RECOMPUTED, .flops = 7, .seconds = 4, .thread_seconds = 8},
        6);
    job_stats_add_task(&stats, worker, 2, &(struct trace){.seconds = 1}, 9);
    assert_true(stats.compute_start == 2 && stats.compute_end == 6);
    assert_true(stats.flops_executed == 12 && stats.workers.items[worker].busy_seconds == 4.5);
    assert_int_equal(stats.recomputed, 1);
    assert_int_equal(stats.workers.items[worker].tasks, 4);
    codec_release(&job_stats_schema, &stats);
}

static void traffic_adds_up_for_each_pair(void **state)
{
    (void)state;
    struct job_stats stats = {0};
    int a = job_stats_worker(&stats, "a", ""), b = job_stats_worker(&stats, "b", "");
    assert_int_equal(job_stats_worker(&stats, "a", ""), a);
    job_stats_add_traffic(&stats, JOB_STATS_COORDINATOR, b, 1);
    job_stats_add_traffic(&stats, a, b, 20);
    job_stats_add_traffic(&stats, a, b, 300);
    job_stats_add_traffic(&stats, a, JOB_STATS_COORDINATOR, 4000);
    assert_int_equal(stats.workers.items[a].bytes_sent, 4320);
    assert_int_equal(stats.workers.items[b].bytes_received, 321);
    assert_int_equal(stats.workers.items[b].sources.count, 2);
    assert_int_equal(stats.workers.items[b].sources.items[1].bytes, 320);
    assert_int_equal(stats.coordinator_sources.items[0].bytes, 4000);
    codec_release(&job_stats_schema, &stats);
}

static void a_wait_lasts_until_its_reason_changes(void **state)
{
    (void)state;
    struct job_stats stats = {0};
    const char *reasons[] = {"the upload", "the upload", "a worker", NULL, NULL, "a worker"};
    for (size_t i = 0; i < COUNT_OF(reasons); i++)
        job_stats_set_wait(&stats, reasons[i], (double)i);
    const struct job_stats_wait *waits = stats.waits.items;
    assert_int_equal(stats.waits.count, 3);
    assert_true(waits[0].end == 2 && waits[1].start == 2 && waits[1].end == 3);
    assert_true(waits[2].start == 5);
    codec_release(&job_stats_schema, &stats);
}

static void statistics_past_their_limits_can_still_be_stored(void **state)
{
    (void)state;
    struct job_stats stats = {0}, copy;
    for (int i = 0; i < JOB_STATS_WORKER_LIMIT + 10; i++) {
        char name[16];
        snprintf(name, sizeof name, "%d", i);
        job_stats_add_traffic(&stats, job_stats_worker(&stats, name, ""), JOB_STATS_COORDINATOR, 1);
        job_stats_set_wait(&stats, name, i);
        job_stats_add_note(&stats, name, i);
    }
    codec_buffer buffer = {0};
    struct error error;
    codec_encode(&buffer, &job_stats_schema, &stats);
    assert_true(
        codec_decode((struct bytes){buffer.items, buffer.count}, &job_stats_schema, &copy, &error));
    assert_int_equal(copy.workers.items[JOB_STATS_WORKER_LIMIT - 1].bytes_sent, 11);
    assert_int_equal(copy.waits.count, JOB_STATS_WAIT_LIMIT);
    assert_int_equal(copy.notes.count, JOB_STATS_NOTE_LIMIT);
    free(buffer.items);
    codec_release(&job_stats_schema, &stats);
    codec_release(&job_stats_schema, &copy);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(compute_time_spans_only_the_arithmetic),
        cmocka_unit_test(traffic_adds_up_for_each_pair),
        cmocka_unit_test(a_wait_lasts_until_its_reason_changes),
        cmocka_unit_test(statistics_past_their_limits_can_still_be_stored),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
