/* Receiving datagrams, and multicast groups. */
#include <arpa/inet.h>
#include <netinet/ip.h>

#include "sim/fabric/transport.h"

enum { UDP_BYTES = 8, BTH_DETH_ICRC_BYTES = 12 + 8 + 4, NEXT_HEADER_BTH = 0x1b };

struct attachment {
    TAILQ_ENTRY(attachment) link;
    struct qp *qp;
    struct in6_addr group;
};

static void write_ipv4_header(const struct path *path, size_t length, uint8_t *bytes)
{
    struct iphdr ip = {.version = 4,
                       .ihl = sizeof(ip) / 4,
                       .tos = path->traffic_class,
                       .tot_len = htons((uint16_t)(sizeof(ip) + length)),
                       .frag_off = htons(IP_DF),
                       .ttl = path->hop_limit,
                       .protocol = IPPROTO_UDP,
                       .saddr = path->sgid.s6_addr32[3],
                       .daddr = path->dgid.s6_addr32[3]};
    uint16_t words[sizeof(ip) / 2];
    uint32_t sum = 0;

    memcpy(words, &ip, sizeof(ip));
    for (size_t i = 0; i < COUNT(words); i++)
        sum += words[i];
    while (sum >> 16)
        sum = (sum & 0xffff) + (sum >> 16);
    ip.check = (uint16_t)~sum;
    memcpy(bytes, &ip, sizeof(ip));
}

/* Over IPv4, the last 20 of the 40 bytes are the IP header. */
static void write_grh(const struct packet *packet, uint8_t bytes[GRH_BYTES])
{
    const struct path *path = &packet->path;
    size_t length = (path->v2 ? UDP_BYTES : 0) + BTH_DETH_ICRC_BYTES + round_up(packet->length, 4) +
                    (has_immediate(packet->opcode) ? sizeof(packet->immediate) : 0);
    struct ibv_grh grh = {.version_tclass_flow = htonl(6U << 28 | path->traffic_class << 20),
                          .paylen = htons((uint16_t)length),
                          .next_hdr = path->v2 ? IPPROTO_UDP : NEXT_HEADER_BTH,
                          .hop_limit = path->hop_limit};

    if (path->v2 && IN6_IS_ADDR_V4MAPPED(&path->sgid)) {
        write_ipv4_header(path, length, bytes + GRH_BYTES - sizeof(struct iphdr));
        return;
    }
    memcpy(&grh.sgid, &path->sgid, sizeof(grh.sgid));
    memcpy(&grh.dgid, &path->dgid, sizeof(grh.dgid));
    memcpy(bytes, &grh, sizeof(grh));
}

static const char *place(struct qp *qp, const struct wqe *receive, const struct packet *packet)
{
    const struct pd *pd = qp->srq ? qp->srq->pd : qp->pd;
    const struct rule *own = spoiler_of(receive);
    uint8_t grh[GRH_BYTES];
    const char *why = NULL;

    memset(grh, (int)qp->nic->setup->grh_junk, sizeof(grh));
    if (packet->path.global) {
        write_grh(packet, grh);
        why = dma_scatter(pd, &receive->work, 0, grh, sizeof(grh), (struct spoil){0});
    }
    if (why || (why = dma_scatter(pd, &receive->work, GRH_BYTES, packet->data, packet->length,
                                  (struct spoil){packet->data_fault ?: own, 0, packet->length})))
        return why;
    if (packet->data_fault)
        spoiler_fired(packet);
    if (own)
        fault_fired(qp, receive, own);
    return NULL;
}

/* RoCE has no service levels, and ConnectX cards use the field so. UCX depends on it. */
static uint8_t packet_type(const struct path *path)
{
    enum { OVER_IPV6 = 1, OVER_IPV4 = 2, WITH_UDP = 8 };

    return !path->v2 ? 0 : WITH_UDP | (IN6_IS_ADDR_V4MAPPED(&path->sgid) ? OVER_IPV4 : OVER_IPV6);
}

void datagram_receive(struct qp *qp, const struct packet *packet)
{
    static const char too_short[] = "a receive had no room for the datagram and its 40-byte GRH";
    const struct wqe *next = TAILQ_FIRST(qp->srq ? &qp->srq->queue : &qp->receives);
    bool fits = next && GRH_BYTES + packet->length <= next->work.length;

    if (packet->qkey != qp->attr.qkey) {
        packet_lose(packet, "the QP has another qkey");
        return;
    }
    if (!next || (!fits && quirks_of(qp)->drops_misfit_datagrams)) {
        packet_lose(packet, next ? too_short : "no receive was posted");
        return;
    }

    struct wqe *receive = qp_take_receive(qp);
    enum ibv_wc_status injected;
    const char *why = failure_of(receive, &injected)
                          ? "an injected error"
                          : (fits ? place(qp, receive, packet) : too_short);
    struct ibv_wc wc = receive_wc(qp, packet, GRH_BYTES + packet->length);

    if (qp->nic->setup->link == LINK_ROCE && !quirks_of(qp)->plain_sl)
        wc.sl = packet_type(&packet->path);
    if (injected)
        wc.status = injected;
    else if (why && quirks_of(qp)->vague_receive_errors)
        wc.status = IBV_WC_LOC_QP_OP_ERR;
    else if (why)
        wc.status = fits ? IBV_WC_LOC_PROT_ERR : IBV_WC_LOC_LEN_ERR;
    receive->why = why;
    complete_receive(qp, receive, wc, packet->solicited);
    if (why)
        qp_fail(qp, why);
}

void multicast_deliver(const struct packet *packet)
{
    const struct attachment *attachment;

    if (packet->dest_qpn != MULTICAST_QPN) {
        packet_lose(packet, "a multicast must go to QP 0xffffff");
        return;
    }
    TAILQ_FOREACH (attachment, &fabric_of(packet->path.from->nic)->attachments, link) {
        struct qp *qp = attachment->qp;

        if (IN6_ARE_ADDR_EQUAL(&attachment->group, &packet->path.dgid) && qp_port(qp)->up &&
            qp->attr.qp_state >= IBV_QPS_RTR && qp->attr.qp_state != IBV_QPS_ERR &&
            packet->length <= qp_mtu(qp) && pkeys_match(qp_pkey(qp), packet->pkey))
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
