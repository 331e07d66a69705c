/* The ancillary data of UDP datagrams; see cmsg(3), ip(7) and ipv6(7). */
#include "shim/abi/clocks.h"
#include "sim/kernel/socket.h"

/* As in Linux, what does not fit is cut short, and MSG_CTRUNC says so. */
static void put(struct io *io, int level, int type, const void *data, size_t bytes)
{
    size_t room = io->control_room - io->control_bytes;
    struct cmsghdr header = {MIN(CMSG_LEN(bytes), room), level, type};

    if (room < CMSG_LEN(bytes))
        io->result_flags |= MSG_CTRUNC;
    if (room < sizeof(header))
        return;
    memcpy(mempcpy(io->control + io->control_bytes, &header, sizeof(header)), data,
           header.cmsg_len - sizeof(header));
    io->control_bytes += MIN(CMSG_SPACE(bytes), room);
}

void ancillary_give(const struct socket *socket, const struct segment *datagram, struct io *io)
{
    const struct socket_options *options = &socket->options;
    const struct in6_addr *to = &datagram->destination.address;
    const struct timespec time = timespec_of(REALTIME_BASE_NS + datagram->time_ns);
    const struct timeval coarse = timeval_of(timespec_ns(&time));

    if (socket->family == AF_NETLINK)
        return;
    if (options->wants_timestamp_ns)
        put(io, SOL_SOCKET, SCM_TIMESTAMPNS, &time, sizeof(time));
    else if (options->wants_timestamp)
        put(io, SOL_SOCKET, SCM_TIMESTAMP, &coarse, sizeof(coarse));
    if (options->wants_packet_info6)
        put(io, IPPROTO_IPV6, IPV6_PKTINFO,
            &(struct in6_pktinfo){*to, (unsigned)interface_with_address(socket->host, to)},
            sizeof(struct in6_pktinfo));
    if (!IN6_IS_ADDR_V4MAPPED(to))
        return;
    if (options->wants_packet_info)
        put(io, IPPROTO_IP, IP_PKTINFO,
            &(struct in_pktinfo){
                interface_with_address(socket->host, to), {to->s6_addr32[3]}, {to->s6_addr32[3]}},
            sizeof(struct in_pktinfo));
    if (options->wants_ttl)
        put(io, IPPROTO_IP, IP_TTL, &(int){datagram->ttl}, sizeof(int));
    if (options->wants_tos)
        put(io, IPPROTO_IP, IP_TOS, &datagram->tos, sizeof(datagram->tos));
}

static int set_source(const struct socket *socket, struct in6_addr address,
                      struct segment *datagram)
{
    if (address_is_any(&address))
        return 0;
    datagram->source.address = address;
    return interface_with_address(socket->host, &address) ? 0 : -ENETUNREACH;
}

static int take_one(const struct socket *socket, const struct io *io, const struct cmsghdr *header,
                    struct segment *datagram)
{
    size_t bytes = header->cmsg_len - sizeof(*header);
    const void *data = header + 1;
    int level = header->cmsg_level, type = header->cmsg_type;

    if (level == IPPROTO_IP && type == IP_PKTINFO && bytes == sizeof(struct in_pktinfo))
        return set_source(socket,
                          mapped_address(((const struct in_pktinfo *)data)->ipi_spec_dst.s_addr),
                          datagram);
    if (level == IPPROTO_IPV6 && type == IPV6_PKTINFO && bytes >= sizeof(struct in6_pktinfo))
        return set_source(socket, ((const struct in6_pktinfo *)data)->ipi6_addr, datagram);
    if (level != IPPROTO_IP || (type != IP_TOS && type != IP_TTL) || !bytes)
        return (int)unsupported(io->thread, EINVAL, "ancillary data of type %d at level %d", type,
                                level);
    *(type == IP_TOS ? &datagram->tos : &datagram->ttl) = *(const uint8_t *)data;
    return 0;
}

int ancillary_take(const struct socket *socket, const struct io *io, struct segment *datagram)
{
    int error = 0;

    for (size_t at = 0; !error && at + sizeof(struct cmsghdr) <= io->control_bytes;) {
        const struct cmsghdr *header = (const struct cmsghdr *)(io->control + at);

        if (header->cmsg_len < sizeof(*header) || header->cmsg_len > io->control_bytes - at)
            return -EINVAL;
        error = take_one(socket, io, header, datagram);
        at += CMSG_ALIGN(header->cmsg_len);
    }
    return error;
}
