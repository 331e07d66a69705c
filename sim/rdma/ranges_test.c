/* Sets of addresses, against an array of flags. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "sim/rdma/ranges.h"

enum { ADDRESSES = 96, MAX_LENGTH = 12, STEPS = 20000 };

static void a_set_agrees_with_flags(void **unused)
{
    struct range_set set = {0};
    bool flags[ADDRESSES + MAX_LENGTH] = {0};

    for (uint64_t step = 0; step < STEPS; step++) {
        uint64_t start = hash64(1, step) % ADDRESSES, length = 1 + hash64(2, step) % MAX_LENGTH;
        bool adding = hash64(3, step) % 2;

        assert_int_equal(ranges_contain(&set, start, start + length),
                         !memchr(flags + start, false, length));
        if (adding)
            ranges_add(&set, start, start + length);
        else
            assert_int_equal(ranges_remove(&set, start, start + length),
                             memchr(flags + start, true, length) != NULL);
        memset(flags + start, adding, length);
    }
    ranges_clear(&set);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_set_agrees_with_flags)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
