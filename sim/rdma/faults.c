#include "sim/rdma/faults.h"

#include "sim/core/rules.h"
#include "sim/fabric/packet.h"
#include "sim/rdma/device.h"

enum { CM_PACKET_BYTES = 256 }; /* a management datagram */

void faults_mark_calls(struct run *run)
{
    memset(run->os->shared->may_fail, 0, sizeof(run->os->shared->may_fail));
    for (const struct rule *rule = run->config->rules;
         rule < run->config->rules + run->config->rule_count; rule++)
        if (rule->fault == FAULT_FAIL_CALL && !rule_is_spent(run, rule))
            run->os->shared->may_fail[rule->call] = true;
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

    const struct rule *rule = rules_on(run_of(thread), FAULT_FAIL_CALL, subject);

    faults_mark_calls(run_of(thread));
    return rule ? (int)rule->outcome : 0;
}

const struct wr_faults *faults_on_wr(const struct nic *nic, const struct qp *qp,
                                     enum event_kind call, const struct wr_desc *wr,
                                     struct wr_faults *effects)
{
    struct match_context subject = {.host = nic->node->number,
                                    .qp = qp ? qp->ordinal : 0,
                                    .device = nic->index + 1,
                                    .port = qp ? qp_port(qp)->number : 0,
                                    .call = call,
                                    .reliable = qp && qp->type == IBV_QPT_RC,
                                    .op = call == EVENT_ibv_post_send ? opcode_op(wr->opcode)
                                                                      : OP_RECV,
                                    .size = wr->length};

    return rules_on_wr(run_of_nic(nic), subject, effects) ? effects : NULL;
}

static struct link_end link_end_of(const struct port *port)
{
    return port ? (struct link_end){port->nic->node->number, port->nic->index + 1, port->number}
                : (struct link_end){0};
}

void faults_on_packet(const struct packet *packet, const struct port *end,
                      struct packet_verdict *verdict)
{
    struct run *run = run_of_nic(packet->path.from->nic);

    if (run->config->rule_count)
        rules_on_link(run, link_end_of(packet->path.from), link_end_of(end),
                      packet->kind == PACKET_CM ? CM_PACKET_BYTES : packet->length, verdict);
}

/* An id whose address was not found has no port. */
bool faults_on_cm_step(enum fault fault, const struct cm_id *id)
{
    struct link_end own = link_end_of(id->port);

    return rules_on(
        id->node->fabric->owner, fault,
        (struct match_context){.host = id->node->number, .device = own.device, .port = own.port});
}

bool faults_on_arming(enum fault fault, const struct cq *cq)
{
    return rules_on(
        run_of_nic(cq->nic), fault,
        (struct match_context){.host = cq->nic->node->number, .device = cq->nic->index + 1});
}
