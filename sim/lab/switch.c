/* The same rules strike these packets as the simulator's, which netem could not count or select. */
#include <linux/if_tun.h>
#include <net/ethernet.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "shim/abi/clocks.h"
#include "sim/core/rules.h"
#include "sim/lab/lab.h"
#include "traces/export/capture.h"

enum { MAX_FRAME_BYTES = 9216, FRAMES_AT_ONCE = 64, ROCE_PORT = 4791 };
enum { UDP_BYTES = 8, BTH_BYTES = 12, ICRC_BYTES = 4 };

struct frame {
    struct timer timer;
    uint32_t from, to; /* 0: all */
    size_t length;
    uint8_t bytes[];
};

static struct switch_port {
    bool down;
    uint64_t clear_ns; /* when the last delayed frame from it arrives */
} ports[MAX_LAB_HOSTS + 1];

static struct capture *capture;

void switch_open(void)
{
    if (the_run->config->pcap_fd >= 0)
        capture = capture_begin(fdopen(the_run->config->pcap_fd, "w"), MAX_FRAME_BYTES);
}

void switch_close(void)
{
    if (the_run->config->pcap_fd >= 0 && !capture_end(capture))
        die("--pcap: cannot write %s: %s", the_run->config->pcap_path, strerror(errno));
}

void switch_set_port(const struct host *host, bool up)
{
    ports[host->number].down = !up;
    if (ioctl(network_tap(host), TUNSETCARRIER, &(int){up}))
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
    struct timespec time;

    if (the_run->config->pcap_fd >= 0 && roce_bytes(frame) >= 0) {
        clock_gettime(CLOCK_REALTIME, &time);
        capture_write(capture, frame->bytes, frame->length, timespec_ns(&time));
    }
    for (uint32_t n = 1; n <= the_run->config->host_count; n++)
        if (n != frame->from && (!frame->to || frame->to == n) && !ports[n].down &&
            rules_reachable_at(the_run, frame->from, n) <= now(the_run))
            (void)!write(network_tap(&the_run->hosts[n - 1]), frame->bytes, frame->length);
    free(frame);
}

static void send_copy(const struct frame *frame, uint64_t due_ns)
{
    struct frame *copy = xzalloc(sizeof(*frame) + frame->length);

    memcpy(copy, frame, sizeof(*frame) + frame->length);
    timer_arm(&the_run->timeline, &copy->timer, due_ns);
}

void switch_receive(const struct host *from)
{
    static struct frame *frame;
    struct switch_port *port = &ports[from->number];
    ssize_t got;

    frame = frame ?: xzalloc(sizeof(*frame) + MAX_FRAME_BYTES);
    for (int i = 0; i < FRAMES_AT_ONCE &&
                    (got = read(network_tap(from), frame->bytes, MAX_FRAME_BYTES)) >= ETH_HLEN;
         i++) {
        bool to_all = frame->bytes[0] & 1;
        struct packet_verdict verdict = {.lost = port->down};

        *frame = (struct frame){
            {.fire = deliver}, from->number, to_all ? 0 : frame->bytes[ETH_ALEN - 1], (size_t)got};
        if (!verdict.lost && roce_bytes(frame) >= 0)
            rules_on_packet(the_run, frame->from, frame->to, (uint64_t)roce_bytes(frame), &verdict);
        if (verdict.lost)
            continue;
        port->clear_ns = MAX(port->clear_ns, time_after(now(the_run), verdict.delay_ns));
        for (int copies = 1 + verdict.duplicated; copies; copies--)
            send_copy(frame, time_after(port->clear_ns, verdict.reorder_ns));
    }
}
