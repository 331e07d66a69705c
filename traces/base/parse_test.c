#include "traces/base/parse.h"

#include <string.h>

#include "traces/base/testing.h"

typedef bool parser(const char *text, uint64_t *value, struct errbuf *err);

static bool parse_1_to_255(const char *text, uint64_t *value, struct errbuf *err)
{
    return parse_number(text, 1, 255, value, err);
}

static void good_text_gives_its_value(void **state)
{
    static const struct {
        parser *parse;
        const char *text;
        uint64_t value;
    } cases[] = {
        {parse_1_to_255, "1", 1},
        {parse_1_to_255, "0XfF", 255},
        {parse_1_to_255, "010", 10},
        {parse_time, "1.5ms", 1500000},
        {parse_time, "40 US", 40000},
        {parse_time, "2m", 120000000000},
        {parse_time, ".5s", 500000000},
        {parse_time, "1.9ns", 1},
        {parse_size, "512", 512},
        {parse_size, "64k", 65536},
        {parse_size, "1.5GiB", 1610612736},
        {parse_speed, "2.5Gb/s", 2500},
        {parse_probability, "0.01", 10000000},
        {parse_probability, "100%", PROBABILITY_ONE},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        struct errbuf err;
        uint64_t value = 0;

        assert_true(cases[i].parse(cases[i].text, &value, &err));
        assert_int_equal(value, cases[i].value);
    }
}

static void bad_text_names_the_cause(void **state)
{
    static const struct {
        parser *parse;
        const char *text, *error;
    } cases[] = {
        {parse_1_to_255, "", "not a whole number"},
        {parse_1_to_255, "-1", "not a whole number"},
        {parse_1_to_255, "1x", "not a whole number"},
        {parse_1_to_255, "0", "not between 1 and 255"},
        {parse_1_to_255, "256", "not between 1 and 255"},
        {parse_time, "5", "has no unit"},
        {parse_time, "1,5s", "not a time"},
        {parse_time, "1.2.3s", "not a time"},
        {parse_time, "5mss", "the nearest is 'ms'"},
        {parse_size, "9223372036854775808", "too large"},
        {parse_size, "340282366920938463463374607431768211457", "too large"},
        {parse_speed, "25", "has no unit"},
        {parse_probability, "101%", "not between 0 and 1"},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        struct errbuf err;
        uint64_t value;

        assert_false(cases[i].parse(cases[i].text, &value, &err));
        if (!strstr(err.text, cases[i].error))
            fail_msg("'%s' gave: %s", cases[i].text, err.text);
    }
}

static void a_name_is_found_or_suggested(void **state)
{
    static const char *const names[] = {NULL, "kill", "stale-buffer", "state"};
    struct errbuf err;
    size_t index = 0;

    assert_true(parse_name("KILL", NAME_TABLE(names), "fault", &index, &err));
    assert_int_equal(index, 1);
    assert_false(parse_name("kil", NAME_TABLE(names), "fault", &index, &err));
    assert_string_equal(err.text, "unknown fault 'kil'; the nearest is 'kill'");
    assert_false(parse_name("buffer", NAME_TABLE(names), "fault", &index, &err));
    assert_non_null(strstr(err.text, "'stale-buffer'"));
}

static void errors_nest_and_hold_no_control_characters(void **state)
{
    struct errbuf err;

    assert_false(set_error(&err, "bad %s", "\033[2J\n"));
    assert_false(prefix_error(&err, "line %d", 3));
    assert_string_equal(err.text, "line 3: bad ?[2J?");
}

static void text_is_split_and_trimmed_in_place(void **state)
{
    char text[] = " \ta..b..c \n";

    assert_null(split_at(text, "="));
    assert_string_equal(trim(split_at(text, "..")), "b..c");
    assert_string_equal(trim(text), "a");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(good_text_gives_its_value),
        cmocka_unit_test(bad_text_names_the_cause),
        cmocka_unit_test(a_name_is_found_or_suggested),
        cmocka_unit_test(errors_nest_and_hold_no_control_characters),
        cmocka_unit_test(text_is_split_and_trimmed_in_place),
    };

    return cmocka_run_group_tests_name("parse", tests, NULL, NULL);
}
