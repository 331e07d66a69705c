#include "sim/lab/switch.h"

#include <linux/if_tun.h>
#include <net/ethernet.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "shim/abi/clocks.h"
#include "sim/core/rules.h"
#include "traces/export/capture.h"

enum {
    MAX_FRAME_BYTES = 9216, /* a jumbo frame */
    FRAMES_AT_ONCE = 64,    /* from one tap, so that a busy host does not starve the timers */
    ROCE_PORT = 4791,
};
enum { UDP_BYTES = 8, BTH_BYTES = 12, ICRC_BYTES = 4 };

struct frame {
    struct timer timer;
    struct lab_switch *wire;
    uint32_t from, to; /* 0: all */
    size_t length;
    uint8_t bytes[];
};

struct switch_port {
    bool down;
    uint64_t clear_ns; /* when the last delayed frame from it arrives */
};

struct lab_switch {
    struct run *run;
    const struct network *network;
    struct switch_port ports[MAX_LAB_HOSTS + 1];
    struct capture *capture; /* or NULL */
    struct frame *incoming;
};

struct lab_switch *switch_new(const struct network *network)
{
    struct lab_switch *wire = NEW(struct lab_switch);
    int pcap_fd = network->run->config->pcap_fd;

    wire->run = network->run;
    wire->network = network;
    wire->incoming = xzalloc(sizeof(struct frame) + MAX_FRAME_BYTES);
    wire->capture = pcap_fd >= 0 ? capture_begin(fdopen(pcap_fd, "w"), MAX_FRAME_BYTES) : NULL;
    return wire;
}

void switch_finish(struct lab_switch *wire)
{
    if (wire->capture && !capture_end(wire->capture))
        die("--pcap: cannot write %s: %s", wire->run->config->pcap_path, strerror(errno));
}

void switch_set_port(struct lab_switch *wire, const struct host *host, bool up)
{
    wire->ports[host->number].down = !up;
    if (ioctl(network_tap(wire->network, host), TUNSETCARRIER, &(int){up}))
        die("cannot change host%u's port: %s", host->number, strerror(errno));
}

/* What follows the base transport header, or -1 unless the frame is RoCE. */
static int64_t roce_bytes(const struct frame *frame)
{
    const uint8_t *ip = frame->bytes + ETH_HLEN;
    unsigned type = (unsigned)frame->bytes[ETH_HLEN - 2] << 8 | frame->bytes[ETH_HLEN - 1];
    bool v6 = type == ETH_P_IPV6;
    const uint8_t *udp = ip + (v6 ? 40 : 20);
    int64_t rest = frame->bytes + frame->length - udp - UDP_BYTES - BTH_BYTES - ICRC_BYTES;

    if ((!v6 && type != ETH_P_IP) || rest < 0 || ip[v6 ? 6 : 9] != IPPROTO_UDP ||
        (udp[2] << 8 | udp[3]) != ROCE_PORT)
        return -1;
    return rest;
}

static void deliver(struct timer *timer)
{
    struct frame *frame = CONTAINER_OF(timer, struct frame, timer);
    struct lab_switch *wire = frame->wire;
    struct timespec time;

    if (wire->capture && roce_bytes(frame) >= 0) {
        clock_gettime(CLOCK_REALTIME, &time);
        capture_write(wire->capture, frame->bytes, frame->length, timespec_ns(&time));
    }
    for (uint32_t n = 1; n <= wire->run->config->host_count; n++)
        if (n != frame->from && (!frame->to || frame->to == n) && !wire->ports[n].down &&
            rules_path_opens_at(wire->run, (struct link_end){frame->from}, (struct link_end){n}) <=
                now(wire->run))
            (void)!write(network_tap(wire->network, &wire->run->hosts[n - 1]), frame->bytes,
                         frame->length);
    free(frame);
}

static void send_copy(const struct frame *frame, uint64_t due_ns)
{
    struct frame *copy = xzalloc(sizeof(*frame) + frame->length);

    memcpy(copy, frame, sizeof(*frame) + frame->length);
    timer_arm(&frame->wire->run->timeline, &copy->timer, due_ns);
}

void switch_receive(struct lab_switch *wire, const struct host *from)
{
    struct frame *frame = wire->incoming;
    struct switch_port *port = &wire->ports[from->number];
    ssize_t got;

    for (int i = 0; i < FRAMES_AT_ONCE && (got = read(network_tap(wire->network, from),
                                                      frame->bytes, MAX_FRAME_BYTES)) >= ETH_HLEN;
         i++) {
        bool to_all = frame->bytes[0] & 1;
        struct packet_verdict verdict = {.lost = port->down};

        *frame = (struct frame){{.fire = deliver},
                                wire,
                                from->number,
                                to_all ? 0 : frame->bytes[ETH_ALEN - 1],
                                (size_t)got};
        if (!verdict.lost && roce_bytes(frame) >= 0)
            rules_on_packet(wire->run, frame->from, frame->to, (uint64_t)roce_bytes(frame),
                            &verdict);
        if (verdict.lost)
            continue;
        port->clear_ns = MAX(port->clear_ns, time_after(now(wire->run), verdict.delay_ns));
        for (int copies = 1 + verdict.duplicated; copies; copies--)
            send_copy(frame, time_after(port->clear_ns, verdict.reorder_ns));
    }
}
