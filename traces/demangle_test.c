#include "traces/demangle.h"

#include "traces/base/base.h"
#include "traces/base/testing.h"

static void assert_demangles(const char *symbol, const char *expected)
{
    char *name = demangle(symbol);

    assert_non_null(name);
    assert_string_equal(name, expected);
    free(name);
}

static void names_keep_their_scope_and_lose_their_parameters(void **state)
{
    assert_demangles("_ZN5store4Pool4growEm", "store::Pool::grow");
    assert_demangles("_ZN5store4Pool4growEm.cold", "store::Pool::grow");
    assert_demangles("_ZN5store4pool4grow17h0123456789abcdefE", "store::pool::grow");
    assert_demangles("_RNvNtCs1234_5store4pool4grow", "store::pool::grow");
    assert_null(demangle("main"));
}

static void only_long_template_arguments_are_cut(void **state)
{
    char text[] = "Map<int>::find<std::pair<std::string const, std::vector<int> > >::operator<";

    assert_string_equal(shorten_templates(text), "Map<int>::find<...>::operator<");
}

static void a_users_trait_method_is_not_the_runtimes(void **state)
{
    assert_true(is_runtime_function("<alloc::boxed::Box<F> as core::ops::FnOnce>::call_once"));
    assert_false(is_runtime_function("<store::Pool as core::ops::Drop>::drop"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_keep_their_scope_and_lose_their_parameters),
        cmocka_unit_test(only_long_template_arguments_are_cut),
        cmocka_unit_test(a_users_trait_method_is_not_the_runtimes),
    };

    return cmocka_run_group_tests_name("demangle", tests, NULL, NULL);
}
