#include "traces/rules/match.h"

#include <assert.h>

/* `any` starts false, and says whether `faults` has been cleared. */
static void wr_faults_add(struct wr_faults *faults, const struct rule *rule, bool *any)
{
    if (!*any)
        *faults = (struct wr_faults){0};
    if (!faults->rules[rule->fault])
        faults->rules[rule->fault] = rule;
    *any = true;
}

/* Of two rules, the one whose kind has precedence. The first may be NULL. */
static const struct rule *prevailing(const struct rule *a, const struct rule *b)
{
    return a && fault_kinds[a->fault].precedence > fault_kinds[b->fault].precedence ? a : b;
}

const struct rule *wr_data_fault(const struct wr_faults *faults)
{
    const struct rule *rule = NULL;

    for (size_t fault = 0; fault < FAULTS; fault++)
        if (faults->rules[fault] && fault_kinds[fault].is_data_fault)
            rule = prevailing(rule, faults->rules[fault]);
    return rule;
}

const struct rule *wr_failure_fault(const struct wr_faults *faults, enum ibv_wc_status *status)
{
    const struct rule *rule = NULL;

    for (size_t fault = 0; fault < FAULTS; fault++)
        if (faults->rules[fault] && fault_kinds[fault].fails_wr)
            rule = prevailing(rule, faults->rules[fault]);
    if (rule)
        *status = rule_has_key(rule, KEY_STATUS) ? (enum ibv_wc_status)rule->outcome
                                                 : fault_kinds[rule->fault].status;
    return rule;
}

uint64_t bytes_in_time(const struct rule *data_fault, uint64_t length)
{
    enum late_part late = fault_kinds[data_fault->fault].late;

    if (late == LATE_ALL)
        return 0;
    return late == LATE_SECOND_HALF ? length / 2 : length;
}

static bool selectors_match(const struct rule *rule, const struct match_context *context)
{
    const struct fault_kind *kind = &fault_kinds[rule->fault];
    uint64_t until_ns = kind->span == SPAN_WINDOW ? time_after(rule->at_ns, rule->for_ns) : NEVER;

    return (!kind->needs_rc || context->reliable) && (!rule->to || rule->to == context->to) &&
           (!rule->host || rule->host == context->host) && (!rule->qp || rule->qp == context->qp) &&
           rule_covers_port(rule, context->device, context->port) &&
           (!rule->call || rule->call == context->call) &&
           (!rule->ops || rule->ops >> context->op & 1) && context->size >= rule->size_min &&
           context->size <= rule->size_max && context->time_ns >= rule->at_ns &&
           context->time_ns < until_ns;
}

/* `seen` is the rule's count on the context's host, and `stream` is its own seed for p=. */
static bool rule_matches(const struct rule *rule, const struct match_context *context,
                         uint64_t *seen, uint64_t stream)
{
    if (!selectors_match(rule, context))
        return false;

    uint64_t number = __atomic_add_fetch(seen, 1, __ATOMIC_RELAXED);

    return number >= rule->first && number <= rule->last &&
           (number - rule->first) % rule->step == 0 &&
           hash64(hash64(stream, context->host), number) % PROBABILITY_ONE < rule->chance;
}

static bool match_and_count(const struct rule_set *set, struct rule_counts *counts, size_t index,
                            const struct match_context *context)
{
    if (!rule_matches(&set->rules[index], context, &counts->seen[index], hash64(set->seed, index)))
        return false;
    __atomic_add_fetch(&counts->matched[index], 1, __ATOMIC_RELAXED);
    return true;
}

bool rules_match_wr(const struct rule_set *set, struct rule_counts *counts,
                    const struct match_context *context, struct wr_faults *faults)
{
    bool any = false;

    assert(set->count <= MAX_RULES);
    for (size_t i = 0; i < set->count; i++)
        if (fault_kinds[set->rules[i].fault].target == TARGET_WR &&
            match_and_count(set, counts, i, context))
            wr_faults_add(faults, &set->rules[i], &any);
    return any;
}

const struct rule *rules_match(const struct rule_set *set, struct rule_counts *counts,
                               enum fault fault, const struct match_context *context)
{
    const struct rule *first = NULL;

    assert(set->count <= MAX_RULES);
    for (size_t i = 0; i < set->count; i++)
        if (set->rules[i].fault == fault && match_and_count(set, counts, i, context) && !first)
            first = &set->rules[i];
    return first;
}
