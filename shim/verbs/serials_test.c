#include "shim/verbs/serials.h"

#include <sys/wait.h>
#include <unistd.h>

#include "traces/base/basics.h"
#include "traces/base/testing.h"

enum { POSTS = 3, WRS = 40, SEEDS = 50 };

/* As when threads hand off in the middle of their lists. */
static void interleaved_posts_record_what_the_backend_got(void **state)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct wr_serials posts[POSTS] = {0};
        uint64_t given[POSTS][WRS], previous = serial_to_record(&posts[0], 0);
        size_t post = 0;

        for (uint64_t i = 0; i < WRS; i++) {
            if (hash64(seed, i) % 4 == 0)
                post = hash64(~seed, i) % POSTS;

            size_t index = posts[post].count;

            given[post][index] = serial_assign(&posts[post]);
            assert_int_equal(given[post][index], ++previous);
        }
        for (post = 0; post < POSTS; post++) {
            for (size_t i = 0; i < posts[post].count; i++)
                assert_int_equal(serial_to_record(&posts[post], i), given[post][i]);
            serials_free(&posts[post]);
        }
    }
}

static void a_forked_child_counts_from_one(void **state)
{
    const struct wr_serials none = {0};
    uint64_t before = serial_to_record(&none, 0);
    int status = 0;

    serials_start();

    pid_t child = fork();

    if (!child)
        _exit(serial_to_record(&none, 0) != 1);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_int_equal(serial_to_record(&none, 0), before + 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(interleaved_posts_record_what_the_backend_got),
        cmocka_unit_test(a_forked_child_counts_from_one),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
