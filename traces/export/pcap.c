/*
 * Packets as RoCE v2 over IPv4, whatever the profile, as their senders put them on the wire. A
 * trace holds no payload, so that is zeros.
 */
#include <infiniband/verbs.h>
#include <net/ethernet.h>
#include <netinet/in.h>
#include <string.h>
#include <zlib.h>

#include "traces/export/capture.h"
#include "traces/export/export.h"

enum {
    IP = 14,
    UDP = IP + 20,
    BTH = UDP + 8,
    AFTER_BTH = BTH + 12,
    ICRC_BYTES = 4,
    LARGEST_MTU = 4096,
    LARGEST_FRAME = AFTER_BTH + 64 + LARGEST_MTU,
    LONGEST_TRAIN = 1 << 12,
    ROCE_PORT = 4791,
    UC_OPCODES = 0x20,
    UD_OPCODES = 0x60,
};

#define FIRST_NETWORK 0xc6120000U
#define ALL_HOSTS 0xe0000001U
#define CM_QKEY 0x80010000U
#define EPOCH_SECONDS 1735689600

enum { MIDDLE, FIRST, LAST, ONLY };
enum { REMOTE = 1, WORD = 2, ATOMIC = 4, ANSWER = 8 }; /* the headers after the first */

/* clang-format off */
static const struct form {
    const char *name;
    uint8_t opcodes[4], headers, syndrome;
} forms[] = {
    {"SEND", {1, 0, 2, 4}}, {"SEND_WITH_IMM", {1, 0, 3, 5}, WORD}, {"SEND_WITH_INV", {1, 0, 22, 23}, WORD},
    {"RDMA_WRITE", {7, 6, 8, 10}, REMOTE}, {"RDMA_WRITE_WITH_IMM", {7, 6, 9, 11}, REMOTE | WORD},
    {"ATOMIC_WRITE", {[ONLY] = 29}, REMOTE}, {"RDMA_READ", {[ONLY] = 12}, REMOTE},
    {"ATOMIC_CMP_AND_SWP", {[ONLY] = 19}, ATOMIC}, {"ATOMIC_FETCH_AND_ADD", {[ONLY] = 20}, ATOMIC},
    {"READ_RESPONSE", {14, 13, 15, 16}, ANSWER, 0x1f}, {"ATOMIC_ACK", {[ONLY] = 18}, ANSWER, 0x1f},
    {"ACK", {[ONLY] = 17}, ANSWER, 0x1f}, {"RNR_NAK", {[ONLY] = 17}, ANSWER, 0x20},
    {"NAK_", {[ONLY] = 17}, ANSWER, 0x60},
};
/* clang-format on */

static struct event cm_message; /* it comes just before its packet */
static uint8_t frame[LARGEST_FRAME];

static void begin(FILE *out, struct stacks *stacks)
{
    capture_open(out, LARGEST_FRAME);
}

static uint32_t address_of(uint64_t host)
{
    return host ? FIRST_NETWORK + (uint16_t)host : ALL_HOSTS;
}

static void put_lower_headers(const struct event *event, size_t length)
{
    const struct packet_fields *packet = AS(packet, event);
    uint32_t sum = 0;

    put_big_endian(
        frame,
        packet->to ? UINT64_C(0x025200000000) + (uint16_t)packet->to : UINT64_C(0x01005e000001), 6);
    put_big_endian(frame + 6, UINT64_C(0x025200000000) + (uint16_t)event->host, 6);
    put_big_endian(frame + 12, ETHERTYPE_IP, 2);
    put_big_endian(frame + IP, 0x4500U << 16 | (length - IP), 4);
    put_big_endian(frame + IP + 4, 0x4000ULL << 32 | 64 << 24 | IPPROTO_UDP << 16, 8);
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

/* It covers what no router changes: those fields, and the InfiniBand link header, count as ones. */
static void put_icrc(size_t length)
{
    static const uint8_t variant[] = {IP + 1, IP + 8, IP + 10, IP + 11, UDP + 6, UDP + 7, BTH + 4};
    uint8_t masked[AFTER_BTH];

    memcpy(masked, frame, sizeof(masked));
    memset(masked, 0xff, IP);
    for (size_t i = 0; i < COUNT(variant); i++)
        masked[variant[i]] = 0xff;

    uLong crc = crc32(crc32(0, masked + IP - 8, AFTER_BTH - IP + 8), frame + AFTER_BTH,
                      (uInt)(length - AFTER_BTH - ICRC_BYTES));

    put_big_endian(frame + length - ICRC_BYTES, __builtin_bswap32((uint32_t)crc), ICRC_BYTES);
}

static void dump(const struct event *event, uint8_t opcode, uint64_t psn, bool asks,
                 const uint8_t *end, size_t payload)
{
    const struct packet_fields *packet = AS(packet, event);
    size_t pad = -payload % 4, length = (size_t)(end - frame) + payload + pad + ICRC_BYTES;

    put_lower_headers(event, length);
    frame[BTH] = opcode;
    frame[BTH + 1] = (uint8_t)((asks && packet->marks & PACKET_SOLICITED) << 7 | pad << 4);
    put_big_endian(frame + BTH + 2, packet->pkey ?: UINT16_MAX, 2);
    put_big_endian(frame + BTH + 4, packet->dest_qpn & 0xffffff, 4);
    put_big_endian(frame + BTH + 8,
                   (uint64_t)(asks && opcode < UC_OPCODES) << 31 | (psn & 0xffffff), 4);
    put_icrc(length);
    capture_add(frame, length, EPOCH_SECONDS * SECOND + event->time_ns);
    memset(frame, 0, length);
}

static uint8_t *append(uint8_t *at, uint64_t value, size_t bytes)
{
    put_big_endian(at, value, bytes);
    return at + bytes;
}

static void add_one(const struct event *event, const struct form *form, uint64_t index)
{
    const struct packet_fields *p = AS(packet, event);
    unsigned place = (!index && p->marks & PACKET_FIRST ? FIRST : 0) |
                     (index + 1 == p->count && p->marks & PACKET_LAST ? LAST : 0);
    uint8_t *at = frame + AFTER_BTH, service = p->service == IBV_QPT_UD
                                                   ? UD_OPCODES
                                                   : (p->service == IBV_QPT_UC ? UC_OPCODES : 0);

    if (service == UD_OPCODES)
        at = append(at, p->qkey << 32 | (p->qpn & 0xffffff), 8);
    if (form->headers & (REMOTE | ATOMIC) && place & FIRST)
        at = append(append(at, p->addr, 8), p->rkey, 4);
    if (form->headers & REMOTE && place & FIRST)
        at = append(at, p->total, 4);
    at += form->headers & ATOMIC ? 16 : 0;
    if (form->headers & WORD && place & LAST)
        at =
            append(at, strstr(form->name, "IMM") ? __builtin_bswap32((uint32_t)p->imm) : p->imm, 4);
    if (form->headers & ANSWER && place != MIDDLE)
        at = append(at, (uint64_t)(form->syndrome | (p->syndrome & 0x1f)) << 24, 4);
    dump(event, service | form->opcodes[place], p->psn + index,
         place & LAST && !(form->headers & ANSWER), at,
         MIN(MIN(p->mtu, LARGEST_MTU), p->length - MIN(p->length, index * p->mtu)));
}

static void add(const struct event *event, uint64_t number)
{
    const char *name = event->text ?: "";

    if (event->kind == EVENT_cm_message)
        cm_message = *event;
    if (event->kind != EVENT_packet)
        return;
    if (strncmp(name, "CM_", 3) == 0) {
        uint8_t *at = append(frame + AFTER_BTH, (uint64_t)CM_QKEY << 32 | 1, 8);

        mad_build(at, name, &cm_message, address_of(event->host),
                  address_of(AS(packet, event)->to));
        dump(event, UD_OPCODES | forms[0].opcodes[ONLY], number, false, at, MAD_BYTES);
    }
    for (const struct form *form = forms; form < forms + COUNT(forms); form++)
        if (strncmp(name, form->name, form->syndrome == 0x60 ? strlen(form->name) : SIZE_MAX / 2) ==
            0)
            for (uint64_t i = 0; i < MIN(AS(packet, event)->count, LONGEST_TRAIN); i++)
                add_one(event, form, i);
}

static bool end(const json_t *findings)
{
    return capture_close();
}

const struct exporter pcap_exporter = {"pcap", begin, add, NULL, end};
