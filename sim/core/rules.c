#include "sim/core/rules.h"

#include <inttypes.h>

#include "sim/core/journal.h"
#include "sim/core/result.h"

static struct tally {
    const struct rule *rule;
    uint64_t *seen; /* by host */
    uint64_t struck, fired;
    struct timer timer;
    bool in_effect;
} * tallies;

static host_striker *striker;

static void strike_hosts(struct timer *timer)
{
    struct tally *tally = CONTAINER_OF(timer, struct tally, timer);
    const struct rule *rule = tally->rule;

    tally->in_effect = !tally->in_effect;
    for (uint32_t i = 0; i < run->host_count; i++)
        if ((!rule->host || rule->host == i + 1) && striker(rule, &hosts[i], tally->in_effect) &&
            tally->in_effect)
            rule_fired(rule, i + 1, 0, 0);
    if (tally->in_effect)
        timer_arm(&timeline, timer, time_after(now(), rule->for_ns));
}

void rules_start(host_striker *strike)
{
    striker = strike;
    tallies = xzalloc(run->rule_count * sizeof(*tallies));
    for (size_t i = 0; i < run->rule_count; i++) {
        const struct rule *rule = &run->rules[i];

        tallies[i] = (struct tally){rule, xzalloc(run->host_count * sizeof(uint64_t)),
                                    .timer = {.fire = strike_hosts, .external = true}};
        if (fault_kinds[rule->fault].target == TARGET_HOST)
            timer_arm(&timeline, &tallies[i].timer, rule->at_ns);
    }
}

static bool strikes(size_t index, struct match_context subject)
{
    struct tally *tally = &tallies[index];

    subject.time_ns = now();

    bool struck = rule_matches(tally->rule, &subject, &tally->seen[subject.host - 1],
                               hash64(run->seed, index));

    tally->struck += struck;
    return struck;
}

bool rules_on_work(const struct match_context *subject, struct wr_faults *effects)
{
    bool struck = false;

    for (size_t i = 0; i < run->rule_count; i++)
        if (fault_kinds[run->rules[i].fault].target == TARGET_WORK && strikes(i, *subject))
            wr_faults_add(effects, &run->rules[i], &struck);
    return struck;
}

const struct rule *rules_on(enum fault fault, const struct match_context *subject)
{
    const struct rule *first = NULL;

    for (size_t i = 0; i < run->rule_count; i++)
        if (run->rules[i].fault == fault && strikes(i, *subject) && !first)
            first = &run->rules[i];
    if (first)
        rule_fired(first, subject->host, 0, 0);
    return first;
}

bool rules_fire_on_step(enum fault fault, const struct host *host)
{
    return rules_on(fault, &(struct match_context){.host = host->number});
}

void rules_on_packet(uint32_t from, uint32_t to, uint64_t bytes, struct packet_verdict *verdict)
{
    const struct match_context packet = {.host = from, .to = to, .size = bytes};
    const struct rule *rule;

    if (!run->rule_count ||
        (verdict->lost = rules_way_opens(from, to) > now() || rules_on(FAULT_PACKET_LOSS, &packet)))
        return;
    if ((rule = rules_on(FAULT_PACKET_DELAY, &packet)))
        verdict->delay_ns = rule->by_ns;
    if ((rule = rules_on(FAULT_PACKET_REORDER, &packet)))
        verdict->reorder_ns = rule->by_ns;
    verdict->duplicated = rules_on(FAULT_PACKET_DUPLICATE, &packet);
}

bool rule_is_spent(const struct rule *rule)
{
    const struct tally *tally = &tallies[rule - run->rules];

    for (uint32_t i = 0; i < run->host_count; i++)
        if ((!rule->host || rule->host == i + 1) && tally->seen[i] < rule->last)
            return now() >= time_after(rule->at_ns, rule->for_ns);
    return true;
}

bool rules_will_change(void)
{
    for (const struct rule *rule = run->rules; rule < run->rules + run->rule_count; rule++)
        if (rule->fault == FAULT_PACKET_LOSS && !rule_is_spent(rule) &&
            (rule->last != UINT64_MAX || rule->step > 1 || rule->chance < SECOND ||
             rule->for_ns != NEVER))
            return true;
    return false;
}

static bool separates(const struct rule *rule, uint32_t from, uint32_t to)
{
    return (!rule->host || rule->host == from) && (!rule->to || rule->to == to);
}

uint64_t rules_way_opens(uint32_t from, uint32_t to)
{
    uint64_t open_ns = now();

    for (const struct tally *tally = tallies; tally < tallies + run->rule_count; tally++) {
        const struct rule *rule = tally->rule;

        if ((rule->fault == FAULT_PARTITION || rule->fault == FAULT_HOST_LOST) &&
            tally->in_effect && from != to &&
            (separates(rule, from, to) || separates(rule, to, from)))
            open_ns = MAX(open_ns,
                          timer_armed(&tally->timer) ? MAX(tally->timer.due_ns, now() + 1) : NEVER);
    }
    return open_ns;
}

void rule_fired(const struct rule *rule, uint32_t host, uint32_t qpn, uint64_t wr_id)
{
    size_t index = (size_t)(rule - run->rules);

    tallies[index].fired++;
    journal_at(&hosts[host - 1],
               EVENT(fault, fault_kinds[rule->fault].name, .rule = index + 1, .qpn = qpn,
                     .wr_id = wr_id, .hits = fault_hits(rule->fault)));
}

void rule_add_counts(size_t rule, uint32_t host, uint64_t seen, uint64_t fired)
{
    tallies[rule].seen[host - 1] += seen;
    tallies[rule].fired += fired;
}

uint64_t rule_firings(size_t rule)
{
    return tallies[rule].fired;
}

static char *why_unfired(const struct tally *tally)
{
    uint64_t most = 0;

    for (uint32_t i = 0; i < run->host_count; i++)
        most = MAX(most, tally->seen[i]);
    if (tally->rule->at_ns > now())
        return xasprintf("the run ended before its time");
    if (fault_kinds[tally->rule->fault].target == TARGET_HOST)
        return xasprintf("at its time there was nothing for it to strike");
    if (tally->struck)
        return xasprintf("it struck %" PRIu64 " requests, but none got as far as its effect",
                         tally->struck);
    if (most)
        return xasprintf("its selectors matched %" PRIu64
                         " times, but it took none of those as far as its effect",
                         most);
    return xasprintf("nothing matched its selectors");
}

void rules_report_unfired(void)
{
    for (const struct tally *tally = tallies; tally < tallies + run->rule_count; tally++) {
        if (tally->fired || rule_has_key(tally->rule, KEY_OPTIONAL))
            continue;

        char *why = why_unfired(tally);
        struct finding finding =
            draft(CHECK_UNFIRED_RULE, (struct place){.host = (uint32_t)tally->rule->host},
                  "The rule '%s' never fired: %s", tally->rule->text, why);

        explain(&finding, "Add 'optional' if that may happen.");
        finding.key = (uint64_t)(tally - tallies) + 1;
        report(&finding);
        free(why);
    }
}
