/* How a worker tells a damaged scratch file from an output that cannot be written. */
#include "common/file.h"
#include "worker/scratch.h"

#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

/* One column: its number, then its entries. */
static const double column[] = {0, 1.5, 2.5};

/* Returns whether the request blames the scratch file. */
static bool write_fails_with_damage(const char *output, bool damaged)
{
    struct error error;
    struct stored_block block = {.scratch.descriptor = memfd_create("scratch", 0),
                                 .checksum = checksum_extend(0, column, sizeof column)};
    assert_true(file_write_at(block.scratch.descriptor, column, sizeof column, 0, &error));
    if (damaged)
        assert_true(file_write_at(block.scratch.descriptor, "x", 1, sizeof(double), &error));
    struct result_writer writer = {
        .file = {open(output, O_WRONLY), 0, {2, 1, false, ELEMENT_FLOAT64}},
        .shape = {ELEMENT_FLOAT64, 2, 1, 3}};
    struct disk_request request = {
        .operation = DISK_WRITE_OUTPUT, .block = &block, .context = &writer, .size = sizeof column};
    scratch_run(&request);
    assert_false(request.succeeded);
    close(writer.file.descriptor);
    close(block.scratch.descriptor);
    return request.checksum != block.checksum;
}

static void a_full_output_is_not_blamed_on_the_scratch_file(void **state)
{
    (void)state;
    assert_false(write_fails_with_damage("/dev/full", false));
}

static void a_damaged_scratch_file_is_not_written_out(void **state)
{
    (void)state;
    assert_true(write_fails_with_damage("/dev/null", true));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_full_output_is_not_blamed_on_the_scratch_file),
        cmocka_unit_test(a_damaged_scratch_file_is_not_written_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
