/* Deciding whether a rule strikes. */

#include "traces/rules/rule.h"

enum hits fault_hits(enum fault fault)
{
    if (fault == FAULT_FAIL_CALL)
        return HITS_CALL;
    if (is_data_fault(fault) || fault == FAULT_LATE_READ)
        return HITS_DATA;
    if (fault <= FAULT_DUPLICATE_COMPLETION || fault == FAULT_LOST_NOTIFICATION ||
        fault == FAULT_SPURIOUS_NOTIFICATION)
        return HITS_COMPLETION;
    return fault_kinds[fault].target == TARGET_WORK ? HITS_WORK : HITS_PATH;
}

void wr_faults_add(struct wr_faults *effects, const struct rule *rule, bool *any)
{
    if (!*any)
        *effects = (struct wr_faults){0};
    if (!effects->rules[rule->fault])
        effects->rules[rule->fault] = rule;
    *any = true;
}

const struct rule *wr_data_fault(const struct wr_faults *effects)
{
    const struct rule *const *rules = effects->rules;

    return rules[FAULT_STALE_BUFFER] ?: rules[FAULT_TORN_BUFFER] ?: rules[FAULT_CORRUPT_BUFFER];
}

const struct rule *wr_failure_fault(const struct wr_faults *effects, enum ibv_wc_status *status)
{
    const struct rule *const *rules = effects->rules;
    const struct rule *rule = rules[FAULT_TIMEOUT] ?: rules[FAULT_RNR_TIMEOUT] ?: rules[FAULT_ERROR_COMPLETION];

    if (rule && rule->fault == FAULT_ERROR_COMPLETION)
        *status = (enum ibv_wc_status)rule->outcome;
    else if (rule)
        *status = rule->fault == FAULT_TIMEOUT ? IBV_WC_RETRY_EXC_ERR : IBV_WC_RNR_RETRY_EXC_ERR;
    return rule;
}

uint64_t bytes_in_time(const struct rule *data_fault, uint64_t length)
{
    if (data_fault->fault == FAULT_STALE_BUFFER)
        return 0;
    return data_fault->fault == FAULT_TORN_BUFFER ? length / 2 : length;
}

static bool selects(const struct rule *rule, const struct match_context *subject)
{
    const struct fault_kind *kind = &fault_kinds[rule->fault];
    uint64_t until_ns = kind->span == SPAN_WINDOW ? time_after(rule->at_ns, rule->for_ns) : NEVER;

    return (!kind->needs_rc || subject->reliable) && (!rule->to || rule->to == subject->to) &&
           (!rule->host || rule->host == subject->host) && (!rule->qp || rule->qp == subject->qp) &&
           (!rule->call || rule->call == subject->call) &&
           (!rule->ops || rule->ops >> subject->op & 1) && subject->size >= rule->size_min &&
           subject->size <= rule->size_max && subject->time_ns >= rule->at_ns &&
           subject->time_ns < until_ns;
}

bool rule_matches(const struct rule *rule, const struct match_context *subject, uint64_t *seen,
                  uint64_t stream)
{
    if (!selects(rule, subject))
        return false;

    uint64_t number = __atomic_add_fetch(seen, 1, __ATOMIC_RELAXED);

    return number >= rule->first && number <= rule->last &&
           (number - rule->first) % rule->step == 0 &&
           hash64(hash64(stream, subject->host), number) % SECOND < rule->chance;
}

static bool takes(const struct rule_set *set, struct rule_counts *counts, size_t index,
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

    for (size_t i = 0; i < set->count; i++)
        if (fault_kinds[set->rules[i].fault].target == TARGET_WORK &&
            takes(set, counts, i, context))
            wr_faults_add(faults, &set->rules[i], &any);
    return any;
}

const struct rule *rules_match(const struct rule_set *set, struct rule_counts *counts,
                               enum fault fault, const struct match_context *context)
{
    const struct rule *first = NULL;

    for (size_t i = 0; i < set->count; i++)
        if (set->rules[i].fault == fault && takes(set, counts, i, context) && !first)
            first = &set->rules[i];
    return first;
}
