/*
 * TCP_INFO. There is no congestion control, so its fields keep the values that Linux starts with.
 */
#include "sim/kernel/socket.h"

/* As in <netinet/tcp.h>, whose struct tcp_info lacks the newer fields. */
enum {
    STATE_ESTABLISHED = 1,
    STATE_SYN_SENT = 2,
    STATE_FIN_WAIT1 = 4,
    STATE_FIN_WAIT2 = 5,
    STATE_CLOSE = 7,
    STATE_CLOSE_WAIT = 8,
    STATE_LISTEN = 10,
};

enum { INITIAL_WINDOW_SEGMENTS = 10, MIN_RTO_US = 200000 };

static uint8_t state_of(const struct socket *socket)
{
    if (socket->state == SOCKET_LISTENING)
        return STATE_LISTEN;
    if (socket->state == SOCKET_CONNECTING)
        return STATE_SYN_SENT;
    if (socket->state != SOCKET_CONNECTED || (socket->got_fin && socket->output_ended))
        return STATE_CLOSE;
    if (socket->output_ended)
        return socket->held_segments ? STATE_FIN_WAIT1 : STATE_FIN_WAIT2;
    return socket->got_fin ? STATE_CLOSE_WAIT : STATE_ESTABLISHED;
}

struct tcp_info tcp_describe(const struct socket *socket)
{
    /* For a listener, Linux puts the length and the limit of its queue into these two. */
    struct tcp_info info = {.tcpi_state = state_of(socket),
                            .tcpi_unacked = socket->accepted_count,
                            .tcpi_sacked = socket->backlog};

    if (!socket->peer_socket)
        return info;

    size_t unacknowledged = tcp_unacknowledged_bytes(socket);

    info.tcpi_unacked = (uint32_t)socket->held_segments;
    info.tcpi_retransmits = socket->held_segments != 0;
    info.tcpi_probes = (uint8_t)socket->liveness.probes;
    info.tcpi_snd_mss = info.tcpi_rcv_mss = info.tcpi_advmss = TCP_MSS_BYTES;
    info.tcpi_pmtu = (uint32_t)ip_path_mtu(socket);
    info.tcpi_rtt = info.tcpi_min_rtt =
        (uint32_t)MAX(1, 2 * ip_delay_ns(socket->host, socket->peer_host) / MICROSECOND);
    info.tcpi_rto = MIN_RTO_US + info.tcpi_rtt;
    info.tcpi_snd_cwnd = INITIAL_WINDOW_SEGMENTS;
    info.tcpi_snd_ssthresh = INT32_MAX;
    info.tcpi_last_data_recv = info.tcpi_last_ack_recv =
        (uint32_t)((now(socket->host->run) - socket->liveness.heard_ns) / MILLISECOND);
    info.tcpi_notsent_bytes = (uint32_t)(unacknowledged - MIN(unacknowledged, socket->held_bytes));
    info.tcpi_bytes_sent = socket->sent_bytes - info.tcpi_notsent_bytes;
    info.tcpi_bytes_acked = socket->sent_bytes - unacknowledged;
    info.tcpi_bytes_received = socket->received_bytes;
    return info;
}
