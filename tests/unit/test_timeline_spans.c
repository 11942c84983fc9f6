#include "common/random.h"
#include "invctl/timeline_spans.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static struct timeline_spans spans_of_two_workers(double seconds)
{
    struct timeline_spans spans;
    json_t *report = json_pack("{s:f, s:[{}, {}]}", "total_seconds", seconds, "workers");
    timeline_spans_begin(&spans, report);
    json_decref(report);
    return spans;
}

static void a_million_tasks_become_few_spans_with_the_same_totals(void **state)
{
    (void)state;
    enum {
        TASKS = 1000000,
        KERNELS = 3
    };
    struct timeline_spans spans = spans_of_two_workers(TASKS);
    uint64_t seed = 1;
    int64_t unaccounted[2][KERNELS] = {{0}};
    for (int i = 0; i < TASKS; i++) {
        struct timeline_task task = {.end = i,
                                     .seconds = 1,
                                     .thread_seconds = 2,
                                     .worker = random_below(&seed, 2),
                                     .kernel = random_below(&seed, KERNELS)};
        timeline_spans_add(&spans, &task);
        unaccounted[task.worker][task.kernel]++;
    }
    assert_in_range(spans.all.count, 1, TIMELINE_SLICES * KERNELS);
    for (size_t i = 0; i < spans.all.count; i++) {
        const struct timeline_span *span = &spans.all.items[i];
        unaccounted[span->worker][span->kernel] -= span->tasks;
        assert_true(span->thread_seconds == 2 * (double)span->tasks);
        assert_true(span->end - span->start <= spans.slice_seconds + 1);
    }
    assert_memory_equal(unaccounted, (int64_t[2][KERNELS]){{0}}, sizeof unaccounted);
    timeline_spans_free(&spans);
}

static void a_recomputed_task_never_hides_among_first_attempts(void **state)
{
    (void)state;
    struct timeline_spans spans = spans_of_two_workers(1);
    for (int i = 0; i < 3; i++)
        timeline_spans_add(&spans, &(struct timeline_task){.end = 0.5, .attempt = i == 1});
    assert_int_equal(spans.all.count, 2);
    assert_int_equal(spans.all.items[1].attempt, 1);
    assert_int_equal(spans.all.items[1].tasks, 1);
    timeline_spans_free(&spans);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_million_tasks_become_few_spans_with_the_same_totals),
        cmocka_unit_test(a_recomputed_task_never_hides_among_first_attempts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
