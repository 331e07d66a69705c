/* The map of a process's code, over mappings that the test makes up. */
#include "sim/os/code_map.h"

#include "sim/os/os.h"
#include "traces/base/testing.h"

static struct mapping real[2];
static struct os_process os;
static struct process process = {.os = &os};
static unsigned readings;

void mappings_walk(const struct process *of, bool (*visit)(const struct mapping *, void *),
                   void *data)
{
    readings++;
    for (size_t i = 0; i < COUNT(real) && visit(&real[i], data); i++)
        continue;
}

static int set_up(void **state)
{
    real[0] = (struct mapping){0x1000, 0x5000, .executable = true, .path = "/old.so"};
    real[1] = (struct mapping){0x8000, 0x9000, .path = "/data"};
    code_map_read(&process, 0, UINT64_MAX);
    readings = 0;
    return 0;
}

static int tear_down(void **state)
{
    code_map_clear(&process);
    return 0;
}

static bool add_bytes(const struct mapping *mapping, void *bytes)
{
    *(uint64_t *)bytes += mapping->end - mapping->start;
    return true;
}

static void a_library_replaces_the_one_that_was_unloaded_there(void **state)
{
    assert_string_equal(code_map_find(&process, 0x2000)->path, "/old.so");
    assert_int_equal(readings, 0);
    real[0] = (struct mapping){0x2000, 0x3000, .executable = true, .path = "/new.so"};
    code_map_read(&process, 0x2000, 0x3000);
    assert_string_equal(code_map_find(&process, 0x2fff)->path, "/new.so");

    const struct mapping *rest = code_map_find(&process, 0x4000);

    assert_int_equal(0x4000 - rest->start + rest->offset, 0x3000);
}

static void looking_an_address_up_changes_no_walk(void **state)
{
    uint64_t bytes = 0;

    real[0] = (struct mapping){0x3000, 0x7000, .executable = true, .path = ""};
    assert_int_equal(code_map_find(&process, 0x6000)->end, 0x7000);
    assert_string_equal(code_map_find(&process, 0x8000)->path, "/data");
    assert_null(code_map_find(&process, 0x7000));
    code_map_walk(&process, add_bytes, &bytes);
    assert_int_equal(bytes, 0x4000);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {TEST(a_library_replaces_the_one_that_was_unloaded_there),
                                       TEST(looking_an_address_up_changes_no_walk)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
