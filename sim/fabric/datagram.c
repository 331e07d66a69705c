/*
 * The responder of a UD QP. A datagram is one packet and is never acknowledged. The first 40 bytes
 * of each receive are kept for the GRH, whether or not the packet has one; see ibv_post_recv(3).
 */
#include <arpa/inet.h>
#include <netinet/ip.h>

#include "sim/fabric/accesses.h"
#include "sim/fabric/transport.h"

enum { UDP_BYTES = 8, BTH_DETH_ICRC_BYTES = 12 + 8 + 4, NEXT_HEADER_BTH = 0x1b, GRH_VERSION = 6 };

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

/*
 * With RoCE v2 over IPv4, the last 20 of the 40 bytes are the IP header and the rest is undefined.
 */
static void write_grh(const struct packet *packet, uint8_t bytes[GRH_BYTES])
{
    const struct path *path = &packet->path;
    size_t length = (path->v2 ? UDP_BYTES : 0) + BTH_DETH_ICRC_BYTES + round_up(packet->length, 4) +
                    (opcode_has(packet->opcode, OPCODE_IMMEDIATE) ? sizeof(packet->immediate) : 0);
    struct ibv_grh grh = {.version_tclass_flow =
                              htonl(GRH_VERSION << 28 | path->traffic_class << 20),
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

/* Returns why the receive cannot take the datagram, or NULL. */
static const char *place_datagram(struct qp *qp, const struct wqe *receive,
                                  const struct packet *packet)
{
    const struct pd *pd = qp_receive_pd(qp);
    const struct rule *receive_fault = wqe_data_fault(receive);
    uint8_t grh[GRH_BYTES];
    const char *why = NULL;

    report_request(qp, packet, (struct mr_range){0}, receive, GRH_BYTES);
    memset(grh, (int)qp->nic->setup->grh_junk, sizeof(grh));
    if (packet->path.global) {
        write_grh(packet, grh);
        why = dma_scatter(pd, &receive->wr, 0, grh, sizeof(grh), (struct data_fault){0});
    }
    if (why || (why = dma_scatter(
                    pd, &receive->wr, GRH_BYTES, packet->data, packet->length,
                    (struct data_fault){packet->data_fault ?: receive_fault, 0, packet->length})))
        return why;
    if (packet->data_fault)
        packet_fault_fired(packet);
    if (receive_fault)
        wqe_fault_fired(qp, receive, receive_fault);
    return NULL;
}

/*
 * RoCE has no service levels, so ConnectX cards report the packet type in wc.sl. UCX relies on it.
 */
static uint8_t packet_type(const struct path *path)
{
    enum { OVER_IPV6 = 1, OVER_IPV4 = 2, WITH_UDP = 8 };

    return !path->v2 ? 0 : WITH_UDP | (IN6_IS_ADDR_V4MAPPED(&path->sgid) ? OVER_IPV4 : OVER_IPV6);
}

void datagram_receive(struct qp *qp, const struct packet *packet)
{
    static const char too_short[] = "a receive had no room for the datagram and its 40-byte GRH";
    const struct wqe *next = TAILQ_FIRST(qp->srq ? &qp->srq->queue : &qp->receives);
    bool fits = next && GRH_BYTES + packet->length <= next->wr.length;

    if (packet->qkey != qp->attr.qkey) {
        packet_record_loss(packet, "the QP has another qkey");
        return;
    }
    if (!next || (!fits && quirks_of(qp)->drops_long_datagrams)) {
        packet_record_loss(packet, next ? too_short : "no receive was posted");
        return;
    }

    struct wqe *receive = qp_take_receive(qp);
    enum ibv_wc_status injected;
    const char *why = wqe_failure_fault(receive, &injected)
                          ? "an injected error"
                          : (fits ? place_datagram(qp, receive, packet) : too_short);
    struct ibv_wc wc = receive_wc(qp, packet, GRH_BYTES + packet->length);

    if (qp->nic->setup->link == LINK_ROCE && !quirks_of(qp)->plain_sl)
        wc.sl = packet_type(&packet->path);
    if (injected)
        wc.status = injected;
    else if (why && quirks_of(qp)->generic_receive_errors)
        wc.status = IBV_WC_LOC_QP_OP_ERR;
    else if (why)
        wc.status = fits ? IBV_WC_LOC_PROT_ERR : IBV_WC_LOC_LEN_ERR;
    receive->why = why;
    complete_receive(qp, receive, wc, packet->solicited);
    if (why)
        qp_fail(qp, why);
}
