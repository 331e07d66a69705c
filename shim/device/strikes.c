/* Matching rules, with counts that a host's processes share. */
#include "shim/device/real.h"

static bool strikes(size_t index, struct match_context subject)
{
    subject.host = (uint32_t)real.host;
    subject.time_ns = real_now_ns();
    return rule_matches(&real.rules[index], &subject, &real.state->counts.seen[index],
                        hash64(real.seed, index));
}

bool real_rules_on_work(struct match_context subject, struct wr_faults *effects)
{
    bool struck = false;

    for (size_t i = 0; i < real.rule_count; i++)
        if (fault_kinds[real.rules[i].fault].target == TARGET_WORK && strikes(i, subject))
            wr_faults_add(effects, &real.rules[i], &struck);
    return struck;
}

const struct rule *real_rules_on(enum fault fault, struct match_context subject)
{
    const struct rule *first = NULL;

    for (size_t i = 0; i < real.rule_count; i++)
        if (real.rules[i].fault == fault && strikes(i, subject) && !first)
            first = &real.rules[i];
    if (first)
        real_fired(first, 0, 0);
    return first;
}

void real_fired(const struct rule *rule, uint32_t qpn, uint64_t wr_id)
{
    size_t index = (size_t)(rule - real.rules);

    if (!__atomic_fetch_add(&real.state->counts.fired[index], 1, __ATOMIC_RELAXED) &&
        !real.under_backend)
        warn("injected: %s", rule->text);
    trace_append(EVENT(fault, fault_kinds[rule->fault].name, .rule = index + 1, .qpn = qpn,
                       .wr_id = wr_id, .hits = fault_hits(rule->fault)));
}
