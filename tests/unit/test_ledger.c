#include "coordinator/store/ledger.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

static void compute_time_spans_only_the_arithmetic(void **state)
{
    (void)state;
    struct ledger ledger = {0};
    int worker = ledger_worker(&ledger, "a", "Haswell");
    ledger_add_task(&ledger, worker, 2, &(struct trace){.seconds = 1, .thread_seconds = 1}, 1);
    ledger_add_task(&ledger, worker, 2, &(struct trace){.flops = 5, .seconds = 1}, 4);
    ledger_add_task(
        &ledger, worker, 2,
        &(struct trace){
            .attempt = ATTEMPT_RECOMPUTED, .flops = 7, .seconds = 4, .thread_seconds = 8},
        6);
    ledger_add_task(&ledger, worker, 2, &(struct trace){.seconds = 1}, 9);
    assert_true(ledger.compute_start == 2 && ledger.compute_end == 6);
    assert_true(ledger.flops_executed == 12 && ledger.workers.items[worker].busy_seconds == 4.5);
    assert_int_equal(ledger.recomputed, 1);
    assert_int_equal(ledger.workers.items[worker].tasks, 4);
    codec_release(&ledger_schema, &ledger);
}

static void traffic_adds_up_for_each_pair(void **state)
{
    (void)state;
    struct ledger ledger = {0};
    int a = ledger_worker(&ledger, "a", ""), b = ledger_worker(&ledger, "b", "");
    assert_int_equal(ledger_worker(&ledger, "a", ""), a);
    ledger_add_traffic(&ledger, LEDGER_COORDINATOR, b, 1);
    ledger_add_traffic(&ledger, a, b, 20);
    ledger_add_traffic(&ledger, a, b, 300);
    ledger_add_traffic(&ledger, a, LEDGER_COORDINATOR, 4000);
    assert_int_equal(ledger.workers.items[a].bytes_sent, 4320);
    assert_int_equal(ledger.workers.items[b].bytes_received, 321);
    assert_int_equal(ledger.workers.items[b].sources.count, 2);
    assert_int_equal(ledger.workers.items[b].sources.items[1].bytes, 320);
    assert_int_equal(ledger.coordinator_sources.items[0].bytes, 4000);
    codec_release(&ledger_schema, &ledger);
}

static void a_wait_lasts_until_its_reason_changes(void **state)
{
    (void)state;
    struct ledger ledger = {0};
    const char *reasons[] = {"the upload", "the upload", "a worker", NULL, NULL, "a worker"};
    for (size_t i = 0; i < COUNT_OF(reasons); i++)
        ledger_set_wait(&ledger, reasons[i], (double)i);
    const struct ledger_wait *waits = ledger.waits.items;
    assert_int_equal(ledger.waits.count, 3);
    assert_true(waits[0].end == 2 && waits[1].start == 2 && waits[1].end == 3);
    assert_true(waits[2].start == 5);
    codec_release(&ledger_schema, &ledger);
}

static void a_ledger_past_its_limits_can_still_be_stored(void **state)
{
    (void)state;
    struct ledger ledger = {0}, copy;
    for (int i = 0; i < LEDGER_WORKER_LIMIT + 10; i++) {
        char name[16];
        snprintf(name, sizeof name, "%d", i);
        ledger_add_traffic(&ledger, ledger_worker(&ledger, name, ""), LEDGER_COORDINATOR, 1);
        ledger_set_wait(&ledger, name, i);
        ledger_add_note(&ledger, name, i);
    }
    codec_buffer buffer = {0};
    struct error error;
    codec_encode(&buffer, &ledger_schema, &ledger);
    assert_true(
        codec_decode((struct bytes){buffer.items, buffer.count}, &ledger_schema, &copy, &error));
    assert_int_equal(copy.workers.items[LEDGER_WORKER_LIMIT - 1].bytes_sent, 11);
    assert_int_equal(copy.waits.count, LEDGER_WAIT_LIMIT);
    assert_int_equal(copy.notes.count, LEDGER_NOTE_LIMIT);
    free(buffer.items);
    codec_release(&ledger_schema, &ledger);
    codec_release(&ledger_schema, &copy);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(compute_time_spans_only_the_arithmetic),
        cmocka_unit_test(traffic_adds_up_for_each_pair),
        cmocka_unit_test(a_wait_lasts_until_its_reason_changes),
        cmocka_unit_test(a_ledger_past_its_limits_can_still_be_stored),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
