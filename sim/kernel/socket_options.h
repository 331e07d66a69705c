/*
 * The socket options whose value is an int, one to a row: its member of struct socket_options, its
 * level and name, its form, its default, and its least and greatest values.
 *
 * - A FLAG is stored as 0 or 1, and a NUMBER must be within its range.
 * - The rows under "Tuning" change only the speed of a real stack, or apply to multicast, which is
 *   refused. They are stored and given back.
 * - An option with no row, here or in socket_options.c, is reported as `unsupported`.
 */
#ifndef SIM_KERNEL_SOCKET_OPTIONS_H
#define SIM_KERNEL_SOCKET_OPTIONS_H

#include <linux/netlink.h>
#include <linux/tcp.h>
#include <netinet/in.h>

enum { DEFAULT_TTL = 64, TCP_MSS_BYTES = 1448 }; /* the MSS on Ethernet, with timestamps */

/* clang-format off */
#define SOCKET_OPTIONS(X) \
    X(reuses_address, SOL_SOCKET, SO_REUSEADDR, FLAG, 0) \
    X(reuses_port, SOL_SOCKET, SO_REUSEPORT, FLAG, 0) \
    X(keeps_alive, SOL_SOCKET, SO_KEEPALIVE, FLAG, 0) \
    X(broadcasts, SOL_SOCKET, SO_BROADCAST, FLAG, 0) \
    X(urgent_inline, SOL_SOCKET, SO_OOBINLINE, FLAG, 0) \
    X(send_buffer, SOL_SOCKET, SO_SNDBUF, BUFFER, 0, 4608) \
    X(receive_buffer, SOL_SOCKET, SO_RCVBUF, BUFFER, 0, 2304) \
    X(low_water, SOL_SOCKET, SO_RCVLOWAT, CLAMPED, 1, 1, 3 << 20) \
    X(wants_timestamp, SOL_SOCKET, SO_TIMESTAMP, FLAG, 0) \
    X(wants_timestamp_ns, SOL_SOCKET, SO_TIMESTAMPNS, FLAG, 0) \
    X(keepalive_idle_s, IPPROTO_TCP, TCP_KEEPIDLE, NUMBER, 7200, 1, INT16_MAX) \
    X(keepalive_interval_s, IPPROTO_TCP, TCP_KEEPINTVL, NUMBER, 75, 1, INT16_MAX) \
    X(keepalive_probes, IPPROTO_TCP, TCP_KEEPCNT, NUMBER, 9, 1, INT8_MAX) \
    X(syn_retries, IPPROTO_TCP, TCP_SYNCNT, NUMBER, 6, 1, INT8_MAX) \
    X(user_timeout_ms, IPPROTO_TCP, TCP_USER_TIMEOUT, NUMBER, 0, 0, INT32_MAX) \
    X(tos, IPPROTO_IP, IP_TOS, BYTE, 0) \
    X(ttl, IPPROTO_IP, IP_TTL, NUMBER_OR_DEFAULT, DEFAULT_TTL, 1, UINT8_MAX) \
    X(binds_freely, IPPROTO_IP, IP_FREEBIND, FLAG, 0) \
    X(wants_packet_info, IPPROTO_IP, IP_PKTINFO, FLAG, 0) \
    X(wants_tos, IPPROTO_IP, IP_RECVTOS, FLAG, 0) \
    X(wants_ttl, IPPROTO_IP, IP_RECVTTL, FLAG, 0) \
    X(ipv6_only, IPPROTO_IPV6, IPV6_V6ONLY, FLAG, 0) \
    X(wants_packet_info6, IPPROTO_IPV6, IPV6_RECVPKTINFO, FLAG, 0) \
    /* Tuning */ \
    X(avoids_routers, SOL_SOCKET, SO_DONTROUTE, FLAG, 0) \
    X(priority, SOL_SOCKET, SO_PRIORITY, NUMBER, 0, INT32_MIN, INT32_MAX) \
    X(busy_poll_us, SOL_SOCKET, SO_BUSY_POLL, NUMBER, 0, 0, INT32_MAX) \
    X(skips_checksum, SOL_SOCKET, SO_NO_CHECK, FLAG, 0) \
    X(no_delay, IPPROTO_TCP, TCP_NODELAY, FLAG, 0) \
    X(corked, IPPROTO_TCP, TCP_CORK, FLAG, 0) \
    X(quick_ack, IPPROTO_TCP, TCP_QUICKACK, FLAG, 1) \
    X(max_segment, IPPROTO_TCP, TCP_MAXSEG, SEGMENT, 0, 88, INT16_MAX) \
    X(unsent_low_water, IPPROTO_TCP, TCP_NOTSENT_LOWAT, NUMBER, 0, INT32_MIN, INT32_MAX) \
    X(fast_open_queue, IPPROTO_TCP, TCP_FASTOPEN, NUMBER, 0, 0, INT32_MAX) \
    X(mtu_discovery, IPPROTO_IP, IP_MTU_DISCOVER, NUMBER, IP_PMTUDISC_WANT, 0, IP_PMTUDISC_OMIT) \
    X(binds_late, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, FLAG, 0) \
    X(multicast_ttl, IPPROTO_IP, IP_MULTICAST_TTL, NUMBER_OR_DEFAULT, 1, 0, UINT8_MAX) \
    X(multicast_loop, IPPROTO_IP, IP_MULTICAST_LOOP, FLAG, 1) \
    X(hops, IPPROTO_IPV6, IPV6_UNICAST_HOPS, NUMBER_OR_DEFAULT, DEFAULT_TTL, 0, UINT8_MAX) \
    X(traffic_class, IPPROTO_IPV6, IPV6_TCLASS, NUMBER_OR_DEFAULT, 0, 0, UINT8_MAX) \
    X(multicast_hops, IPPROTO_IPV6, IPV6_MULTICAST_HOPS, NUMBER_OR_DEFAULT, 1, 0, UINT8_MAX) \
    X(multicast_loop6, IPPROTO_IPV6, IPV6_MULTICAST_LOOP, NUMBER, 1, 0, 1) \
    X(extended_acks, SOL_NETLINK, NETLINK_EXT_ACK, FLAG, 0) \
    X(short_acks, SOL_NETLINK, NETLINK_CAP_ACK, FLAG, 0) \
    X(hides_overruns, SOL_NETLINK, NETLINK_NO_ENOBUFS, FLAG, 0)
/* clang-format on */

#endif
