#include "common/symmetry.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

enum {
    ORDER = 1100 /* more than one tile */
};

static bool is_symmetric(const struct matrix_file *file)
{
    bool symmetric = false;
    struct error error;
    assert_true(matrix_file_is_symmetric(file, &symmetric, &error));
    return symmetric;
}

static void set(const struct matrix_file *file, int64_t row, int64_t column, double value)
{
    struct error error;
    assert_true(matrix_file_write(file, (struct rectangle){row, column, 1, 1}, &value, 1, &error));
}

static void one_entry_anywhere_breaks_symmetry(void **state)
{
    (void)state;
    const int64_t places[][2] = {
        {1, 0}, {5, 700}, {ORDER - 1, 0}, {3, ORDER - 1}, {ORDER - 1, ORDER - 2}};
    struct matrix_file file = {
        memfd_create("matrix", 0), 128, {ORDER, ORDER, false, ELEMENT_FLOAT64}};
    set(&file, ORDER - 1, ORDER - 1, 1);
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        file.layout.row_major = i % 2;
        set(&file, places[i][0], places[i][1], 1e-300);
        assert_false(is_symmetric(&file));
        set(&file, places[i][1], places[i][0], 1e-300);
        assert_true(is_symmetric(&file));
    }
    file.layout.rows--;
    assert_false(is_symmetric(&file));
    close(file.descriptor);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(one_entry_anywhere_breaks_symmetry)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
