#include "sim/core/rules.h"

#include "sim/core/journal.h"

/* Begins and ends a rule about hosts. */
struct host_fault {
    struct timer timer;
    struct run *run;
    const struct rule *rule;
    bool in_effect;
};

struct rules {
    struct run_config config; /* the run's, with the table below in place of its rules */
    struct rule table[MAX_RULES];
    struct rule_set set;
    struct rule_counts *counts;               /* by host */
    struct host_fault host_faults[MAX_RULES]; /* by rule; those of other rules stay unused */
    host_fault_injector *inject;
    void *inject_data;
};

static void toggle_host_fault(struct timer *timer)
{
    struct host_fault *fault = CONTAINER_OF(timer, struct host_fault, timer);
    const struct rule *rule = fault->rule;
    struct run *run = fault->run;
    bool beginning = fault->in_effect = !fault->in_effect;

    EACH_HOST (host, run)
        if ((!rule->host || rule->host == host->number) &&
            run->rules->inject(run->rules->inject_data, rule, host, beginning) && beginning)
            rule_fired(host, rule, 0, 0, 0);
    if (beginning)
        timer_arm(&run->timeline, timer, time_after(now(run), rule->for_ns));
}

struct rules *rules_new(struct run *run)
{
    const struct run_config *config = run->config;
    struct rules *rules = NEW(struct rules);

    assert(config->rule_count <= MAX_RULES);
    rules->config = *config;
    rules->config.rules = rules->table;
    run->config = &rules->config;
    rules->set = (struct rule_set){rules->table, config->rule_count, config->seed};
    rules->counts = xzalloc(config->host_count * sizeof(*rules->counts));
    for (size_t i = 0; i < config->rule_count; i++)
        rules->table[i] = config->rules[i];
    for (size_t i = 0; i < MAX_RULES; i++)
        rules->host_faults[i] = (struct host_fault){
            .timer = {.fire = toggle_host_fault, .external = true}, run, &rules->table[i]};
    return rules;
}

void rules_free(struct rules *rules)
{
    free(rules->counts);
    free(rules);
}

void rules_start(struct run *run, host_fault_injector *inject, void *data)
{
    struct rules *rules = run->rules;

    rules->inject = inject;
    rules->inject_data = data;
    for (size_t i = 0; i < rules->set.count; i++)
        if (fault_kinds[rules->set.rules[i].fault].target == TARGET_HOST)
            timer_arm(&run->timeline, &rules->host_faults[i].timer, rules->set.rules[i].at_ns);
}

static size_t index_of(const struct run *run, const struct rule *rule)
{
    size_t index = (size_t)(rule - run->config->rules);

    assert(index < run->config->rule_count);
    return index;
}

/* A fault on hosts that is over takes its old place again, so a test can repeat it without limit.
 */
static size_t slot_for(const struct rules *rules, const struct rule *rule)
{
    for (size_t i = 0; fault_kinds[rule->fault].target == TARGET_HOST && i < rules->set.count; i++)
        if (strcmp(rules->table[i].text, rule->text) == 0 &&
            !timer_armed(&rules->host_faults[i].timer) &&
            (!rules->host_faults[i].in_effect || fault_kinds[rule->fault].span == SPAN_NONE))
            return i;
    return rules->set.count;
}

const struct rule *rules_add(struct run *run, struct rule rule, struct errbuf *err)
{
    struct rules *rules = run->rules;
    size_t index = slot_for(rules, &rule);

    if (index == MAX_RULES) {
        set_error(err, "a run may have at most %d rules", MAX_RULES);
        return NULL;
    }
    rule.at_ns = time_after(now(run), rule.at_ns);
    rules->table[index] = rule;
    rules->config.rule_count = rules->set.count = MAX(rules->set.count, index + 1);
    rules->host_faults[index].in_effect = false;
    if (fault_kinds[rule.fault].target == TARGET_HOST)
        timer_arm(&run->timeline, &rules->host_faults[index].timer, rule.at_ns);
    return &rules->table[index];
}

bool rules_end(struct run *run, const struct rule *rule, struct errbuf *err)
{
    size_t index = index_of(run, rule);
    struct host_fault *fault = &run->rules->host_faults[index];

    if (fault->in_effect && rule->fault != FAULT_PARTITION && rule->fault != FAULT_PORT_DOWN &&
        rule->fault != FAULT_SLOW_LINK)
        return set_error(err, "'%s' has happened, and cannot be undone", rule->text);
    run->rules->table[index].last = 0;
    timer_cancel(&run->timeline, &fault->timer);
    if (fault->in_effect)
        toggle_host_fault(&fault->timer);
    return true;
}

static struct rule_counts *counts_of(const struct host *host)
{
    return &host->run->rules->counts[host->number - 1];
}

bool rules_on_wr(struct run *run, struct match_context context, struct wr_faults *faults)
{
    context.time_ns = now(run);
    return rules_match_wr(&run->rules->set, counts_of(run_host(run, context.host)), &context,
                          faults);
}

const struct rule *rules_on(struct run *run, enum fault fault, struct match_context context)
{
    const struct host *host = run_host(run, context.host);

    context.time_ns = now(run);

    const struct rule *rule = rules_match(&run->rules->set, counts_of(host), fault, &context);

    if (rule)
        rule_fired(host, rule, 0, 0, 0);
    return rule;
}

void rules_on_packet(struct run *run, uint32_t from, uint32_t to, uint64_t bytes,
                     struct packet_verdict *verdict)
{
    rules_on_link(run, (struct link_end){from}, (struct link_end){to}, bytes, verdict);
}

void rules_on_link(struct run *run, struct link_end from, struct link_end to, uint64_t bytes,
                   struct packet_verdict *verdict)
{
    const struct match_context packet = {
        .host = from.host, .device = from.device, .port = from.port, .to = to.host, .size = bytes};
    const struct rule *rule;

    if (!run->config->rule_count || verdict->lost)
        return;
    verdict->lost =
        rules_path_opens_at(run, from, to) > now(run) || rules_on(run, FAULT_PACKET_LOSS, packet);
    if (verdict->lost)
        return;
    if ((rule = rules_on(run, FAULT_PACKET_DELAY, packet)))
        verdict->delay_ns = rule->by_ns;
    if ((rule = rules_on(run, FAULT_PACKET_REORDER, packet)))
        verdict->reorder_ns = rule->by_ns;
    verdict->duplicated = rules_on(run, FAULT_PACKET_DUPLICATE, packet);
}

bool rule_is_in_effect(const struct run *run, const struct rule *rule)
{
    return run->rules->host_faults[index_of(run, rule)].in_effect;
}

bool rule_is_spent(const struct run *run, const struct rule *rule)
{
    EACH_HOST (host, run)
        if ((!rule->host || rule->host == host->number) &&
            counts_of(host)->seen[index_of(run, rule)] < rule->last)
            return now(run) >= time_after(rule->at_ns, rule->for_ns);
    return true;
}

bool rules_loss_may_end(const struct run *run)
{
    for (size_t i = 0; i < run->config->rule_count; i++) {
        const struct rule *rule = &run->config->rules[i];

        if (rule->fault == FAULT_PACKET_LOSS && !rule_is_spent(run, rule) &&
            (rule->last != UINT64_MAX || rule->step > 1 || rule->chance < PROBABILITY_ONE ||
             rule->for_ns != NEVER))
            return true;
    }
    return false;
}

/* `own` is the end that host=, device= and port= describe. */
static bool lies_between(const struct rule *rule, struct link_end own, struct link_end other)
{
    return (!rule->host || rule->host == own.host) && (!rule->to || rule->to == other.host) &&
           rule_covers_port(rule, own.device, own.port);
}

static bool separates(const struct rule *rule, struct link_end from, struct link_end to)
{
    return (rule->direction != DIRECTION_IN && lies_between(rule, from, to)) ||
           (rule->direction != DIRECTION_OUT && lies_between(rule, to, from));
}

static bool is_lost(const struct run *run, uint32_t host)
{
    return host && run_host(run, host)->lost;
}

uint64_t rules_reachable_at(const struct run *run, uint32_t from, uint32_t to)
{
    return MAX(rules_path_opens_at(run, (struct link_end){from}, (struct link_end){to}),
               rules_path_opens_at(run, (struct link_end){to}, (struct link_end){from}));
}

uint64_t rules_path_opens_at(const struct run *run, struct link_end from, struct link_end to)
{
    uint64_t reachable_ns = now(run);

    if (from.host != to.host && (is_lost(run, from.host) || is_lost(run, to.host)))
        return NEVER;
    for (size_t i = 0; from.host != to.host && i < run->config->rule_count; i++) {
        const struct host_fault *fault = &run->rules->host_faults[i];
        const struct rule *rule = fault->rule;

        if (!fault->in_effect || rule->fault != FAULT_PARTITION || !separates(rule, from, to))
            continue;
        if (!timer_armed(&fault->timer))
            return NEVER;
        reachable_ns = MAX(reachable_ns, MAX(fault->timer.due_ns, now(run) + 1));
    }
    return reachable_ns;
}

void rule_fired(const struct host *host, const struct rule *rule, uint32_t qpn, uint64_t wr_id,
                uint64_t serial)
{
    size_t index = index_of(host->run, rule);

    counts_of(host)->fired[index]++;
    journal_at(host, EVENT(fault, fault_kinds[rule->fault].name, .rule = index + 1, .qpn = qpn,
                           .wr_id = wr_id, .hits = fault_hits(rule->fault), .serial = serial));
}

void rules_add_counts(const struct host *host, const struct rule_counts *counts)
{
    for (size_t i = 0; i < host->run->config->rule_count; i++) {
        counts_of(host)->seen[i] += counts->seen[i];
        counts_of(host)->matched[i] += counts->matched[i];
        counts_of(host)->fired[i] += counts->fired[i];
    }
}

uint64_t rule_firings(const struct run *run, const struct rule *rule)
{
    uint64_t firings = 0;

    EACH_HOST (host, run)
        firings += counts_of(host)->fired[index_of(run, rule)];
    return firings;
}

static enum unfired why_unfired(const struct run *run, const struct rule *rule, uint64_t *matches)
{
    uint64_t seen = 0, matched = 0;

    EACH_HOST (host, run) {
        seen = MAX(seen, counts_of(host)->seen[index_of(run, rule)]);
        matched += counts_of(host)->matched[index_of(run, rule)];
    }
    *matches = matched ?: seen;
    if (rule->at_ns > now(run))
        return UNFIRED_TOO_LATE;
    if (fault_kinds[rule->fault].target == TARGET_HOST)
        return UNFIRED_NO_TARGET;
    if (matched)
        return UNFIRED_NO_EFFECT;
    return seen ? UNFIRED_NOT_SELECTED : UNFIRED_NO_MATCH;
}

void rules_report_unfired(struct run *run)
{
    for (size_t i = 0; i < run->config->rule_count; i++) {
        const struct rule *rule = &run->config->rules[i];
        uint64_t matches;

        if (rule_firings(run, rule) || rule_has_key(rule, KEY_OPTIONAL) ||
            run->config->rules_optional)
            continue;

        enum unfired why = why_unfired(run, rule, &matches);
        struct event *event =
            EVENT(rule_unfired, rule->text, .rule = i + 1, .why = why, .matches = matches);

        event->host = (uint32_t)rule->host;
        journal(run, event);
    }
}
