/* The keys of --set: one table row for each, with its parser, its range and its help text. */
#include "sim/fabric/settings.h"

#include "shim/abi/machine.h"
#include "shim/abi/queues.h"
#include "sim/fabric/address.h"
#include "traces/base/base.h"

enum {
    MAX_OBJECTS = INT32_MAX, /* ibv_query_device(3) reports each limit as an int */
    MAX_QUEUE_ENTRIES = 1 << 24,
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
    if (strncasecmp(text, "0x", 2) == 0)
        return parse_number(text, 0, UINT64_MAX, field(setting, setup), err);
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
    setup->network.names_one_device = setup->network.is_narrow;
    return true;
}

static bool set_profile(const struct setting *setting, char *text, struct host_setup *setup,
                        struct errbuf *err)
{
    return setup_from_profile(setup, text, err);
}

/* For a member of 32 bits. */
static bool set_id(const struct setting *setting, char *text, struct host_setup *setup,
                   struct errbuf *err)
{
    uint64_t id = 0;
    bool good = parse_number(text, 0, setting->max, &id, err);

    *(uint32_t *)field(setting, setup) = (uint32_t)id;
    return good;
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

static bool set_features(const struct setting *setting, char *text, struct host_setup *setup,
                         struct errbuf *err)
{
    /* In the order of the bits of enum feature. */
    static const char *const names[] = {"odp",        "implicit-odp", "dmabuf",        "rereg",
                                        "timestamps", "domains",      "device-memory", "ece"};
    size_t bit;

    _Static_assert(1 << COUNT(names) == FEATURE_UNMODELLED, "each has a name");
    setup->features &= FEATURE_UNMODELLED;
    if (strcasecmp(text, "none") == 0)
        return true;
    for (char *word; (word = strsep(&text, ","));) {
        if (!parse_name(trim(word), NAME_TABLE(names), "feature", &bit, err))
            return false;
        setup->features |= 1U << bit;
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

#define OF_HOST .scope = SCOPE_HOST
#define OF_PORT .scope = SCOPE_PORT

static const struct setting settings[] = {
    {"profile", set_profile, OF_HOST, .help = "the kind of device, in place of --profile's"},
    {"device", set_device, .help = "the first device's name; further ones count on from it"},
    {"devices", set_count, AT(devices), 0, MAX_PORTS_PER_HOST, "how many devices", OF_HOST},
    {"ports", set_count, AT(ports), 1, MAX_PORTS_PER_HOST, "how many ports each device has"},
    {"vendor_id", set_id, AT(vendor), 0, 0xffffff, "the vendor's OUI, such as 0x02c9"},
    {"vendor_part_id", set_id, AT(part), 0, 0xffff, "the card's PCI device ID, such as 4123"},
    {"guid", set_guid, .is_identity = true, .help = "a device's node GUID"},
    {"link_layer", set_link_layer, .help = "ethernet or infiniband"},
    {"state", set_state, OF_PORT,
     .help = "the state that a port stays in: active, down, init or armed"},
    {"address", set_addresses, OF_PORT, .is_identity = true,
     .help = "a port's IP addresses: a list of ADDRESS[/PREFIX]; in a subnet, host N gets the Nth"},
    {"netdev", set_netdev, OF_PORT, .is_identity = true, .help = "a port's network interface"},
    {"lid", set_count, AT(network.lid), 1, FIRST_MULTICAST_LID - 1, "an InfiniBand port's LID",
     OF_PORT, .is_identity = true},
    {"routed", set_flag, AT(network.unrouted), .inverted = true, OF_PORT,
     .help = "off: no router joins the subnets, so each rail reaches only itself"},
    {"congestion", set_congestion, OF_PORT,
     .help = "what a full queue at the switch leads to: control, pause or drop"},
    {"queue", set_queue, OF_PORT, .help = "how much the switch can queue for a port (1M)"},
    {"pci", set_pci, .is_identity = true, .help = "a device's PCI address, such as 0000:3b:00.0"},
    {"numa_node", set_numa_node, .help = "the NUMA node of a device, from 0; -1: unknown"},
    {"numa_nodes", set_count, AT(network.numa_nodes), 1, MAX_NUMA_NODES,
     "how many NUMA nodes share the host's CPUs and devices", OF_HOST},
    {"name", set_name, .help = "a name that resolves to this host, besides hostN", OF_HOST},
    {"granted_qps", set_granted_qps,
     .help = "the least that each QP gets: a list of SEND_WR:RECV_WR:SEND_SGE:RECV_SGE:INLINE"},
    {"granted_cqs", set_granted_cqs, .help = "the entries that a CQ gets: a list of ASKED:GIVEN"},
    {"mtu", set_mtu, .help = "256, 512, 1024, 2048 or 4096; or an Ethernet MTU such as 9000",
     OF_PORT},
    {"gids", set_gids, OF_PORT,
     .help = "the GID table: a list of [INDEX:]link-v1, link-v2, ipv4-v1, ipv4-v2, ipv6-v1, "
             "ipv6-v2, empty"},
    {"gid_tbl_len", set_gid_slots, OF_PORT, .help = "how many slots the GID table has"},
    {"reachable_gids", set_reachable,
     .help = "the GID indexes that reach other hosts: a list, all or none", OF_PORT},
    {"pkeys", set_pkeys, .help = "the partition table, such as 0xffff,0x8001", OF_PORT},
    {"features", set_features,
     .help = "the optional verbs: none, or a list of odp, implicit-odp, dmabuf, rereg, timestamps, "
             "domains, device-memory, ece"},
    {"memlock", set_bytes, AT(memlock_bytes),
     .help = "how much a process may register: a size, or unlimited", OF_HOST},
    {"cpus", set_count, AT(cpus), 1, MAX_CPUS, "how many CPUs the host shows to its programs",
     OF_HOST},
    {"huge_pages", set_count, AT(huge_pages), 0, MAX_HUGE_PAGES,
     "how many huge pages of 2 MiB the host has", OF_HOST},
    {"burst", set_bytes, AT(burst_bytes),
     .help = "how much of a message this host can take in one burst: a size, or unlimited",
     OF_PORT},
    {"copy_on_fork", set_flag, AT(lacks_copy_on_fork), .inverted = true,
     .help = "off: as before Linux 5.12, ibv_fork_init keeps registered pages from a child",
     OF_HOST},
    {"speed", set_speed, .help = "the link's speed, such as 100Gb/s", OF_PORT},
    {"delay", set_delay, .help = "how long a packet from this host is on its way", OF_PORT},
    {"grh_required", set_flag, AT(needs_grh),
     .help = "on: an InfiniBand port needs a GRH in every address", OF_PORT},
    {"grh_junk", set_count, AT(grh_junk), 0, 255,
     "the byte in the undefined half of a datagram's GRH over IPv4"},
    {"privileged", set_flag, AT(privileged),
     .help = "on: programs may use rdma_cm ports below 1024, and Q_Keys with the top bit", OF_HOST},
    {"adaptive_retries", set_flag, AT(quirks.adaptive_retries),
     .help = "on: a RoCE QP waits for ACKs as a ConnectX does, and not as its timeout says"},
    {"last_wqe_event", set_flag, AT(quirks.no_last_wqe_event), .inverted = true,
     .help = "off: IBV_EVENT_QP_LAST_WQE_REACHED is not sent"},
    {"late_flush", set_late_flush, AT(quirks.holds_late_sends), .inverted = true,
     .help = "off: work posted to a QP in ERR gives no completion"},
    LIMIT("max_res_rd_atom", all_rd_atomics, 1, MAX_OBJECTS,
          "the sum of max_dest_rd_atomic over a device's QPs"),
    LIMIT("max_inline", inline_bytes, 0, MAX_INLINE_BYTES, "inline bytes in a request"),
    LIMIT("max_qp", qps, 0, 1 << 24, "QPs on a device"),
    LIMIT("max_qp_wr", qp_wrs, 1, 1 << 20, "requests in a QP's queue"),
    LIMIT("max_sge", sges, 1, MAX_SGES, "scatter-gather entries in a request"),
    LIMIT("max_cq", cqs, 0, MAX_OBJECTS, "CQs on a device"),
    LIMIT("max_cqe", cqes, 1, MAX_QUEUE_ENTRIES, "entries in a CQ"),
    LIMIT("max_mr", mrs, 0, MAX_OBJECTS, "memory regions on a device"),
    {"max_mr_size", set_bytes, AT(limits.mr_bytes), .help = "the size of a memory region"},
    LIMIT("max_mw", mws, 0, MAX_OBJECTS, "memory windows on a device"),
    LIMIT("max_pd", pds, 0, MAX_OBJECTS, "protection domains on a device"),
    LIMIT("max_srq", srqs, 0, MAX_OBJECTS, "SRQs on a device"),
    LIMIT("max_srq_wr", srq_wrs, 0, 1 << 20, "requests in an SRQ"),
    LIMIT("max_ah", ahs, 0, MAX_OBJECTS, "address handles on a device"),
    LIMIT("max_qp_rd_atom", rd_atomics, 0, 128, "reads and atomics under way on a QP"),
    LIMIT("max_msg_sz", message_bytes, 1, 1U << 31, "bytes in a message"),
};

const struct setting *setting_named(const char *key, struct errbuf *err)
{
    size_t index;

    return parse_name(key, NAME_TABLE(settings), "setting", &index, err) ? &settings[index] : NULL;
}

bool setup_set(struct host_setup *setup, const char *key, char *value, struct errbuf *err)
{
    const struct setting *setting = setting_named(key, err);

    return setting && (setting->read(setting, value, setup, err) || prefix_error(err, "%s", key));
}

void settings_list(void (*show)(const char *name, const char *help))
{
    for (size_t i = 0; i < COUNT(settings); i++)
        show(settings[i].name, settings[i].help);
}
