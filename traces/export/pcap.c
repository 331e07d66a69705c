/*
 * Packets as RoCE v2 over IPv4, whatever the profile, as their senders put them on the wire. The
 * payload is zeros, unless the events bring it, which those of a trace never do.
 */
#include <infiniband/verbs.h>
#include <net/ethernet.h>
#include <netinet/in.h>
#include <string.h>
#include <zlib.h>

#include "traces/export/capture.h"
#include "traces/export/export.h"
#include "traces/export/mad.h"

/* Offsets in a frame. */
enum { IP = 14, UDP = IP + 20, BTH = UDP + 8, AFTER_BTH = BTH + 12 };

enum {
    LRH_BYTES = 8,
    ICRC_BYTES = 4,
    MAX_MTU = 4096,
    MAX_FRAME_BYTES = AFTER_BTH + 64 + MAX_MTU, /* 64 covers the extension headers and the ICRC */
    MAX_BURST = 1 << 12, /* bounds the output for one event of a damaged trace */
    ROCE_PORT = 4791,
    TTL = 64,
    MASK_24_BITS = 0xffffff, /* of a QPN or a PSN */
    CM_QPN = 1,
};

/* The high bits of a BTH opcode give the transport service. */
enum { RC_OPCODES = 0, UC_OPCODES = 0x20, UD_OPCODES = 0x60, UD_SEND_ONLY = UD_OPCODES | 4 };

/* AETH syndromes. The low five bits of an ACK say that it carries no credit count. */
enum { SYNDROME_ACK = 0x1f, SYNDROME_RNR_NAK = 0x20, SYNDROME_NAK = 0x60, SYNDROME_CODE = 0x1f };

#define HOST_IP_BASE 0xc6120000U /* 198.18.0.0, plus the host's number */
#define HOST_MAC_BASE UINT64_C(0x025200000000)
#define ALL_HOSTS_IP 0xe0000001U /* 224.0.0.1 stands for any multicast group */
#define ALL_HOSTS_MAC UINT64_C(0x01005e000001)
#define CM_QKEY 0x80010000U
#define EPOCH_SECONDS 1735689600 /* virtual time 0 is shown as 2025-01-01 00:00 UTC */

/* A packet's position in its message. */
enum { MIDDLE = 0, FIRST = 1, LAST = 2, ONLY = FIRST | LAST };

/* Extension headers. The immediate data and the rkey to invalidate are both one word. */
enum { RETH = 1, IMM_OR_IETH = 2, ATOMIC_ETH = 4, AETH = 8, ATOMIC_ACK_ETH = 16 };

/* clang-format off */
/* By the text of a `packet` event. A NAK's text goes on with its reason. */
static const struct packet_form {
    const char *name;
    uint8_t opcodes[ONLY + 1]; /* by position */
    uint8_t headers, syndrome;
} forms[] = {
    {"SEND", {1, 0, 2, 4}}, {"SEND_WITH_IMM", {1, 0, 3, 5}, IMM_OR_IETH},
    {"SEND_WITH_INV", {1, 0, 22, 23}, IMM_OR_IETH},
    {"RDMA_WRITE", {7, 6, 8, 10}, RETH},
    {"RDMA_WRITE_WITH_IMM", {7, 6, 9, 11}, RETH | IMM_OR_IETH},
    {"ATOMIC_WRITE", {[ONLY] = 29}, RETH}, {"RDMA_READ", {[ONLY] = 12}, RETH},
    {"ATOMIC_CMP_AND_SWP", {[ONLY] = 19}, ATOMIC_ETH},
    {"ATOMIC_FETCH_AND_ADD", {[ONLY] = 20}, ATOMIC_ETH},
    {"READ_RESPONSE", {14, 13, 15, 16}, AETH, SYNDROME_ACK},
    {"ATOMIC_ACK", {[ONLY] = 18}, AETH | ATOMIC_ACK_ETH, SYNDROME_ACK},
    {"ACK", {[ONLY] = 17}, AETH, SYNDROME_ACK},
    {"RNR_NAK", {[ONLY] = 17}, AETH, SYNDROME_RNR_NAK},
    {"NAK_", {[ONLY] = 17}, AETH, SYNDROME_NAK},
};
/* clang-format on */

struct pcap_export {
    struct capture *capture;
    uint8_t private_data[MAD_BYTES]; /* of `cm_message`, whose own pointer does not last */
    struct event cm_message;         /* it comes just before its packet */
    uint8_t frame[MAX_FRAME_BYTES];  /* all zeros between packets */
};

static void *begin(FILE *out, struct stacks *stacks)
{
    struct pcap_export *pcap = NEW(struct pcap_export);

    pcap->capture = capture_begin(out, MAX_FRAME_BYTES);
    return pcap;
}

static uint32_t address_of(uint64_t host)
{
    return host ? HOST_IP_BASE + (uint16_t)host : ALL_HOSTS_IP;
}

/* Ethernet, IPv4 (with "don't fragment") and UDP. The source port is made from the QPN. */
static void put_lower_headers(uint8_t *frame, const struct event *event, size_t length)
{
    const struct packet_fields *packet = AS(packet, event);
    uint32_t sum = 0;

    put_big_endian(frame, packet->to ? HOST_MAC_BASE + (uint16_t)packet->to : ALL_HOSTS_MAC, 6);
    put_big_endian(frame + 6, HOST_MAC_BASE + (uint16_t)event->host, 6);
    put_big_endian(frame + 12, ETHERTYPE_IP, 2);
    put_big_endian(frame + IP, 0x4500U << 16 | (length - IP), 4);
    put_big_endian(frame + IP + 4, 0x4000ULL << 32 | TTL << 24 | IPPROTO_UDP << 16, 8);
    put_big_endian(frame + IP + 12,
                   (uint64_t)address_of(event->host) << 32 | address_of(packet->to), 8);
    for (size_t i = IP; i < UDP; i += 2)
        sum += (uint32_t)frame[i] << 8 | frame[i + 1];
    while (sum >> 16)
        sum = (sum & 0xffff) + (sum >> 16);
    put_big_endian(frame + IP + 10, ~sum, 2);
    put_big_endian(frame + UDP,
                   (0xc000 | (packet->qpn & 0x3fff)) << 48 | (uint64_t)ROCE_PORT << 32 |
                       (length - UDP) << 16,
                   8);
}

/* The fields that a router may change, and the absent LRH, count as all ones (annex A17). */
static void put_icrc(uint8_t *frame, size_t length)
{
    static const uint8_t variant[] = {IP + 1, IP + 8, IP + 10, IP + 11, UDP + 6, UDP + 7, BTH + 4};
    uint8_t masked[AFTER_BTH];

    memcpy(masked, frame, sizeof(masked));
    memset(masked, 0xff, IP);
    for (size_t i = 0; i < COUNT(variant); i++)
        masked[variant[i]] = 0xff;

    uLong crc = crc32(crc32(0, masked + IP - LRH_BYTES, AFTER_BTH - IP + LRH_BYTES),
                      frame + AFTER_BTH, (uInt)(length - AFTER_BTH - ICRC_BYTES));

    put_big_endian(frame + length - ICRC_BYTES, __builtin_bswap32((uint32_t)crc), ICRC_BYTES);
}

/* The extension headers are in place, up to `end`. */
static void write_frame(struct pcap_export *pcap, const struct event *event, uint8_t opcode,
                        uint64_t psn, bool ends_request, const uint8_t *end, size_t payload)
{
    const struct packet_fields *packet = AS(packet, event);
    uint8_t *frame = pcap->frame;
    size_t pad = -payload % 4, length = (size_t)(end - frame) + payload + pad + ICRC_BYTES;

    assert(length <= MAX_FRAME_BYTES);
    put_lower_headers(frame, event, length);
    frame[BTH] = opcode;
    frame[BTH + 1] = (uint8_t)((ends_request && packet->marks & PACKET_SOLICITED) << 7 | pad << 4);
    put_big_endian(frame + BTH + 2, packet->pkey ?: UINT16_MAX, 2);
    put_big_endian(frame + BTH + 4, packet->dest_qpn & MASK_24_BITS, 4);
    put_big_endian(frame + BTH + 8,
                   (uint64_t)(ends_request && opcode < UC_OPCODES) << 31 | (psn & MASK_24_BITS), 4);
    put_icrc(frame, length);
    capture_write(pcap->capture, frame, length, EPOCH_SECONDS * SECOND + event->time_ns);
    memset(frame, 0, length);
}

static uint8_t *append(uint8_t *at, uint64_t value, size_t bytes)
{
    put_big_endian(at, value, bytes);
    return at + bytes;
}

static void add_packet(struct pcap_export *pcap, const struct event *event,
                       const struct packet_form *form, uint64_t index)
{
    const struct packet_fields *p = AS(packet, event);
    unsigned position = (!index && p->marks & PACKET_FIRST ? FIRST : 0) |
                        (index + 1 == p->count && p->marks & PACKET_LAST ? LAST : 0);
    size_t payload = MIN(MIN(p->mtu, MAX_MTU), p->length - MIN(p->length, index * p->mtu));
    uint8_t *at = pcap->frame + AFTER_BTH;
    uint8_t service = p->service == IBV_QPT_UD
                          ? UD_OPCODES
                          : (p->service == IBV_QPT_UC ? UC_OPCODES : RC_OPCODES);

    if (service == UD_OPCODES) /* the DETH */
        at = append(at, p->qkey << 32 | (p->qpn & MASK_24_BITS), 8);
    if (form->headers & (RETH | ATOMIC_ETH) && position & FIRST)
        at = append(append(at, p->addr, 8), p->rkey, 4);
    if (form->headers & RETH && position & FIRST)
        at = append(at, p->total, 4);
    /* The first operand is what is added or swapped in, and the second what is compared. */
    if (form->headers & ATOMIC_ETH && strstr(form->name, "SWP"))
        at = append(append(at, p->swap, 8), p->compare_add, 8);
    else if (form->headers & ATOMIC_ETH)
        at = append(append(at, p->compare_add, 8), 0, 8);
    if (form->headers & IMM_OR_IETH && position & LAST)
        at =
            append(at, strstr(form->name, "IMM") ? __builtin_bswap32((uint32_t)p->imm) : p->imm, 4);
    if (form->headers & AETH && position != MIDDLE)
        at = append(at,
                    (uint64_t)(form->syndrome | (p->syndrome & SYNDROME_CODE)) << 24 |
                        (p->msn & MASK_24_BITS),
                    4);
    if (form->headers & ATOMIC_ACK_ETH)
        put_big_endian(at, p->original, 8); /* the event counts it as the packet's data */
    else if (event->payload)
        memcpy(at, event->payload + index * p->mtu, payload);
    write_frame(pcap, event, service | form->opcodes[position], p->psn + index,
                position & LAST && !(form->headers & AETH), at,
                form->headers & ATOMIC_ACK_ETH ? 8 : payload);
}

static bool has_form(const char *name, const struct packet_form *form)
{
    return form->syndrome == SYNDROME_NAK ? starts_with(name, form->name)
                                          : strcmp(name, form->name) == 0;
}

static void add(void *self, const struct event *event, uint64_t number)
{
    struct pcap_export *pcap = self;
    const char *name = event->text ?: "";

    if (event->kind == EVENT_cm_message) {
        pcap->cm_message = *event;
        if (event->payload)
            pcap->cm_message.payload = memcpy(pcap->private_data, event->payload,
                                              MIN(AS(cm_message, event)->private_bytes, MAD_BYTES));
    }
    if (event->kind != EVENT_packet)
        return;
    if (starts_with(name, "CM_")) {
        uint8_t *at = append(pcap->frame + AFTER_BTH, (uint64_t)CM_QKEY << 32 | CM_QPN, 8);

        mad_build(at, name, &pcap->cm_message, address_of(event->host),
                  address_of(AS(packet, event)->to));
        write_frame(pcap, event, UD_SEND_ONLY, number, false, at, MAD_BYTES);
    }
    for (const struct packet_form *form = forms; form < forms + COUNT(forms); form++)
        if (has_form(name, form))
            for (uint64_t i = 0; i < MIN(AS(packet, event)->count, MAX_BURST); i++)
                add_packet(pcap, event, form, i);
}

static bool end(void *self, const json_t *findings)
{
    struct capture *capture = ((struct pcap_export *)self)->capture;

    free(self);
    return capture_end(capture);
}

const struct export_format pcap_format = {"pcap", begin, add, NULL, end};
