#include "sim/run/host_faults.h"

#include "sim/cluster/cluster.h"
#include "sim/core/rules.h"
#include "sim/fabric/cm.h"
#include "sim/kernel/kernel.h"
#include "sim/kernel/vfs.h"

static bool has_processes(const struct host *host)
{
    const struct process *process;

    TAILQ_FOREACH (process, processes_of(host->run), link)
        if (process->host == host)
            return true;
    return false;
}

void host_faults_kill_pending(struct run *run)
{
    if (!run->kills_pending)
        return;
    TAILQ_FOREACH_SAFE (process, processes_of(run), link)
        if (process->host->kill_injected)
            process_kill(process);
    EACH_HOST (host, run)
        host->kill_injected = false;
    run->kills_pending = false;
}

static bool covers(const struct rule *rule, const struct port *port)
{
    return (!rule->host || rule->host == port->nic->node->number) &&
           rule_covers_port(rule, port->nic->index + 1, port->number);
}

/* Faults on a link may overlap, so its state follows from all that are in effect. */
static void update_link(struct port *port)
{
    const struct run *run = fabric_of(port->nic)->owner;
    bool up = !port->setup->network.held_state, host_is_up = true;

    port->link.megabits = port->setup->megabits;
    for (const struct rule *rule = run->config->rules;
         rule < run->config->rules + run->config->rule_count; rule++) {
        if (!rule_is_in_effect(run, rule) || !covers(rule, port))
            continue;
        if (rule->fault == FAULT_SLOW_LINK) {
            port->link.megabits = MIN(port->link.megabits, rule->megabits);
            fabric_of(port->nic)->network.speeds_differ = true;
        } else if (rule->fault == FAULT_PORT_DOWN) {
            up = false;
            host_is_up &= rule->device || rule->port;
        }
    }
    port->link.carries_ip = port == port->nic->node->main_port ? host_is_up : up;
    port_set_up(port, up);
}

static bool has_port(const struct host *host, const struct rule *rule)
{
    for (unsigned i = 0; i < host->node->port_count; i++)
        if (covers(rule, &host->node->ports[i]))
            return true;
    return false;
}

static bool change_ports(struct host *host, const struct rule *rule, void (*change)(struct port *))
{
    for (unsigned i = 0; i < host->node->port_count; i++)
        if (covers(rule, &host->node->ports[i]))
            change(&host->node->ports[i]);
    vfs_changed(host);
    return true;
}

static bool change_devices(struct host *host, const struct rule *rule, void (*change)(struct nic *))
{
    for (unsigned i = 0; i < host->node->port_count; i++)
        if (host->node->ports[i].number == 1 && covers(rule, &host->node->ports[i]))
            change(host->node->ports[i].nic);
    vfs_changed(host);
    return true;
}

static bool inject(void *data, const struct rule *rule, struct host *host, bool beginning)
{
    struct run *run = host->run;

    if (!has_port(host, rule))
        return false;
    ip_paths_changed(run);
    switch (rule->fault) {
    case FAULT_CM_DISCONNECT:
        return cm_break_connections(host->node);
    case FAULT_PARTITION:
        fabric_changed(host->node->fabric);
        return true;
    case FAULT_PAUSE:
        if (beginning)
            host_pause(host, now(run) + rule->for_ns);
        return has_processes(host);
    case FAULT_HOST_LOST:
        host->lost = host->ended = host->kill_injected = run->kills_pending = true;
        cluster_host_lost(run->cluster, host);
        return true;
    case FAULT_KILL:
        host->kill_injected = has_processes(host);
        run->kills_pending |= host->kill_injected;
        return host->kill_injected;
    case FAULT_PORT_DOWN:
    case FAULT_SLOW_LINK:
        return change_ports(host, rule, update_link);
    case FAULT_GID_CHANGE:
        return change_ports(host, rule, port_shift_gids);
    case FAULT_DEVICE_FATAL:
        return change_devices(host, rule, nic_fatal_error);
    case FAULT_DEVICE_REMOVED:
        return change_devices(host, rule, nic_remove);
    case FAULT_DROP_COMPLETION:
    case FAULT_DELAY_COMPLETION:
    case FAULT_DUPLICATE_COMPLETION:
    case FAULT_ERROR_COMPLETION:
    case FAULT_CQ_OVERRUN:
    case FAULT_LOST_NOTIFICATION:
    case FAULT_SPURIOUS_NOTIFICATION:
    case FAULT_STALE_BUFFER:
    case FAULT_TORN_BUFFER:
    case FAULT_CORRUPT_BUFFER:
    case FAULT_LATE_READ:
    case FAULT_TIMEOUT:
    case FAULT_RNR_TIMEOUT:
    case FAULT_ADDR_TIMEOUT:
    case FAULT_ROUTE_TIMEOUT:
    case FAULT_CONNECT_TIMEOUT:
    case FAULT_CM_REJECT:
    case FAULT_FAIL_CALL:
    case FAULT_PACKET_LOSS:
    case FAULT_PACKET_DELAY:
    case FAULT_PACKET_REORDER:
    case FAULT_PACKET_DUPLICATE:
    case FAULTS:
        break;
    }
    assert(!"only a fault on a host is injected here");
    return false;
}

void host_faults_start(struct run *run)
{
    rules_start(run, inject, NULL);
}
