/* The keys of --set: one table row for each, with its parser, its range and its help text. */
#include <arpa/inet.h>
#include <inttypes.h>

#include "shim/abi/machine.h"
#include "shim/abi/queues.h"
#include "sim/fabric/profile.h"
#include "traces/base/base.h"

struct setting {
    const char *name;
    bool (*read)(const struct setting *, char *text, struct host_setup *, struct errbuf *);
    size_t offset; /* of a uint64_t, or a flag, in the set-up */
    uint64_t min, max;
    const char *help;
    bool inverted; /* a flag whose member is true for "off" */
};

static void *field(const struct setting *setting, struct host_setup *setup)
{
    return (char *)setup + setting->offset;
}

static bool set_count(const struct setting *setting, char *text, struct host_setup *setup,
                      struct errbuf *err)
{
    return parse_number(text, setting->min, setting->max, field(setting, setup), err);
}

static bool set_bytes(const struct setting *setting, char *text, struct host_setup *setup,
                      struct errbuf *err)
{
    *(uint64_t *)field(setting, setup) = UINT64_MAX;
    return strcasecmp(text, "unlimited") == 0 || parse_size(text, field(setting, setup), err);
}

static bool set_flag(const struct setting *setting, char *text, struct host_setup *setup,
                     struct errbuf *err)
{
    bool on = false, good = parse_on_off(text, &on, err);

    *(bool *)field(setting, setup) = on != setting->inverted;
    return good;
}

static bool set_late_flush(const struct setting *setting, char *text, struct host_setup *setup,
                           struct errbuf *err)
{
    bool good = set_flag(setting, text, setup, err);

    setup->quirks.holds_late_receives = setup->quirks.holds_late_sends;
    return good;
}

static bool set_device(const struct setting *setting, char *text, struct host_setup *setup,
                       struct errbuf *err)
{
    size_t length =
        strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-");

    if (!length || text[length] || length >= sizeof(setup->device))
        return set_error(err, "'%.80s' is not a name of up to %zu letters, digits, _ and -", text,
                         sizeof(setup->device) - 1);
    memcpy(setup->device, text, length + 1);
    return true;
}

static bool set_address(const struct setting *setting, char *text, struct host_setup *setup,
                        struct errbuf *err)
{
    if (inet_pton(AF_INET, text, &setup->ipv4) != 1)
        return set_error(err, "'%.80s' is not an IPv4 address", text);

    uint32_t address = ntohl(setup->ipv4), first = address >> 24;

    return (first && first != IN_LOOPBACKNET && address < INADDR_UNSPEC_GROUP &&
            !starts_with(text, "198.18.")) ||
           set_error(err, "%s is reserved, or is for the hosts' own addresses", text);
}

static bool set_name(const struct setting *setting, char *text, struct host_setup *setup,
                     struct errbuf *err)
{
    size_t length =
        strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.");

    if (!length || text[length] || length >= sizeof(setup->name))
        return set_error(err, "'%.80s' is not a host name", text);
    memcpy(setup->name, text, length + 1);
    return true;
}

/* Reads one entry of a list of grants: `count` numbers with colons between them. */
static bool read_sizes(char *text, uint32_t *const *sizes, const uint64_t *limits, size_t count,
                       struct errbuf *err)
{
    for (size_t i = 0; i < count; i++) {
        char *word = strsep(&text, ":");
        uint64_t size;

        if (!word || (text && i + 1 == count))
            return set_error(err, "each entry is %zu numbers with colons between them", count);
        if (!parse_number(trim(word), 0, limits[i], &size, err))
            return false;
        *sizes[i] = (uint32_t)size;
    }
    return true;
}

static bool set_granted_qps(const struct setting *setting, char *text, struct host_setup *setup,
                            struct errbuf *err)
{
    static const uint64_t limits[] = {1 << 20, 1 << 20, MAX_SGES, MAX_SGES, MAX_INLINE_BYTES};

    setup->grants.qp_count = 0;
    for (char *entry; (entry = strsep(&text, ","));) {
        if (setup->grants.qp_count == MAX_GRANTS)
            return set_error(err, "there is room for %d entries", MAX_GRANTS);

        struct ibv_qp_cap *cap = &setup->grants.qps[setup->grants.qp_count++];
        uint32_t *const sizes[] = {&cap->max_send_wr, &cap->max_recv_wr, &cap->max_send_sge,
                                   &cap->max_recv_sge, &cap->max_inline_data};

        if (!read_sizes(entry, sizes, limits, COUNT(sizes), err))
            return false;
    }
    return true;
}

static bool set_granted_cqs(const struct setting *setting, char *text, struct host_setup *setup,
                            struct errbuf *err)
{
    static const uint64_t limits[] = {1 << 22, 1 << 22};

    setup->grants.cq_count = 0;
    for (char *entry; (entry = strsep(&text, ","));) {
        if (setup->grants.cq_count == MAX_GRANTS)
            return set_error(err, "there is room for %d entries", MAX_GRANTS);

        struct cq_grant *grant = &setup->grants.cqs[setup->grants.cq_count++];

        if (!read_sizes(entry, (uint32_t *const[]){&grant->asked, &grant->given}, limits,
                        COUNT(limits), err))
            return false;
    }
    return true;
}

/* An Ethernet MTU leaves room for the largest RDMA MTU that fits beside the RoCE headers. */
static bool set_mtu(const struct setting *setting, char *text, struct host_setup *setup,
                    struct errbuf *err)
{
    enum { HEADER_BYTES = 96 };
    uint64_t bytes;

    if (!parse_number(text, 256, 65535, &bytes, err))
        return false;
    for (setup->mtu = 4096; setup->mtu >= 256; setup->mtu /= 2)
        if (bytes == setup->mtu || bytes >= setup->mtu + HEADER_BYTES)
            return true;
    return set_error(err, "%s is too small for an Ethernet MTU; the nearest is 256", text);
}

static bool set_gids(const struct setting *setting, char *text, struct host_setup *setup,
                     struct errbuf *err)
{
    static const char *const kinds[] = {
        [GID_EMPTY] = "empty",     [GID_LINK_V1] = "link-v1", [GID_LINK_V2] = "link-v2",
        [GID_IPV4_V1] = "ipv4-v1", [GID_IPV4_V2] = "ipv4-v2", [GID_IPV6_V1] = "ipv6-v1",
        [GID_IPV6_V2] = "ipv6-v2",
    };
    size_t count = 0, kind;

    if (setup->link != LINK_ROCE)
        return set_error(err, "the %s profile has one fixed GID", setup->profile);
    memset(setup->gids, GID_EMPTY, sizeof(setup->gids));
    for (char *word; (word = strsep(&text, ","));) {
        if (count == MAX_GIDS)
            return set_error(err, "there is room for %d GIDs", MAX_GIDS);
        if (!parse_name(trim(word), NAME_TABLE(kinds), "kind of GID", &kind, err))
            return false;
        setup->gids[count++] = (uint8_t)kind;
    }
    return true;
}

static bool set_reachable(const struct setting *setting, char *text, struct host_setup *setup,
                          struct errbuf *err)
{
    uint64_t index;

    setup->unreachable_gids = strcasecmp(text, "all") == 0 ? 0 : UINT32_MAX;
    if (strcasecmp(text, "all") == 0 || strcasecmp(text, "none") == 0)
        return true;
    for (char *word; (word = strsep(&text, ","));) {
        if (!parse_number(trim(word), 0, MAX_GIDS - 1, &index, err))
            return false;
        setup->unreachable_gids &= ~(1U << index);
    }
    return true;
}

static bool set_pkeys(const struct setting *setting, char *text, struct host_setup *setup,
                      struct errbuf *err)
{
    size_t count = 0;
    uint64_t pkey;

    memset(setup->pkeys, 0, sizeof(setup->pkeys));
    for (char *word; (word = strsep(&text, ","));) {
        if (count == MAX_PKEYS)
            return set_error(err, "there is room for %d partition keys", MAX_PKEYS);
        if (!parse_number(trim(word), 0, 0xffff, &pkey, err))
            return false;
        setup->pkeys[count++] = (uint16_t)pkey;
    }
    return true;
}

static bool set_speed(const struct setting *setting, char *text, struct host_setup *setup,
                      struct errbuf *err)
{
    return parse_speed(text, &setup->megabits, err) &&
           ((setup->megabits >= 1 && setup->megabits <= 1600000) ||
            set_error(err, "%s is not between 1Mb/s and 1600Gb/s", text));
}

static bool set_delay(const struct setting *setting, char *text, struct host_setup *setup,
                      struct errbuf *err)
{
    return parse_time(text, &setup->delay_ns, err) &&
           (setup->delay_ns <= 60 * SECOND || set_error(err, "%s is more than 60s", text));
}

#define AT(member) offsetof(struct host_setup, member)
#define LIMIT(name, member, min, max, help)                \
    {                                                      \
        name, set_count, AT(limits.member), min, max, help \
    }

static const struct setting settings[] = {
    {"device", set_device, .help = "the first device's name; further ones count on from it"},
    {"devices", set_count, AT(devices), 0, MAX_PORTS_PER_HOST, "how many devices"},
    {"ports", set_count, AT(ports), 1, MAX_PORTS_PER_HOST, "how many ports each device has"},
    {"address", set_address, .help = "the first port's IPv4 address, in place of 198.18.0.N"},
    {"name", set_name, .help = "a name that resolves to this host, besides hostN"},
    {"granted_qps", set_granted_qps,
     .help = "the least that each QP gets: a list of SEND_WR:RECV_WR:SEND_SGE:RECV_SGE:INLINE"},
    {"granted_cqs", set_granted_cqs, .help = "the entries that a CQ gets: a list of ASKED:GIVEN"},
    {"mtu", set_mtu, .help = "256, 512, 1024, 2048 or 4096; or an Ethernet MTU such as 9000"},
    {"gids", set_gids,
     .help =
         "the GID table: a list of link-v1, link-v2, ipv4-v1, ipv4-v2, ipv6-v1, ipv6-v2, empty"},
    {"reachable_gids", set_reachable,
     .help = "the GID indexes that reach other hosts: a list, all or none"},
    {"pkeys", set_pkeys, .help = "the partition table, such as 0xffff,0x8001"},
    {"memlock", set_bytes, AT(memlock_bytes),
     .help = "how much a process may register: a size, or unlimited"},
    {"cpus", set_count, AT(cpus), 1, MAX_CPUS, "how many CPUs the host shows to its programs"},
    {"huge_pages", set_count, AT(huge_pages), 0, MAX_HUGE_PAGES,
     "how many huge pages of 2 MiB the host has"},
    {"burst", set_bytes, AT(burst_bytes),
     .help = "how much of a message this host can take in one burst: a size, or unlimited"},
    {"copy_on_fork", set_flag, AT(lacks_copy_on_fork), .inverted = true,
     .help = "off: as before Linux 5.12, ibv_fork_init keeps registered pages from a child"},
    {"speed", set_speed, .help = "the link's speed, such as 100Gb/s"},
    {"delay", set_delay, .help = "how long a packet from this host is on its way"},
    {"grh_required", set_flag, AT(needs_grh),
     .help = "on: an InfiniBand port needs a GRH in every address"},
    {"grh_junk", set_count, AT(grh_junk), 0, 255,
     "the byte in the undefined half of a datagram's GRH over IPv4"},
    {"last_wqe_event", set_flag, AT(quirks.no_last_wqe_event), .inverted = true,
     .help = "off: IBV_EVENT_QP_LAST_WQE_REACHED is not sent"},
    {"late_flush", set_late_flush, AT(quirks.holds_late_sends), .inverted = true,
     .help = "off: work posted to a QP in ERR gives no completion"},
    LIMIT("max_res_rd_atom", all_rd_atomics, 1, 1 << 30,
          "the sum of max_dest_rd_atomic over a device's QPs"),
    LIMIT("max_inline", inline_bytes, 0, MAX_INLINE_BYTES, "inline bytes in a request"),
    LIMIT("max_qp", qps, 0, 1 << 20, "QPs on a device"),
    LIMIT("max_qp_wr", qp_wrs, 1, 1 << 20, "requests in a QP's queue"),
    LIMIT("max_sge", sges, 1, MAX_SGES, "scatter-gather entries in a request"),
    LIMIT("max_cq", cqs, 0, 1 << 20, "CQs on a device"),
    LIMIT("max_cqe", cqes, 1, 1 << 22, "entries in a CQ"),
    LIMIT("max_mr", mrs, 0, 1 << 20, "memory regions on a device"),
    {"max_mr_size", set_bytes, AT(limits.mr_bytes), .help = "the size of a memory region"},
    LIMIT("max_mw", mws, 0, 1 << 20, "memory windows on a device"),
    LIMIT("max_pd", pds, 0, 1 << 20, "protection domains on a device"),
    LIMIT("max_srq", srqs, 0, 1 << 20, "SRQs on a device"),
    LIMIT("max_srq_wr", srq_wrs, 1, 1 << 20, "requests in an SRQ"),
    LIMIT("max_ah", ahs, 0, 1 << 20, "address handles on a device"),
    LIMIT("max_qp_rd_atom", rd_atomics, 0, 128, "reads and atomics under way on a QP"),
    LIMIT("max_msg_sz", message_bytes, 1, 1U << 31, "bytes in a message"),
};

bool setup_set(struct host_setup *setup, const char *key, char *value, struct errbuf *err)
{
    size_t index;

    if (!parse_name(key, NAME_TABLE(settings), "setting", &index, err))
        return false;
    return settings[index].read(&settings[index], value, setup, err) ||
           prefix_error(err, "%s", key);
}

bool setup_check(const struct host_setup *setup, struct errbuf *err)
{
    return setup->devices * setup->ports <= MAX_PORTS_PER_HOST ||
           set_error(err, "%" PRIu64 " devices of %" PRIu64 " ports exceed a host's %d ports",
                     setup->devices, setup->ports, MAX_PORTS_PER_HOST);
}

void settings_list(void (*show)(const char *name, const char *help))
{
    for (size_t i = 0; i < COUNT(settings); i++)
        show(settings[i].name, settings[i].help);
}
