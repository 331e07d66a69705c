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

static void take_down(struct port *port)
{
    port_set_up(port, false);
}

static void bring_up(struct port *port)
{
    port_set_up(port, true);
}

static bool change_ports(struct host *host, void (*change)(struct port *))
{
    for (unsigned i = 0; i < host->node->port_count; i++)
        change(&host->node->ports[i]);
    vfs_changed(host);
    return true;
}

static bool change_devices(struct host *host, void (*change)(struct nic *))
{
    for (unsigned i = 0; i < host->node->port_count; i++)
        if (host->node->ports[i].number == 1)
            change(host->node->ports[i].nic);
    vfs_changed(host);
    return true;
}

static bool inject(void *data, const struct rule *rule, struct host *host, bool beginning)
{
    struct run *run = host->run;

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
        return change_ports(host, beginning ? take_down : bring_up);
    case FAULT_GID_CHANGE:
        return change_ports(host, port_shift_gids);
    case FAULT_DEVICE_FATAL:
        return change_devices(host, nic_fatal_error);
    case FAULT_DEVICE_REMOVED:
        return change_devices(host, nic_remove);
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
