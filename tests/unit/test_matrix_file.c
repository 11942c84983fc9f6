#include "common/matrix_file.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

/* Rows 1 and 2 of columns 1 and 0, each after its number and one entry of padding. */
static const int32_t block[] = {1, -1, 11, 12, 0, -1, 1, 2};

static struct result_writer open_writer(struct matrix_layout layout)
{
    return (struct result_writer){
        {memfd_create("result", 0), 0, layout}, {ELEMENT_INT32, 2, 2, 4}, .first_row = 1};
}

static void a_result_lands_by_the_size_of_its_type_however_it_is_cut(void **state)
{
    (void)state;
    const int64_t size = sizeof block;
    for (int64_t piece = sizeof *block; piece <= size; piece += sizeof *block) {
        struct result_writer writer =
            open_writer((struct matrix_layout){3, 2, false, ELEMENT_INT32});
        struct error error;
        for (int64_t at = 0; at < size; at += piece)
            assert_true(result_writer_append(&writer, (const char *)block + at,
                                             smaller(piece, size - at), &error));
        int32_t found[8] = {0};
        const int32_t expected[8] = {0, 1, 2, 0, 0, 11, 12, 0};
        assert_true(
            matrix_file_read(&writer.file, (struct rectangle){0, 0, 3, 2}, found, 4, &error));
        assert_memory_equal(found, expected, sizeof found);
        assert_int_equal(lseek(writer.file.descriptor, 0, SEEK_END),
                         matrix_bytes(writer.file.layout));
        close(writer.file.descriptor);
    }
}

static void a_block_of_another_type_or_place_is_not_written(void **state)
{
    (void)state;
    const struct matrix_layout layouts[] = {
        {3, 2, false, ELEMENT_FLOAT64}, {3, 1, false, ELEMENT_INT32}, {2, 2, false, ELEMENT_INT32}};
    for (size_t i = 0; i < sizeof layouts / sizeof *layouts; i++) {
        struct result_writer writer = open_writer(layouts[i]);
        assert_false(result_writer_append(&writer, block, sizeof block, &(struct error){0}));
        assert_int_equal(lseek(writer.file.descriptor, 0, SEEK_END), 0);
        close(writer.file.descriptor);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_result_lands_by_the_size_of_its_type_however_it_is_cut),
        cmocka_unit_test(a_block_of_another_type_or_place_is_not_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
