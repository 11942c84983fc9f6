#include "coordinator/job_store.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

struct fixture {
    char path[64];
    struct database *store;
    struct error error;
};

static struct database *open_on_boot(struct fixture *fixture, const char *boot)
{
    return job_store_open(fixture->path, (struct bytes){boot, strlen(boot)}, &fixture->error);
}

static int set_up(void **state)
{
    struct fixture *fixture = *state = memory_allocate(1, sizeof *fixture);
    strcpy(fixture->path, "/tmp/invgrid-store-XXXXXX");
    close(mkstemp(fixture->path));
    fixture->store = open_on_boot(fixture, "first");
    return fixture->store == NULL;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    job_store_close(fixture->store);
    unlink(fixture->path);
    free(fixture);
    return 0;
}

static void reopen(struct fixture *fixture, const char *boot)
{
    job_store_close(fixture->store);
    fixture->store = open_on_boot(fixture, boot);
    assert_non_null(fixture->store);
}

static void a_record_comes_back_as_it_was_saved(void **state)
{
    struct fixture *fixture = *state;
    struct job_record saved = {.id = 7,
                               .submission = {.token = UINT64_MAX, .name = "name"},
                               .checksums = {1, 2, UINT64_MAX},
                               .round = {.recipe = {METHOD_LU, .seed = UINT64_MAX - 1},
                                         .survey.numbers = {[SURVEY_NUMBERS - 1] = 0x1p-1070}},
                               .verdict.rcond = NAN},
                      loaded;
    ledger_worker(&saved.ledger, "a", "Haswell");
    job_store_save(fixture->store, &saved);
    reopen(fixture, "first");
    assert_int_equal(job_store_find_token(fixture->store, UINT64_MAX), 7);
    assert_true(job_store_load(fixture->store, 7, &loaded, &fixture->error));
    assert_string_equal(loaded.submission.name, "name");
    assert_memory_equal(loaded.checksums, saved.checksums, sizeof saved.checksums);
    assert_true(loaded.round.recipe.seed == UINT64_MAX - 1 && isnan(loaded.verdict.rcond));
    assert_true(loaded.round.survey.numbers[SURVEY_NUMBERS - 1] == 0x1p-1070);
    assert_string_equal(loaded.ledger.workers.items[0].blas_kernel, "Haswell");
    codec_release(&job_record_schema, &saved);
    codec_release(&job_record_schema, &loaded);
    assert_false(job_store_load(fixture->store, 8, &loaded, &fixture->error));
    assert_int_equal(fixture->error.status, STATUS_BAD_INPUT);
}

/* If this fails, a schema has changed other than at its end, and JOB_STORE_FORMAT must rise. */
static void a_record_of_format_1_can_be_read(void **state)
{
    (void)state;
    static const char bytes[] =
        "\x9c"                                         /* the record */
        "\x95\x09\x94\x01\x01\x00\x92\x92\x03\x03\x92" /* token 9; solve by LU, 3 x 3 and */
        "\x03\x02\xa1n\xa1u\x05"                       /* 3 x 2; name, user, looks */
        "\x02\x01\x90"                                 /* done, stored, no error */
        "\xcb\x40\0\0\0\0\0\0\0\xcb\x40\x08\0\0\0\0\0\0\xcb\0\0\0\0\0\0\0\0" /* the times */
        "\xc3\x93\x01\x02\x03\x92\x04\x02\x0b\x40"; /* checksums, round 2, edition, bytes */
    struct job_record record;
    struct error error;
    assert_true(
        codec_decode((struct bytes){bytes, sizeof bytes - 1}, &job_record_schema, &record, &error));
    const struct submission *submission = &record.submission;
    assert_true(submission->request.operation == OPERATION_SOLVE && submission->looks_size == 5);
    assert_true(submission->request.inputs[1].columns == 2 && strcmp(submission->user, "u") == 0);
    assert_true(record.state == JOB_DONE && record.result == RESULT_STORED && record.ended_at == 3);
    assert_true(record.checksums[UPLOAD_LOOKS] == 3 && record.round.number == 2);
    assert_true(record.edition == 11 && record.result_bytes == 64);
}

static void ids_that_a_power_failure_may_have_lost_are_skipped(void **state)
{
    struct fixture *fixture = *state;
    assert_int_equal(job_store_next_id(fixture->store), 1);
    reopen(fixture, "after a clean stop");
    assert_int_equal(job_store_next_id(fixture->store), 2);
    assert_true(database_commit(fixture->store, &fixture->error));

    database_close(fixture->store);
    fixture->store = open_on_boot(fixture, "after a clean stop");
    assert_int_equal(job_store_next_id(fixture->store), 3);
    assert_true(database_commit(fixture->store, &fixture->error));

    database_close(fixture->store);
    fixture->store = open_on_boot(fixture, "after a power failure");
    assert_int_equal(job_store_next_id(fixture->store), 4 + DATABASE_LOG_PAGES);
}

static void blocks_keep_their_order_and_acceptances_can_be_withdrawn(void **state)
{
    struct database *store = ((struct fixture *)*state)->store;
    const uint32_t order[] = {5, 2, 9};
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        job_store_add_block(store, 1,
                            &(struct stored_block){order[i], 1, 2, 3, {4, 5, 6}, 7, UINT64_MAX});
        job_store_accept(store, 1, &(struct acceptance){order[i], UINT64_MAX, {.halts = true}});
    }
    job_store_remove_block(store, 1, 9);
    job_store_accept(store, 1, &(struct acceptance){.chain = 2});
    stored_blocks blocks = job_store_blocks(store, 1);
    acceptances accepted = job_store_acceptances(store, 1);
    assert_true(blocks.count == 2 && blocks.items[0].index == 5 && blocks.items[1].index == 2);
    assert_true(blocks.items[1].shape.stride == 6 && blocks.items[1].checksum == UINT64_MAX);
    assert_true(accepted.count == 2 && accepted.items[1].chain == 9);
    assert_true(accepted.items[1].version == UINT64_MAX && accepted.items[1].outcome.halts);
    free(blocks.items);
    free(accepted.items);
}

static void a_failed_write_undoes_its_whole_transaction(void **state)
{
    struct fixture *fixture = *state;
    job_store_save(fixture->store, &(struct job_record){.id = 1});
    for (int twice = 0; twice < 2; twice++)
        job_store_add_block(fixture->store, 1, &(struct stored_block){0});
    job_store_save(fixture->store, &(struct job_record){.id = 2});
    assert_false(database_commit(fixture->store, &fixture->error));
    job_store_save(fixture->store, &(struct job_record){.id = 3});
    assert_true(database_commit(fixture->store, &fixture->error));
    job_ids ids = job_store_list(fixture->store, LIST_UNFINISHED, 0);
    assert_true(ids.count == 1 && ids.items[0] == 3);
    free(ids.items);
}

static void old_jobs_leave_the_lists_unless_they_hold_a_result(void **state)
{
    struct database *store = ((struct fixture *)*state)->store;
    job_store_save(store, &(struct job_record){1, .state = JOB_DONE, .result = RESULT_STORED});
    job_store_save(store, &(struct job_record){2, .state = JOB_RUNNING});
    for (uint64_t id = 3; id <= 3 + JOB_STORE_HISTORY; id++)
        job_store_save(store, &(struct job_record){id, .state = JOB_FAILED});
    job_ids shown = job_store_list(store, LIST_STATUS, 0);
    job_ids stale = job_store_list(store, LIST_BEYOND_HISTORY, 0);
    assert_int_equal(shown.count, 2 + JOB_STORE_LISTED_PAST);
    assert_true(shown.items[0] == 1 && shown.items[1] == 2);
    assert_int_equal(shown.items[shown.count - 1], 3 + JOB_STORE_HISTORY);
    assert_true(stale.count == 1 && stale.items[0] == 3);
    free(shown.items);
    free(stale.items);
}

#define STORE_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(a_record_comes_back_as_it_was_saved),
        cmocka_unit_test(a_record_of_format_1_can_be_read),
        STORE_TEST(ids_that_a_power_failure_may_have_lost_are_skipped),
        STORE_TEST(blocks_keep_their_order_and_acceptances_can_be_withdrawn),
        STORE_TEST(a_failed_write_undoes_its_whole_transaction),
        STORE_TEST(old_jobs_leave_the_lists_unless_they_hold_a_result),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
