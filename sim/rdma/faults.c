#include "sim/rdma/faults.h"

#include "sim/core/rules.h"
#include "sim/fabric/cm.h"
#include "sim/kernel/vfs.h"

static bool some_doomed;

static bool has_processes(const struct host *host)
{
    const struct process *process;

    TAILQ_FOREACH (process, processes_of(the_run), link)
        if (process->host == host)
            return true;
    return false;
}

/* A timer may fire in the midst of a thread's request, when its process must not go. */
void faults_reap(void)
{
    if (some_doomed)
        TAILQ_FOREACH_SAFE (process, processes_of(the_run), link)
            if (process->host->kill_injected)
                process_kill(process);
    for (uint32_t i = 0; some_doomed && i < the_run->config->host_count; i++)
        the_run->hosts[i].kill_injected = false;
    some_doomed = false;
}

static void strike_ports(const struct rule *rule, struct node *node, bool beginning)
{
    for (struct port *port = node->ports; port < node->ports + node->port_count; port++) {
        if (rule->fault == FAULT_PORT_DOWN)
            port_set_up(port, !beginning);
        else if (rule->fault == FAULT_GID_CHANGE)
            port_shift_gids(port);
        else if (port->number == 1)
            (rule->fault == FAULT_DEVICE_FATAL ? nic_fatal_error : nic_remove)(port->nic);
    }
}

static bool strike_host(void *data, const struct rule *rule, struct host *host, bool beginning)
{
    switch (rule->fault) {
    case FAULT_CM_DISCONNECT:
        return cm_break_connections(host->node);
    case FAULT_PARTITION:
        fabric_changed(host->node->fabric);
        return true;
    case FAULT_PAUSE:
        if (beginning)
            host_pause(host, now(the_run) + rule->for_ns);
        return has_processes(host);
    case FAULT_HOST_LOST:
        host->lost = host->ended = some_doomed = host->kill_injected = true;
        return true;
    case FAULT_KILL:
        host->kill_injected = has_processes(host);
        some_doomed |= host->kill_injected;
        return host->kill_injected;
    default:
        strike_ports(rule, host->node, beginning);
        vfs_changed(host);
        return true;
    }
}

/* The preload asks only about calls that are marked, so the others cost nothing. */
static void mark_calls(void)
{
    memset(the_run->os->shared->may_fail, 0, sizeof(the_run->os->shared->may_fail));
    for (const struct rule *rule = the_run->config->rules;
         rule < the_run->config->rules + the_run->config->rule_count; rule++)
        if (rule->fault == FAULT_FAIL_CALL && !rule_is_spent(the_run, rule))
            the_run->os->shared->may_fail[rule->call] = true;
}

void faults_start(void)
{
    rules_start(the_run, strike_host, NULL);
    mark_calls();
}

int faults_on_call(const struct thread *thread)
{
    const struct request *request = &thread->request;
    const struct node *node = host_of(thread)->node;
    struct match_context subject = {.host = node->number,
                                    .call = request->call,
                                    .op = (enum op)MIN(request->fault.op, OP_OTHER),
                                    .size = request->fault.size};

    for (const struct nic *nic = node->nics; nic < node->nics + node->setup.devices; nic++) {
        const struct qp *qp = map_get(&nic->qps, request->fault.qpn);

        subject.qp = qp ? qp->ordinal : subject.qp;
    }

    const struct rule *rule = rules_on(the_run, FAULT_FAIL_CALL, subject);

    mark_calls();
    return rule ? (int)rule->outcome : 0;
}

const struct wr_faults *faults_on_work(const struct nic *nic, const struct qp *qp,
                                       enum event_kind call, const struct wr_desc *work,
                                       struct wr_faults *effects)
{
    struct match_context subject = {.host = nic->node->number,
                                    .qp = qp ? qp->ordinal : 0,
                                    .call = call,
                                    .reliable = qp && qp->type == IBV_QPT_RC,
                                    .op = call == EVENT_ibv_post_send ? opcode_op(work->opcode)
                                                                      : OP_RECV,
                                    .size = work->length};

    return rules_on_wr(the_run, subject, effects) ? effects : NULL;
}
