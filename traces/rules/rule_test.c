#include "traces/rules/rule.h"

#include <string.h>

#include "traces/base/testing.h"

/* Which of the first twelve such subjects the rule strikes, as a row of dots and crosses. */
static const char *strikes(const char *text, struct match_context subject)
{
    static char row[13];
    struct errbuf err;
    struct rule rule;
    uint64_t seen = 0;

    assert_true(rule_parse(text, &rule, &err));
    for (size_t i = 0; i < sizeof(row) - 1; i++, subject.time_ns += MILLISECOND)
        row[i] = rule_matches(&rule, &subject, &seen, 1) ? 'x' : '.';
    return row;
}

static void selectors_pick_their_matches(void **state)
{
    static const char *const cases[][2] = {
        {"timeout", "xxxxxxxxxxxx"},
        {"timeout when=3", "..x........."},
        {"timeout when=3+", "..xxxxxxxxxx"},
        {"timeout when=3+4", "..x...x...x."},
        {"timeout when=2..5", ".xxxx......."},
        {"timeout when=2..8+3", ".x..x..x...."},
        {"TIMEOUT\tHost=2  OP=Write qp=1", "xxxxxxxxxxxx"},
        {"timeout host=1", "............"},
        {"timeout qp=2", "............"},
        {"timeout op=send", "............"},
        {"timeout op=send|write", "xxxxxxxxxxxx"},
        {"timeout size=4K", "xxxxxxxxxxxx"},
        {"timeout size=..4095", "............"},
        {"timeout size=1K..", "xxxxxxxxxxxx"},
        {"timeout at=2ms for=3ms", "..xxx......."},
        {"timeout at=1.5ms when=2", "...x........"},
        {"stale-buffer at=2ms for=3ms", "..xxxxxxxxxx"},
        {"timeout p=0", "............"},
    };
    const struct match_context write = {
        .reliable = true, .host = 2, .qp = 1, .op = OP_WRITE, .size = 4096};

    for (size_t i = 0; i < COUNT(cases); i++)
        assert_string_equal(strikes(cases[i][0], write), cases[i][1]);
}

static void a_chance_is_kept_to(void **state)
{
    const struct match_context subject = {.reliable = true, .host = 1};
    struct errbuf err;
    struct rule rule;
    uint64_t seen = 0, struck = 0;

    assert_true(rule_parse("drop-completion p=0.01", &rule, &err));
    for (int i = 0; i < 100000; i++)
        struck += rule_matches(&rule, &subject, &seen, 7);
    assert_in_range(struck, 900, 1100);
}

static void bad_rules_say_what_is_wrong(void **state)
{
    static const char *const cases[][2] = {
        {"", "empty"},
        {"timeot", "'timeot'; the nearest is 'timeout'"},
        {"stale", "the nearest is 'stale-buffer'"},
        {"timeout hots=1", "'hots'; the nearest is 'host'"},
        {"timeout op=snd", "'snd'; the nearest is 'send'"},
        {"timeout op=recv", "cannot strike op=recv"},
        {"timeout when=0", "'0' is not between 1"},
        {"timeout when=5..2", "'2' is not between 5"},
        {"timeout when=-1", "not a whole number"},
        {"timeout when", "needs a value"},
        {"timeout host=1 host=2", "twice"},
        {"timeout at=5", "no unit"},
        {"timeout at=1,5s", "not a time"},
        {"timeout at=99999999999h", "too large"},
        {"timeout p=1.5", "between 0 and 1"},
        {"timeout size=9..3", "backwards"},
        {"timeout optional=1", "takes no value"},
        {"port-down op=send", "takes no 'op'"},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        struct errbuf err;
        struct rule rule;

        assert_false(rule_parse(cases[i][0], &rule, &err));
        if (!strstr(err.text, cases[i][1]))
            fail_msg("'%s' gave: %s", cases[i][0], err.text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(selectors_pick_their_matches),
                                       cmocka_unit_test(a_chance_is_kept_to),
                                       cmocka_unit_test(bad_rules_say_what_is_wrong)};

    return cmocka_run_group_tests_name("rules", tests, NULL, NULL);
}
