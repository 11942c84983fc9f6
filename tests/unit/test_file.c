#include "common/file.h"
#include "formats/temporary.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    HEADER = 128,
    SIZE = (3 << 20) + 200
};

static void assert_zeroing_keeps_the_room(int descriptor)
{
    struct error error;
    struct stat before, after;
    char *bytes = malloc(SIZE), *expected = calloc(SIZE, 1);
    memset(bytes, 7, SIZE);
    memset(expected, 7, HEADER);
    assert_true(temporary_reserve(descriptor, SIZE, &error));
    assert_int_equal(fstat(descriptor, &before), 0);
    assert_true(file_write_at(descriptor, bytes, SIZE, 0, &error));
    assert_true(file_zero_from(descriptor, HEADER, &error));
    assert_int_equal(fstat(descriptor, &after), 0);
    assert_int_equal(after.st_size, SIZE);
    assert_true(after.st_blocks >= before.st_blocks);
    assert_true(file_read_at(descriptor, bytes, SIZE, 0, &error));
    assert_int_equal(memcmp(bytes, expected, SIZE), 0);
    free(bytes);
    free(expected);
    close(descriptor);
}

static void a_zeroed_file_keeps_its_room_on_disk(void **state)
{
    (void)state;
    assert_zeroing_keeps_the_room(temporary_spool(P_tmpdir, &(struct error){0}));
}

static void a_zeroed_file_keeps_its_room_in_memory(void **state)
{
    (void)state;
    assert_zeroing_keeps_the_room(memfd_create("file", MFD_CLOEXEC));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_zeroed_file_keeps_its_room_on_disk),
        cmocka_unit_test(a_zeroed_file_keeps_its_room_in_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
