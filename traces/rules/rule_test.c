#include "traces/rules/rule.h"

#include <stdio.h>
#include <string.h>

#include "traces/base/testing.h"

/* Which of the first twelve such WRs the rule matches, as a row of dots and crosses. */
static const char *match_row(const char *text, struct match_context context)
{
    static char row[13];
    struct errbuf err;
    struct rule rule;
    struct rule_counts counts = {0};

    assert_true(rule_parse(text, &rule, &err));
    for (size_t i = 0; i < sizeof(row) - 1; i++, context.time_ns += MILLISECOND)
        row[i] =
            rules_match(&(struct rule_set){&rule, 1}, &counts, rule.fault, &context) ? 'x' : '.';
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
        assert_string_equal(match_row(cases[i][0], write), cases[i][1]);
}

static void p_gives_that_share(void **state)
{
    const struct match_context context = {.reliable = true, .host = 1};
    struct errbuf err;
    struct rule rule;
    struct rule_counts counts = {0};
    uint64_t matches = 0;

    assert_true(rule_parse("drop-completion p=0.01", &rule, &err));
    for (int i = 0; i < 100000; i++)
        matches +=
            rules_match(&(struct rule_set){&rule, 1, 7}, &counts, rule.fault, &context) != NULL;
    assert_in_range(matches, 900, 1100);
}

static void bad_rules_say_what_is_wrong(void **state)
{
    static const char *const cases[][2] = {
        {"", "empty"},
        {"timeot", "'timeot'; the nearest is 'timeout'"},
        {"stale", "the nearest is 'stale-buffer'"},
        {"timeout hots=1", "'hots'; the nearest is 'host'"},
        {"timeout op=snd", "'snd'; the nearest is 'send'"},
        {"timeout op=recv", "does not apply to op=recv"},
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

struct fixture {
    struct rule rules[MAX_RULES];
    struct rule_set set;
    struct rule_counts counts;
};

static const struct match_context rc_send = {.reliable = true, .host = 1, .op = OP_SEND};

static void load(struct fixture *f, const char *text)
{
    char copy[RULE_TEXT_BYTES];
    struct errbuf err;

    *f = (struct fixture){.set.rules = f->rules};
    snprintf(copy, sizeof(copy), "%s", text);
    assert_true(rules_parse(copy, f->rules, &f->set.count, &err));
}

static void the_first_rule_wins_and_all_count(void **state)
{
    struct fixture f;

    load(&f, "packet-loss when=2; packet-duplicate;; packet-loss when=2..3; packet-loss host=2");
    assert_null(rules_match(&f.set, &f.counts, FAULT_PACKET_LOSS, &rc_send));
    assert_ptr_equal(rules_match(&f.set, &f.counts, FAULT_PACKET_LOSS, &rc_send), &f.rules[0]);
    assert_ptr_equal(rules_match(&f.set, &f.counts, FAULT_PACKET_LOSS, &rc_send), &f.rules[2]);
    assert_memory_equal(f.counts.seen, ((uint64_t[]){3, 0, 3, 0}), 4 * sizeof(uint64_t));
    assert_memory_equal(f.counts.matched, ((uint64_t[]){1, 0, 2, 0}), 4 * sizeof(uint64_t));
}

static void a_wr_gets_the_first_rule_of_each_kind(void **state)
{
    struct match_context ud_send = {.host = 1, .op = OP_SEND};
    struct wr_faults faults;
    struct fixture f;

    load(&f, "drop-completion when=1; drop-completion when=1..2; rnr-timeout; packet-loss");
    assert_true(rules_match_wr(&f.set, &f.counts, &rc_send, &faults));
    assert_ptr_equal(faults.rules[FAULT_DROP_COMPLETION], &f.rules[0]);
    assert_ptr_equal(faults.rules[FAULT_RNR_TIMEOUT], &f.rules[2]);
    assert_null(faults.rules[FAULT_PACKET_LOSS]);
    assert_true(rules_match_wr(&f.set, &f.counts, &ud_send, &faults));
    assert_ptr_equal(faults.rules[FAULT_DROP_COMPLETION], &f.rules[1]);
    assert_null(faults.rules[FAULT_RNR_TIMEOUT]);
    assert_false(rules_match_wr(&f.set, &f.counts, &ud_send, &faults));
}

static void of_several_faults_one_prevails(void **state)
{
    static const struct {
        const char *rules;
        enum ibv_wc_status status;
        uint64_t in_time; /* of 9 bytes */
    } cases[] = {
        {"error-completion status=LOC_LEN_ERR; corrupt-buffer", IBV_WC_LOC_LEN_ERR, 9},
        {"error-completion status=1; rnr-timeout; corrupt-buffer; torn-buffer",
         IBV_WC_RNR_RETRY_EXC_ERR, 4},
        {"rnr-timeout; timeout; torn-buffer; stale-buffer", IBV_WC_RETRY_EXC_ERR, 0},
    };
    enum ibv_wc_status status = IBV_WC_SUCCESS;
    struct wr_faults faults;
    struct fixture f;

    for (size_t i = 0; i < COUNT(cases); i++) {
        load(&f, cases[i].rules);
        assert_true(rules_match_wr(&f.set, &f.counts, &rc_send, &faults));
        assert_non_null(wr_failure_fault(&faults, &status));
        assert_int_equal(status, cases[i].status);
        assert_int_equal(bytes_in_time(wr_data_fault(&faults), 9), cases[i].in_time);
    }
    load(&f, "late-read for=1ms");
    assert_true(rules_match_wr(&f.set, &f.counts, &rc_send, &faults));
    assert_null(wr_failure_fault(&faults, &status));
    assert_null(wr_data_fault(&faults));
}

/* A bit for each of 64 packets that a rule with p=0.5 matches. */
static uint64_t coin_flips(uint64_t seed, uint32_t host)
{
    struct fixture f;
    uint64_t flips = 0;

    load(&f, "packet-loss p=0.5");
    f.set.seed = seed;
    for (int i = 0; i < 64; i++)
        flips = flips << 1 | !!rules_match(&f.set, &f.counts, FAULT_PACKET_LOSS,
                                           &(struct match_context){.host = host});
    return flips;
}

static void p_depends_on_the_seed_and_the_host(void **state)
{
    assert_int_equal(coin_flips(1, 1), coin_flips(1, 1));
    assert_int_not_equal(coin_flips(1, 1), coin_flips(2, 1));
    assert_int_not_equal(coin_flips(1, 1), coin_flips(1, 2));
}

static void each_kind_is_consistent(void **state)
{
    for (const struct fault_kind *kind = fault_kinds; kind < fault_kinds + FAULTS; kind++) {
        assert_true(kind->backends & IN_SIM);
        assert_int_equal(kind->ops != 0, kind->target == TARGET_WR);
        assert_true(kind->is_data_fault ? kind->hits == HITS_DATA : kind->late == LATE_NONE);
        assert_int_equal(kind->fails_wr, kind->status || kind->needs & BIT(KEY_STATUS));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(selectors_pick_their_matches),
        cmocka_unit_test(p_gives_that_share),
        cmocka_unit_test(bad_rules_say_what_is_wrong),
        cmocka_unit_test(the_first_rule_wins_and_all_count),
        cmocka_unit_test(a_wr_gets_the_first_rule_of_each_kind),
        cmocka_unit_test(of_several_faults_one_prevails),
        cmocka_unit_test(p_depends_on_the_seed_and_the_host),
        cmocka_unit_test(each_kind_is_consistent),
    };

    return cmocka_run_group_tests_name("rules", tests, NULL, NULL);
}
