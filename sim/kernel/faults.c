#include "sim/kernel/faults.h"

#include <inttypes.h>

#include "sim/kernel/vfs.h"
#include "sim/sched/journal.h"
#include "sim/sched/result.h"

static struct tally {
    const struct rule *rule;
    uint64_t *seen; /* by host */
    uint64_t struck, fired;
    struct timer timer;
    bool in_effect;
} * tallies;

static void strike_host(const struct rule *rule, struct host *host, bool beginning)
{
    struct node *node = host->node;

    if (beginning)
        faults_note_fired(rule, host->number, 0, 0);
    for (struct port *port = node->ports; port < node->ports + node->port_count; port++) {
        if (rule->fault == FAULT_PORT_DOWN)
            port_set_up(port, !beginning);
        else
            nic_remove(port->nic);
    }
    vfs_changed(host);
}

static void strike_hosts(struct timer *timer)
{
    struct tally *tally = CONTAINER_OF(timer, struct tally, timer);
    const struct rule *rule = tally->rule;

    tally->in_effect = !tally->in_effect;
    for (uint32_t i = 0; i < run->host_count; i++)
        if (!rule->host || rule->host == i + 1)
            strike_host(rule, &hosts[i], tally->in_effect);
    if (tally->in_effect)
        timer_arm(&timeline, timer, time_after(now(), rule->for_ns));
}

void faults_start(void)
{
    tallies = allocate(run->rule_count * sizeof(*tallies));
    for (size_t i = 0; i < run->rule_count; i++) {
        const struct rule *rule = &run->rules[i];

        tallies[i] = (struct tally){rule, allocate(run->host_count * sizeof(uint64_t)),
                                    .timer = {.fire = strike_hosts, .external = true}};
        if (fault_kinds[rule->fault].target == TARGET_HOST)
            timer_arm(&timeline, &tallies[i].timer, rule->at_ns);
    }
}

const struct effects *faults_on_work(const struct nic *nic, const struct qp *qp,
                                     enum event_kind call, const struct work *work,
                                     struct effects *effects)
{
    struct subject subject = {.target = TARGET_WORK,
                              .host = nic->node->number,
                              .qp = qp ? qp->ordinal : 0,
                              .call = call,
                              .op =
                                  call == EVENT_ibv_post_send ? rule_op_of(work->opcode) : OP_RECV,
                              .size = work->length,
                              .time_ns = now()};
    bool struck = false;

    *effects = (struct effects){0};
    for (size_t i = 0; i < run->rule_count; i++) {
        const struct rule *rule = &run->rules[i];

        if ((rule->fault == FAULT_TIMEOUT && (!qp || qp->type != IBV_QPT_RC)) ||
            !rule_strikes(rule, &subject, &tallies[i].seen[subject.host - 1],
                          scramble(run->seed, i)))
            continue;
        tallies[i].struck++;
        if (!effects->rules[rule->fault])
            effects->rules[rule->fault] = rule;
        struck = true;
    }
    return struck ? effects : NULL;
}

void faults_note_fired(const struct rule *rule, uint32_t host, uint32_t qpn, uint64_t wr_id)
{
    size_t index = (size_t)(rule - run->rules);

    tallies[index].fired++;
    journal_at(&hosts[host - 1],
               EVENT(fault, fault_kinds[rule->fault].name, index + 1, qpn, wr_id));
}

uint64_t faults_fired(size_t rule)
{
    return tallies[rule].fired;
}

static char *why_unfired(const struct tally *tally)
{
    uint64_t most = 0;

    for (uint32_t i = 0; i < run->host_count; i++)
        most = MAX(most, tally->seen[i]);
    if (tally->rule->at_ns > now())
        return text_of("the run ended before its time");
    if (tally->struck)
        return text_of("it struck %" PRIu64 " requests, but none got as far as its effect",
                       tally->struck);
    if (most)
        return text_of("its selectors matched %" PRIu64 " times, and when= or p= took none", most);
    return text_of("nothing matched its selectors");
}

void faults_report_unfired(void)
{
    for (const struct tally *tally = tallies; tally < tallies + run->rule_count; tally++) {
        if (tally->fired || rule_says(tally->rule, KEY_OPTIONAL))
            continue;

        char *why = why_unfired(tally);
        char *message = text_of("The rule '%s' never fired: %s. Add 'optional' if that may happen.",
                                tally->rule->text, why);

        result_add_finding(&(struct finding){"unfired-rule", SEVERITY_ERROR,
                                             (uint32_t)tally->rule->host, message, 0});
        free(message);
        free(why);
    }
}
