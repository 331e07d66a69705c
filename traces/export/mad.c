#include "traces/export/mad.h"

#include <string.h>

#include "traces/base/basics.h"

/* In the order of their attribute IDs, which start at FIRST_ATTRIBUTE. */
enum { REQ, MRA, REJ, REP, RTU, DREQ, DREP, SIDR_REQ, SIDR_REP, FIRST_ATTRIBUTE = 0x10 };
enum { HEADER_BYTES = 24, BASE_VERSION = 1, CM_CLASS = 7, CM_CLASS_VERSION = 2, METHOD_SEND = 3 };

/* A trace does not record these, so a capture shows usual values. */
enum { RESPONSE_TIMEOUT = 20, CM_RETRIES = 15, HOP_LIMIT = 64 };

/* An IPv4-mapped GID. */
static void put_gid(uint8_t *out, uint32_t ip)
{
    put_big_endian(out + 10, UINT64_C(0xffff) << 32 | ip, 6);
}

static void put_ip_header(uint8_t *out, uint64_t port, uint32_t from_ip, uint32_t to_ip)
{
    out[1] = 4 << 4; /* the IP version */
    put_big_endian(out + 2, port, 2);
    put_big_endian(out + 16, from_ip, 4);
    put_big_endian(out + 32, to_ip, 4);
}

static void put_request(uint8_t *data, const struct cm_message_fields *m, uint32_t from_ip,
                        uint32_t to_ip)
{
    put_big_endian(data + 8, m->space << 16 | m->to_port, 8); /* service ID */
    put_big_endian(data + 32, m->qpn << 8 | m->responder_resources, 4);
    data[39] = (uint8_t)m->initiator_depth;
    data[43] = RESPONSE_TIMEOUT << 3 | !!m->flow_control;
    put_big_endian(data + 44, m->psn << 8 | RESPONSE_TIMEOUT << 3 | (m->retry_count & 7), 4);
    put_big_endian(data + 48, UINT16_MAX, 2); /* the default P_Key */
    data[50] =
        (uint8_t)((unsigned)(__builtin_ctzll(m->mtu | 4096) - 7) << 4 | (m->rnr_retry_count & 7));
    data[51] = CM_RETRIES << 4 | !!m->srq << 3;
    put_big_endian(data + 52, UINT32_MAX, 4); /* both LIDs are permissive */
    put_gid(data + 56, from_ip);
    put_gid(data + 72, to_ip);
    put_big_endian(data + 88, m->flow_label << 12, 4);
    data[92] = (uint8_t)m->tos;
    data[93] = HOP_LIMIT;
    data[95] = (uint8_t)(m->timeout << 3);
    put_ip_header(data + 140, m->from_port, from_ip, to_ip);
}

/* It fills the end of a message. In a request it follows rdma_cm's IP header. */
static void put_private_data(uint8_t *data, size_t kind, const struct event *message)
{
    static const uint8_t room[SIDR_REP + 1] = {
        [REQ] = 56, [REJ] = 148, [REP] = 196, [SIDR_REQ] = 180, [SIDR_REP] = 136};

    if (message->payload)
        memcpy(data + MAD_BYTES - HEADER_BYTES - room[kind], message->payload,
               MIN(AS(cm_message, message)->private_bytes, room[kind]));
}

void mad_build(uint8_t mad[MAD_BYTES], const char *name, const struct event *message,
               uint32_t from_ip, uint32_t to_ip)
{
    static const char *const names[] = {"CM_REQ",  "CM_MRA",  "CM_REJ",      "CM_REP",     "CM_RTU",
                                        "CM_DREQ", "CM_DREP", "CM_SIDR_REQ", "CM_SIDR_REP"};
    const struct cm_message_fields *m = AS(cm_message, message);
    uint8_t *data = mad + HEADER_BYTES;
    size_t kind = SIDR_REP;

    while (kind && strcmp(name, names[kind]) != 0)
        kind--;
    memset(mad, 0, MAD_BYTES);
    memcpy(mad, (uint8_t[]){BASE_VERSION, CM_CLASS, CM_CLASS_VERSION, METHOD_SEND}, 4);
    /* The transaction ID is the same in both directions. */
    put_big_endian(mad + 8, m->to_id ? MIN(m->from_id, m->to_id) : m->from_id, 8);
    put_big_endian(mad + 16, FIRST_ATTRIBUTE + kind, 2);
    put_big_endian(data, kind == SIDR_REP ? m->to_id : m->from_id, 4);
    put_big_endian(data + 4,
                   kind == SIDR_REP ? m->status << 24 : (kind == SIDR_REQ ? 0xffff0000 : m->to_id),
                   4);
    if (kind == REQ) {
        put_request(data, m, from_ip, to_ip);
    } else if (kind == REP) {
        put_big_endian(data + 12, m->qpn, 3);
        put_big_endian(data + 20, m->psn, 3);
        put_big_endian(data + 24,
                       m->responder_resources << 24 | m->initiator_depth << 16 |
                           !!m->flow_control << 8 | (m->rnr_retry_count & 7) << 5 | !!m->srq << 4,
                       4);
    } else if (kind == REJ) {
        put_big_endian(data + 10, m->status, 2);
    } else if (kind == DREQ) {
        put_big_endian(data + 8, m->qpn, 3); /* the receiver's */
    } else if (kind == SIDR_REQ) {
        put_big_endian(data + 8, m->space << 16 | m->to_port, 8);
        put_ip_header(data + 16, m->from_port, from_ip, to_ip);
    } else if (kind == SIDR_REP) {
        put_big_endian(data + 8, m->qpn, 3);
        put_big_endian(data + 20, m->qkey, 4);
    }
    put_private_data(data, kind, message);
}
