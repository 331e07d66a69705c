/* Deciding whether a rule strikes. */

#include "shim/faults/rule.h"

enum rule_op rule_op_of(uint32_t wr_opcode)
{
    switch (wr_opcode) {
    case IBV_WR_SEND:
    case IBV_WR_SEND_WITH_IMM:
    case IBV_WR_SEND_WITH_INV:
        return OP_SEND;
    case IBV_WR_RDMA_WRITE:
    case IBV_WR_RDMA_WRITE_WITH_IMM:
    case IBV_WR_ATOMIC_WRITE:
        return OP_WRITE;
    case IBV_WR_RDMA_READ:
        return OP_READ;
    case IBV_WR_ATOMIC_CMP_AND_SWP:
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
        return OP_ATOMIC;
    default:
        return OP_OTHER;
    }
}

enum hits fault_hits(enum fault fault)
{
    if (fault == FAULT_FAIL_CALL)
        return HITS_CALL;
    if (spoils_data(fault) || fault == FAULT_LATE_READ)
        return HITS_DATA;
    if (fault <= FAULT_DUPLICATE_COMPLETION || fault == FAULT_LOST_NOTIFICATION ||
        fault == FAULT_SPURIOUS_NOTIFICATION)
        return HITS_COMPLETION;
    return fault_kinds[fault].target == TARGET_WORK ? HITS_WORK : HITS_PATH;
}

void effects_add(struct effects *effects, const struct rule *rule, bool *any)
{
    if (!*any)
        *effects = (struct effects){0};
    if (!effects->rules[rule->fault])
        effects->rules[rule->fault] = rule;
    *any = true;
}

const struct rule *spoiler_among(const struct effects *effects)
{
    const struct rule *const *rules = effects->rules;

    return rules[FAULT_STALE_BUFFER] ?: rules[FAULT_TORN_BUFFER] ?: rules[FAULT_CORRUPT_BUFFER];
}

const struct rule *failure_among(const struct effects *effects, enum ibv_wc_status *status)
{
    const struct rule *const *rules = effects->rules;
    const struct rule *rule = rules[FAULT_TIMEOUT] ?: rules[FAULT_RNR_TIMEOUT] ?: rules[FAULT_ERROR_COMPLETION];

    if (rule && rule->fault == FAULT_ERROR_COMPLETION)
        *status = (enum ibv_wc_status)rule->outcome;
    else if (rule)
        *status = rule->fault == FAULT_TIMEOUT ? IBV_WC_RETRY_EXC_ERR : IBV_WC_RNR_RETRY_EXC_ERR;
    return rule;
}

uint64_t bytes_in_time(const struct rule *spoiler, uint64_t length)
{
    if (spoiler->fault == FAULT_STALE_BUFFER)
        return 0;
    return spoiler->fault == FAULT_TORN_BUFFER ? length / 2 : length;
}

static bool selects(const struct rule *rule, const struct subject *subject)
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

bool rule_strikes(const struct rule *rule, const struct subject *subject, uint64_t *seen,
                  uint64_t stream)
{
    if (!selects(rule, subject))
        return false;

    uint64_t number = __atomic_add_fetch(seen, 1, __ATOMIC_RELAXED);

    return number >= rule->first && number <= rule->last &&
           (number - rule->first) % rule->step == 0 &&
           scramble(scramble(stream, subject->host), number) % SECOND < rule->chance;
}
