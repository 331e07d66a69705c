#include "traces/fields.h"

#include "traces/base/testing.h"
#include "traces/filter.h"
#include "traces/print.h"

static void fields_are_those_of_the_rows(void **state)
{
    for (int kind = 1; kind < EVENT_KINDS; kind++) {
        char *row = NULL;
        size_t slot = 0;

        for (const struct field_info *field = event_fields(kind); field->name; field++) {
            str_appendf(&row, "%s%s%s%s", row ? " " : "", field->name, *field->type ? ":" : "",
                        field->type);
            if (field_has_type(field, "errno"))
                assert_int_equal(slot, 0); /* event_error() depends on it */
            if (!field_has_type(field, "text"))
                assert_int_equal(field->index, slot++);
        }
        assert_string_equal(row ?: "", event_rows[kind].fields);
        free(row);
    }
}

static void a_serial_is_no_difference(void **state)
{
    const struct event *post = EVENT(ibv_post_send, NULL, .length = 8, .serial = 5);
    const struct event *longer = EVENT(ibv_post_send, NULL, .length = 9, .serial = 5);
    const struct event *later = EVENT(ibv_post_send, NULL, .length = 8, .serial = 6);
    struct event old = *EVENT(ibv_post_send, NULL, .length = 8);

    old.count--;
    assert_true(event_fields_equal(post, later));
    assert_true(event_fields_equal(post, &old));
    assert_false(event_fields_equal(post, longer));
    assert_int_equal(event_essence(post), event_essence(later));
    assert_int_equal(event_essence(post), event_essence(&old));
    assert_int_not_equal(event_essence(post), event_essence(longer));
}

static void an_address_is_a_difference_but_not_in_essence(void **state)
{
    const struct event *a = EVENT(ibv_reg_mr, NULL, .addr = 4096, .pd = 1);
    const struct event *b = EVENT(ibv_reg_mr, NULL, .addr = 8192, .pd = 2);

    assert_false(event_fields_equal(a, b));
    assert_int_equal(event_essence(a), event_essence(b));
    assert_int_not_equal(event_essence(a), event_essence(EVENT(ibv_reg_mr, NULL, .access = 1)));
}

static void a_serial_is_shown_only_in_json(void **state)
{
    const struct event *post = EVENT(ibv_post_recv, NULL, .qpn = 17, .length = 8, .serial = 5);
    char line[256] = "";
    FILE *out = fmemopen(line, sizeof(line), "w");

    fields_print(out, post);
    fclose(out);
    assert_string_equal(line, "ibv_post_recv qpn=0x11 wr_id=0x0 length=8 addr=0x0 lkey=0x0");
    out = fmemopen(line, sizeof(line), "w");
    fields_print_json(out, post, true);
    fclose(out);
    assert_non_null(strstr(line, "\"serial\":5"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fields_are_those_of_the_rows),
        cmocka_unit_test(a_serial_is_no_difference),
        cmocka_unit_test(an_address_is_a_difference_but_not_in_essence),
        cmocka_unit_test(a_serial_is_shown_only_in_json),
    };

    return cmocka_run_group_tests_name("fields", tests, NULL, NULL);
}
