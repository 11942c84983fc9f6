/* What the programs make of sizes, addresses, key files and cgroups. */
#include "common/machine.h"
#include "common/memory.h"
#include "common/paths.h"
#include "common/text.h"
#include "proto/address.h"
#include "proto/key.h"
#include "tests/unit/directory.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

static int enter_directory(void **state)
{
    char *path = *state = memory_format("%s/invgrid-test.XXXXXX", P_tmpdir);
    return mkdtemp(path) != NULL ? chdir(path) : -1;
}

static int remove_directory(void **state)
{
    directory_remove(*state);
    free(*state);
    return 0;
}

static void write_file(const char *path, const char *text)
{
    struct error error;
    assert_true(paths_make_parent(path, &error));
    FILE *file = fopen(path, "w");
    assert_true(file != NULL && fputs(text, file) >= 0 && fclose(file) == 0);
}

static void sizes_are_in_powers_of_1024(void **state)
{
    (void)state;
    int64_t bytes;
    struct error error;
    assert_true(text_parse_size("512M", &bytes, &error) && bytes == 512 << 20);
    assert_true(text_parse_size("1.5gib", &bytes, &error) && bytes == 3 << 29);
    assert_true(text_parse_size("4096", &bytes, &error) && bytes == 4096);
    const char *const wrong[] = {"", "M", "0", "-1G", "1X", "1 G", "nan", "inf", "0x10", "9E"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_false(text_parse_size(wrong[i], &bytes, &error));
}

static void rounding_carries_into_the_next_unit(void **state)
{
    (void)state;
    assert_string_equal(text_bytes(1023).text, "1023 B");
    assert_string_equal(text_bytes((1 << 20) - 1).text, "1.0 MiB");
    assert_string_equal(text_bytes(INT64_MAX).text, "8.0 EiB");
    assert_string_equal(text_duration(0.9999).text, "1.0 s");
    assert_string_equal(text_duration(119.7).text, "2 min 0 s");
    assert_string_equal(text_duration(7199).text, "2 h 0 min");
}

static void addresses_read_back_as_written(void **state)
{
    (void)state;
    const char *const pairs[][2] = {{"node7:80", "node7:80"},
                                    {"node7", "node7:7420"},
                                    {"[::1]:0", "[::1]:0"},
                                    {"fe80::1", "[fe80::1]:7420"}};
    const char *const wrong[] = {"",    ":80",  "a:",      "a:65536",
                                 "a:x", "[::1", "[::1]80", "http://a:1"};
    struct address address;
    struct error error;
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        assert_true(address_parse(pairs[i][0], COORDINATOR_PORT, &address, &error));
        assert_string_equal(address_format(&address).text, pairs[i][1]);
    }
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_false(address_parse(wrong[i], COORDINATOR_PORT, &address, &error));
}

static void key_is_private_and_never_replaced(void **state)
{
    (void)state;
    struct key first, again, other;
    struct error error;
    struct stat status;
    assert_true(key_create("a/b/key", &error) && key_load("a/b/key", &first, &error));
    assert_true(stat("a/b/key", &status) == 0 && (status.st_mode & 0777) == 0600);
    assert_true(key_create("a/b/key", &error) && key_load("a/b/key", &again, &error));
    assert_true(key_create("other", &error) && key_load("other", &other, &error));
    assert_memory_equal(&first, &again, sizeof first);
    assert_memory_not_equal(&first, &other, sizeof first);
    write_file("short", "0123abcd\n");
    assert_false(key_load("short", &first, &error));
}

static void tightest_cgroup_limit_counts_in_either_version(void **state)
{
    (void)state;
    write_file("unified", "0::/slurm/job\n");
    write_file("root/slurm/job/cpu.max", "250000 100000\n");
    write_file("root/slurm/job/memory.max", "max\n");
    write_file("root/slurm/cpu.max", "max 100000\n");
    write_file("root/slurm/memory.max", "5000\n");
    struct cgroup_limits limits = machine_cgroup_limits("unified", "root");
    assert_true(limits.cores == 3 && limits.memory == 5000);

    write_file("separate", "4:memory:/seen/from/outside\n2:cpu,cpuacct:/\n");
    write_file("root/memory/memory.limit_in_bytes", "7000\n");
    write_file("root/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    write_file("root/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    limits = machine_cgroup_limits("separate", "root");
    assert_true(limits.cores == INT64_MAX && limits.memory == 7000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_are_in_powers_of_1024),
        cmocka_unit_test(rounding_carries_into_the_next_unit),
        cmocka_unit_test(addresses_read_back_as_written),
        cmocka_unit_test(key_is_private_and_never_replaced),
        cmocka_unit_test(tightest_cgroup_limit_counts_in_either_version),
    };
    return cmocka_run_group_tests(tests, enter_directory, remove_directory);
}
