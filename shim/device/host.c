/* The host's clock, and its use of the rule matcher. */
#include <assert.h>
#include <unistd.h>

#include "shim/device/device.h"

/* The process that started the clock. It alone reports the rules that never fired. */
static pid_t reporter;

void host_start_clock(void)
{
    uint64_t unset = 0;

    if (__atomic_compare_exchange_n(&settings.state->began_ns, &unset, monotonic_ns(), false,
                                    __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        reporter = getpid();
}

uint64_t host_now_ns(void)
{
    uint64_t began_ns = __atomic_load_n(&settings.state->began_ns, __ATOMIC_RELAXED);

    return began_ns ? monotonic_ns() - began_ns : 0;
}

static struct rule_set all_rules(void)
{
    return (struct rule_set){settings.rules, settings.rule_count, settings.seed};
}

static void add_host_and_time(struct match_context *context)
{
    context->host = (uint32_t)settings.host;
    context->time_ns = host_now_ns();
}

bool host_match_wr(struct match_context context, struct wr_faults *faults)
{
    struct rule_set set = all_rules();

    add_host_and_time(&context);
    return rules_match_wr(&set, &settings.state->counts, &context, faults);
}

const struct rule *host_match_and_fire(enum fault fault, struct match_context context)
{
    struct rule_set set = all_rules();

    if (!settings.has_rule_for[fault]) /* every poll comes here, and need not read the clock */
        return NULL;
    add_host_and_time(&context);

    const struct rule *rule = rules_match(&set, &settings.state->counts, fault, &context);

    if (rule)
        host_rule_fired(rule, 0, 0, 0);
    return rule;
}

void host_rule_fired(const struct rule *rule, uint32_t qpn, uint64_t wr_id, uint64_t serial)
{
    size_t index = (size_t)(rule - settings.rules);

    assert(index < settings.rule_count);
    if (!__atomic_fetch_add(&settings.state->counts.fired[index], 1, __ATOMIC_RELAXED) &&
        !settings.supervised)
        warn("injected: %s", rule->text);
    trace_append(EVENT(fault, fault_kinds[rule->fault].name, .rule = index + 1, .qpn = qpn,
                       .wr_id = wr_id, .hits = fault_hits(rule->fault), .serial = serial));
}

__attribute__((destructor)) static void report_unfired(void)
{
    for (size_t i = 0; reporter && reporter == getpid() && i < settings.rule_count; i++) {
        const struct rule *rule = &settings.rules[i];

        if (!settings.state->counts.fired[i] && !rule_has_key(rule, KEY_OPTIONAL) &&
            (!rule->host || rule->host == settings.host))
            warn("the rule '%s' never fired", rule->text);
    }
}
