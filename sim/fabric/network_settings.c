/* The readers of the settings for addresses, GID tables, the switch, and a device's location. */
#include <arpa/inet.h>
#include <ctype.h>

#include "sim/fabric/address.h"
#include "sim/fabric/settings.h"

enum {
    /* For an IPv4 address that is given without a prefix length: a host's, and one port's. */
    HOST_PREFIX = 16,
    PORT_PREFIX = 24,
    IPV6_PREFIX = 64,
    MAX_GID_SLOTS = 1024, /* Soft-RoCE has the longest table */
    MAX_QUEUE_BYTES = 1 << 30,
};

static bool is_reserved(const struct in6_addr *address)
{
    uint32_t ipv4 = ntohl(address->s6_addr32[3]);

    return address_is_any(address) || address_is_loopback(address) ||
           address_is_multicast(address) ||
           (IN6_IS_ADDR_V4MAPPED(address) && (!(ipv4 >> 24) || ipv4 >= INADDR_UNSPEC_GROUP));
}

static bool read_address(char *text, bool is_narrow, struct ip_address *ip, struct errbuf *err)
{
    const char *length = split_at(text, "/");
    uint32_t ipv4;

    if (inet_pton(AF_INET, text, &ipv4) == 1)
        ip->address = mapped_address(ipv4);
    else if (inet_pton(AF_INET6, text, &ip->address) != 1)
        return set_error(err, "'%.80s' is not an IPv4 or IPv6 address", text);
    if (is_reserved(&ip->address))
        return set_error(err, "%s is reserved, and cannot be a port's address", text);

    bool v4 = IN6_IS_ADDR_V4MAPPED(&ip->address);
    uint64_t prefix = v4 ? (is_narrow ? PORT_PREFIX : HOST_PREFIX) : IPV6_PREFIX;

    if (length && !parse_number(length, 1, v4 ? 32 : 128, &prefix, err))
        return prefix_error(err, "the prefix length of %s", text);
    ip->prefix = (uint8_t)prefix;
    ip->prefix_is_guessed = !length;
    return true;
}

bool set_addresses(const struct setting *setting, char *text, struct host_setup *setup,
                   struct errbuf *err)
{
    struct network_setup *network = &setup->network;

    network->address_count = 0;
    for (char *word; (word = strsep(&text, ","));) {
        if (network->address_count == MAX_CHOSEN_ADDRESSES)
            return set_error(err, "there is room for %d addresses", MAX_CHOSEN_ADDRESSES);
        if (!read_address(trim(word), network->is_narrow,
                          &network->addresses[network->address_count++], err))
            return false;
    }
    return true;
}

bool set_gids(const struct setting *setting, char *text, struct host_setup *setup,
              struct errbuf *err)
{
    uint64_t index = 0;
    size_t kind;

    if (setup->link != LINK_ROCE)
        return set_error(err, "an %s port has one fixed GID",
                         setup->link == LINK_IB ? "InfiniBand" : "iWARP");
    memset(setup->gids, GID_EMPTY, sizeof(setup->gids));
    for (char *word; (word = strsep(&text, ","));) {
        char *name = split_at(word, ":");

        if (index == MAX_GIDS)
            return set_error(err, "there is room for %d GIDs", MAX_GIDS);
        if (name && !parse_number(trim(word), index, MAX_GIDS - 1, &index, err))
            return prefix_error(err, "the index before ':'");
        if (!parse_name(trim(name ?: word), NAME_TABLE(gid_kind_names), "kind of GID", &kind, err))
            return false;
        setup->gids[index++] = (uint8_t)kind;
    }
    if (index > setup->gid_slots)
        setup->gid_slots = MAX_GIDS;
    return true;
}

bool set_gid_slots(const struct setting *setting, char *text, struct host_setup *setup,
                   struct errbuf *err)
{
    uint64_t slots = 0;
    bool good = parse_number(text, 1, MAX_GID_SLOTS, &slots, err);

    setup->gid_slots = (uint32_t)slots;
    return good;
}

bool set_reachable(const struct setting *setting, char *text, struct host_setup *setup,
                   struct errbuf *err)
{
    bool all = strcasecmp(text, "all") == 0;
    uint64_t index;

    memset(setup->network.unreachable_gids, !all, sizeof(setup->network.unreachable_gids));
    if (all || strcasecmp(text, "none") == 0)
        return true;
    for (char *word; (word = strsep(&text, ","));) {
        if (!parse_number(trim(word), 0, MAX_GIDS - 1, &index, err))
            return false;
        setup->network.unreachable_gids[index] = false;
    }
    return true;
}

/* A port of the other kind has that kind's usual GIDs and MTU. */
bool set_link_layer(const struct setting *setting, char *text, struct host_setup *setup,
                    struct errbuf *err)
{
    static const char *const names[] = {[LINK_ROCE] = "ethernet", [LINK_IB] = "infiniband"};
    struct host_setup usual;
    size_t link;

    if (!parse_name(text, NAME_TABLE(names), "link layer", &link, err))
        return false;
    if (setup->link == LINK_IWARP)
        return link == LINK_ROCE || set_error(err, "an iWARP device has only Ethernet");
    if (link == setup->link || !setup_from_profile(&usual, link == LINK_IB ? "ib" : "roce", err))
        return link == setup->link;
    setup->link = usual.link;
    setup->mtu = usual.mtu;
    memcpy(setup->gids, usual.gids, sizeof(setup->gids));
    return true;
}

bool set_state(const struct setting *setting, char *text, struct host_setup *setup,
               struct errbuf *err)
{
    static const char *const names[] = {[IBV_PORT_NOP] = "active",
                                        [IBV_PORT_DOWN] = "down",
                                        [IBV_PORT_INIT] = "init",
                                        [IBV_PORT_ARMED] = "armed"};
    size_t state = 0;
    bool good = parse_name(text, NAME_TABLE(names), "state", &state, err);

    setup->network.held_state = (enum ibv_port_state)state;
    return good;
}

bool set_netdev(const struct setting *setting, char *text, struct host_setup *setup,
                struct errbuf *err)
{
    size_t length =
        strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.");

    if (!isalnum((unsigned char)*text) || text[length] || length >= NETDEV_NAME_BYTES)
        return set_error(err, "'%.80s' is not a name of up to %d letters, digits, _, - and .", text,
                         NETDEV_NAME_BYTES - 1);
    if (strcmp(text, "lo") == 0)
        return set_error(err, "lo is the loopback interface");
    memcpy(setup->network.netdev, text, length + 1);
    return true;
}

/* As ibv_devinfo prints it, 0c42:a103:0001:0002, or as ibstat does, 0x0c42a10300010002. */
bool set_guid(const struct setting *setting, char *text, struct host_setup *setup,
              struct errbuf *err)
{
    enum { DIGITS = 16 };
    char digits[DIGITS + 1] = "";
    size_t count = 0;
    const char *c = text + (strncasecmp(text, "0x", 2) == 0 ? 2 : 0);

    for (; *c == ':' || (isxdigit((unsigned char)*c) && count < DIGITS); c++)
        if (*c != ':')
            digits[count++] = *c;
    setup->network.guid = strtoull(digits, NULL, 16);
    return (!*c && count == DIGITS && setup->network.guid) ||
           set_error(err, "'%.80s' is not a GUID, such as 0c42:a103:0001:0002", text);
}

bool set_congestion(const struct setting *setting, char *text, struct host_setup *setup,
                    struct errbuf *err)
{
    static const char *const names[] = {
        [CONGESTION_CONTROL] = "control", [CONGESTION_PAUSE] = "pause", [CONGESTION_DROP] = "drop"};
    size_t index = 0;
    bool good = parse_name(text, NAME_TABLE(names), "value", &index, err);

    setup->network.congestion = (enum congestion)index;
    return good;
}

bool set_queue(const struct setting *setting, char *text, struct host_setup *setup,
               struct errbuf *err)
{
    uint64_t *bytes = &setup->network.queue_bytes;

    return parse_size(text, bytes, err) && ((*bytes >= PAGE_BYTES && *bytes <= MAX_QUEUE_BYTES) ||
                                            set_error(err, "%s is not between 4K and 1G", text));
}

/* Linux gives -1 if the firmware does not say, as in most virtual machines. */
bool set_numa_node(const struct setting *setting, char *text, struct host_setup *setup,
                   struct errbuf *err)
{
    bool unknown = strcmp(text, "-1") == 0;
    uint64_t node = 0;

    if (!unknown && !parse_number(text, 0, MAX_NUMA_NODES - 1, &node, err))
        return false;
    setup->network.has_numa_node = true;
    setup->network.numa_node = unknown ? -1 : (int)node;
    return true;
}

/* Reads so many hexadecimal digits, and then the character `end`. */
static bool take_hex(char **text, size_t digits, char end, uint32_t *value)
{
    if (strspn(*text, "0123456789abcdefABCDEF") != digits || (*text)[digits] != end)
        return false;
    *value = (uint32_t)strtoul(*text, NULL, 16);
    *text += digits + 1;
    return true;
}

bool set_pci(const struct setting *setting, char *text, struct host_setup *setup,
             struct errbuf *err)
{
    uint32_t domain = 0, bus, slot, function;
    char *rest = text;

    take_hex(&rest, 4, ':', &domain);
    if (!take_hex(&rest, 2, ':', &bus) || !take_hex(&rest, 2, '.', &slot) ||
        !take_hex(&rest, 1, '\0', &function) || slot >= PCI_SLOTS || function >= PCI_FUNCTIONS)
        return set_error(err, "'%.80s' is not a PCI address, such as 0000:3b:00.0", text);
    setup->network.pci = domain << 16 | bus << 8 | (slot * PCI_FUNCTIONS + function);
    return setup->network.pci || set_error(err, "%s is the host bridge", text);
}
