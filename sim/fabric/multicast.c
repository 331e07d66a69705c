/*
 * Multicast groups. A datagram goes to every attached QP that can receive it, on any host and in
 * the order of attachment. That includes the QP that sent it. With routed=off it stays on its rail.
 */
#include "sim/fabric/route.h"
#include "sim/fabric/transport.h"

struct attachment {
    TAILQ_ENTRY(attachment) link;
    struct qp *qp;
    struct in6_addr group;
};

static bool reaches(const struct path *path, const struct port *end)
{
    return end->up && end->setup->link == path->from->setup->link &&
           route_between(path->from, &path->sgid, end, &end->ipv4) != NO_ROUTE;
}

void multicast_deliver(const struct packet *packet)
{
    const struct attachment *attachment;

    if (packet->dest_qpn != MULTICAST_QPN) {
        packet_record_loss(packet, "a multicast must go to QP 0xffffff");
        return;
    }
    TAILQ_FOREACH (attachment, &fabric_of(packet->path.from->nic)->attachments, link) {
        struct qp *qp = attachment->qp;

        if (IN6_ARE_ADDR_EQUAL(&attachment->group, &packet->path.dgid) &&
            reaches(&packet->path, qp_port(qp)) && qp->attr.qp_state >= IBV_QPS_RTR &&
            qp->attr.qp_state != IBV_QPS_ERR && packet->length <= qp_mtu(qp) &&
            pkeys_match(qp_pkey(qp), packet->pkey))
            datagram_receive(qp, packet);
    }
}

static struct attachment *find_attachment(const struct qp *qp, const struct in6_addr *group)
{
    struct attachment *attachment;

    TAILQ_FOREACH (attachment, &fabric_of(qp->nic)->attachments, link)
        if (attachment->qp == qp && IN6_ARE_ADDR_EQUAL(&attachment->group, group))
            break;
    return attachment;
}

int qp_attach(struct qp *qp, const struct in6_addr *group, uint16_t lid)
{
    struct path path = {.from = qp_port(qp), .dgid = *group, .dlid = lid};

    if (qp->type != IBV_QPT_UD || !address_is_multicast(group) || !path_is_multicast(&path))
        return -EINVAL;
    if (find_attachment(qp, group))
        return 0;

    struct attachment *attachment = NEW(struct attachment);

    *attachment = (struct attachment){.qp = qp, .group = *group};
    TAILQ_INSERT_TAIL(&fabric_of(qp->nic)->attachments, attachment, link);
    qp->attachments++;
    return 0;
}

static void detach(struct attachment *attachment)
{
    TAILQ_REMOVE(&fabric_of(attachment->qp->nic)->attachments, attachment, link);
    attachment->qp->attachments--;
    free(attachment);
}

int qp_detach(struct qp *qp, const struct in6_addr *group)
{
    struct attachment *attachment = find_attachment(qp, group);

    if (!attachment)
        return -EINVAL;
    detach(attachment);
    return 0;
}

void qp_detach_all(struct qp *qp)
{
    TAILQ_FOREACH_SAFE (attachment, &fabric_of(qp->nic)->attachments, link)
        if (attachment->qp == qp)
            detach(attachment);
}
