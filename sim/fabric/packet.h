/*
 * Packets, as the `wire` hook sees them, and the arithmetic of packet sequence numbers (PSNs).
 *
 * Headers are kept as fields and never encoded. For speed, one `struct packet` stands for a burst:
 * `count` consecutive packets of one message, which travel and are copied as one. Every packet but
 * the last of a message carries `mtu` bytes.
 */
#ifndef SIM_FABRIC_PACKET_H
#define SIM_FABRIC_PACKET_H

#include "sim/fabric/address.h"

/* Seeds pick choice points by these values, so changing one changes what a seed does. */
enum packet_kind {
    PACKET_REQUEST,
    PACKET_READ_RESPONSE,
    PACKET_ATOMIC_ACK,
    PACKET_ACK,
    PACKET_RNR_NAK,
    PACKET_NAK,
    PACKET_CM, /* its data is a struct cm_message */
};

_Static_assert(PACKET_ACK == 3,
               "the kinds up to PACKET_ACK are a request and its positive responses");

/* The NAK codes of the AETH. */
enum nak { NAK_SEQUENCE, NAK_INVALID_REQUEST, NAK_REMOTE_ACCESS, NAK_REMOTE_OPERATION };

struct packet {
    struct timer arrival;
    struct path path;
    enum packet_kind kind;
    uint32_t count, mtu;

    /* BTH */
    enum ibv_qp_type service;
    enum ibv_wr_opcode opcode; /* of a request */
    bool first, last;          /* the burst holds the first, or the last, packet of its message */
    bool solicited;
    uint16_t pkey;
    uint32_t dest_qpn, psn;

    /* Extended headers */
    uint32_t source_qpn, qkey;  /* DETH; the first is set for every service */
    uint32_t immediate;         /* ImmDt, or the IETH's key to invalidate */
    uint32_t rkey;              /* RETH or AtomicETH, as is `addr` */
    uint64_t addr, total;       /* where this burst goes, and the message's length from there on */
    uint64_t compare_add, swap; /* AtomicETH */
    uint32_t msn;               /* AETH: how many messages the responder had executed */
    unsigned syndrome;          /* AETH: an enum nak, or an RNR NAK's timer code */

    /* The faults injected into a WR travel with its requests. */
    bool forced_drop;                 /* it never leaves the port */
    enum ibv_wc_status forced_status; /* the responder must make the WR end in this, unless 0 */
    const struct rule *data_fault;
    uint64_t wr_id, serial; /* for the `fired` hook */
    uint64_t wr_index;      /* of a request's WR on its queue, for `device_step` events */

    uint32_t length;
    uint8_t *data; /* within `payload` */
    uint8_t payload[];
};

enum {
    PSN_MASK = 0xffffff,
    QPN_MASK = 0xffffff,
    GSI_QPN = 1, /* management datagrams, such as the CM's, use this QP */
    MULTICAST_QPN = 0xffffff,
    GRH_BYTES = 40,
    ATOMIC_BYTES = 8,
};

static inline uint32_t psn_add(uint32_t psn, uint32_t count)
{
    return (psn + count) & PSN_MASK;
}

/* How far `a` is ahead of `b`, in 24-bit serial arithmetic; negative if it is behind. */
static inline int32_t psn_compare(uint32_t a, uint32_t b)
{
    return (int32_t)((a - b) << 8) / 256;
}

/* An empty message still takes one packet. */
static inline uint32_t packet_count(uint64_t bytes, uint32_t mtu)
{
    return (uint32_t)MAX(1, (bytes + mtu - 1) / mtu);
}

#endif
