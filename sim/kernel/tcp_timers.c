/*
 * How TCP gives up on a peer: the timeouts of a connect and of unacknowledged data, keep-alive
 * probes, and TCP_USER_TIMEOUT. See tcp(7).
 *
 * Probes that the peer would respond to are not simulated. So a healthy connection has no timer,
 * and a deadlock between two programs that use keep-alive is still a hang.
 */
#include "sim/kernel/socket.h"

#define MAX_RTO_NS (120 * SECOND)

/* The first retransmission comes after a second, and each wait is twice the last. */
static uint64_t connect_timeout_ns(const struct socket *socket)
{
    uint64_t total_ns = 0, wait_ns = SECOND;

    for (int i = 0; i <= socket->options.syn_retries; i++, wait_ns = MIN(2 * wait_ns, MAX_RTO_NS))
        total_ns += wait_ns;
    return total_ns;
}

static uint64_t user_timeout_ns(const struct socket *socket)
{
    return (uint64_t)socket->options.user_timeout_ms * MILLISECOND;
}

static bool peer_responds(const struct socket *socket)
{
    const struct socket *peer = tcp_peer(socket);

    return ip_reaches_peer(socket) && peer && peer->state != SOCKET_CLOSED;
}

/* How long the socket may go on waiting for its peer; NEVER if it does not wait. */
static uint64_t stall_timeout_ns(const struct socket *socket)
{
    if (socket->state == SOCKET_CONNECTING)
        return MIN(connect_timeout_ns(socket), user_timeout_ns(socket) ?: NEVER);
    if (socket->state != SOCKET_CONNECTED)
        return NEVER;
    if (socket->held_segments || (tcp_window_is_full(socket) && !ip_reaches_peer(socket)))
        return user_timeout_ns(socket) ?: RETRANSMISSION_TIMEOUT_NS;
    /* Since Linux 5.11, the user timeout also ends a wait for a peer that does not read. */
    return user_timeout_ns(socket) && tcp_window_is_full(socket) ? user_timeout_ns(socket) : NEVER;
}

static void probe(struct socket *socket)
{
    struct liveness *liveness = &socket->liveness;
    uint64_t now_ns = now(socket->host->run);
    bool gives_up = user_timeout_ns(socket)
                        ? liveness->probes && now_ns - liveness->heard_ns >= user_timeout_ns(socket)
                        : liveness->probes >= socket->options.keepalive_probes;

    if (gives_up) {
        tcp_fail(socket, ETIMEDOUT);
    } else if (ip_reaches_peer(socket) && !peer_responds(socket)) {
        tcp_fail(socket, ECONNRESET); /* its host no longer knows the connection */
    } else {
        liveness->probes++;
        liveness->probe_ns = now_ns + (uint64_t)socket->options.keepalive_interval_s * SECOND;
        tcp_set_timer(socket);
    }
}

static void on_timer(struct timer *timer)
{
    struct socket *socket = CONTAINER_OF(timer, struct socket, liveness.timer);

    if (socket->liveness.stalled_ns != NEVER)
        tcp_fail(socket, ETIMEDOUT);
    else
        probe(socket);
}

static uint64_t next_probe_ns(struct socket *socket)
{
    struct liveness *liveness = &socket->liveness;
    uint64_t idle_ns = (uint64_t)socket->options.keepalive_idle_s * SECOND;

    if (socket->state != SOCKET_CONNECTED || !socket->options.keeps_alive || socket->got_fin ||
        peer_responds(socket)) {
        liveness->probe_ns = 0;
        liveness->probes = 0;
        return NEVER;
    }
    /* Until now, the peer has responded to a probe after each idle period. */
    if (!liveness->probe_ns)
        liveness->heard_ns += (now(socket->host->run) - liveness->heard_ns) / idle_ns * idle_ns;
    if (!liveness->probes)
        liveness->probe_ns = liveness->heard_ns + idle_ns;
    return liveness->probe_ns;
}

void tcp_set_timer(struct socket *socket)
{
    struct liveness *liveness = &socket->liveness;
    struct run *run = socket->host->run;
    uint64_t timeout_ns = stall_timeout_ns(socket);

    liveness->stalled_ns = timeout_ns == NEVER ? NEVER : MIN(liveness->stalled_ns, now(run));
    liveness->timer.fire = on_timer;
    timer_arm(&run->timeline, &liveness->timer,
              timeout_ns == NEVER ? next_probe_ns(socket) : liveness->stalled_ns + timeout_ns);
}
