/* Matching rules, with counts that a host's processes share. */
#include "shim/real/real.h"

static bool strikes(size_t index, struct subject subject)
{
    subject.host = (uint32_t)real.host;
    subject.time_ns = real_now_ns();
    return rule_strikes(&real.rules[index], &subject, &real.state->seen[index],
                        scramble(real.seed, index));
}

bool real_rules_on_work(struct subject subject, struct effects *effects)
{
    bool struck = false;

    for (size_t i = 0; i < real.rule_count; i++)
        if (fault_kinds[real.rules[i].fault].target == TARGET_WORK && strikes(i, subject))
            effects_add(effects, &real.rules[i], &struck);
    return struck;
}

const struct rule *real_rules_on(enum fault fault, struct subject subject)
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

    if (!__atomic_fetch_add(&real.state->fired[index], 1, __ATOMIC_RELAXED) && !real.under_backend)
        warn("injected: %s", rule->text);
    trace_append(EVENT(fault, fault_kinds[rule->fault].name, index + 1, qpn, wr_id,
                       fault_hits(rule->fault)));
}
