/*
 * TCP and UDP ports: who may bind one, and who gets what is sent to it. See ip(7) and socket(7).
 *
 * TIME_WAIT needs no timer. Its entries only matter to bind(), which first drops the old ones.
 */
#include "sim/kernel/socket.h"

enum {
    FIRST_EPHEMERAL_PORT = 32768, /* Linux's default ip_local_port_range */
    EPHEMERAL_PORTS = 28232,
    HOST_PORT_STRIDE = 2003, /* each host starts elsewhere in it, so their ports are seldom equal */
};

#define TIME_WAIT_NS (60 * SECOND) /* also how long a closed socket waits for its peer's FIN */

/* What decides whether two users of a port conflict. */
struct claim {
    struct endpoint local;
    int interface;
    bool reuses_address, reuses_port, ipv6_only, listens;
};

struct time_wait {
    TAILQ_ENTRY(time_wait) link;
    struct claim claim;
    uint32_t socket_id;
    uint64_t end_ns;
};

static struct claim claim_of(const struct socket *socket)
{
    const struct socket_options *options = &socket->options;

    return (struct claim){socket->local,           options->interface,
                          options->reuses_address, options->reuses_port,
                          options->ipv6_only,      socket->state == SOCKET_LISTENING};
}

static bool covers(const struct claim *claim, const struct in6_addr *address)
{
    const struct in6_addr *own = &claim->local.address;

    if (!address_is_any(own))
        return IN6_ARE_ADDR_EQUAL(own, address);
    if (IN6_IS_ADDR_V4MAPPED(own))
        return IN6_IS_ADDR_V4MAPPED(address);
    return !IN6_IS_ADDR_V4MAPPED(address) || !claim->ipv6_only;
}

static bool conflicts(const struct claim *new, struct claim old)
{
    if (new->local.port != old.local.port ||
        !(covers(new, &old.local.address) || covers(&old, &new->local.address)) ||
        (new->interface &&old.interface &&new->interface != old.interface))
        return false;
    return !(new->reuses_port &&old.reuses_port) &&
           !(new->reuses_address &&old.reuses_address && !old.listens);
}

static bool is_taken(const struct socket *socket, const struct claim *wanted, bool by_time_wait)
{
    const struct kernel_host *host = socket->host->kernel;
    const struct socket *other;
    const struct time_wait *entry;

    TAILQ_FOREACH (other, &host->bound_sockets, link)
        if (other->local.port == wanted->local.port && other != socket &&
            other->type == socket->type && conflicts(wanted, claim_of(other)))
            return true;
    if (!by_time_wait || socket->type != SOCK_STREAM)
        return false;
    time_wait_expire(socket->host, now(socket->host->run));
    TAILQ_FOREACH (entry, &host->time_waits, link)
        if (conflicts(wanted, entry->claim))
            return true;
    return false;
}

void port_hold(struct socket *socket)
{
    assert(!socket->holds_port && socket->local.port);
    socket->holds_port = true;
    TAILQ_INSERT_TAIL(&socket->host->kernel->bound_sockets, socket, link);
}

void port_release(struct socket *socket)
{
    if (socket->holds_port)
        TAILQ_REMOVE(&socket->host->kernel->bound_sockets, socket, link);
    socket->holds_port = false;
}

/* A port that the kernel picks is shared with nobody. */
static int pick_port(struct socket *socket, struct claim *wanted, bool avoids_time_wait)
{
    struct host *host = socket->host;

    wanted->reuses_address = wanted->reuses_port = false;
    for (unsigned tries = 0; tries < EPHEMERAL_PORTS; tries++) {
        unsigned index = host->number * HOST_PORT_STRIDE + host->kernel->next_ephemeral_port++;

        wanted->local.port = (uint16_t)(FIRST_EPHEMERAL_PORT + index % EPHEMERAL_PORTS);
        if (!is_taken(socket, wanted, avoids_time_wait))
            return 0;
    }
    return -EADDRINUSE;
}

int port_bind(struct socket *socket, struct endpoint local)
{
    struct claim wanted = claim_of(socket);

    wanted.local = local;
    if (!address_is_any(&local.address) && !socket->options.binds_freely &&
        !interface_with_address(socket->host, &local.address))
        return -EADDRNOTAVAIL;
    if (socket->holds_port || (wanted.ipv6_only && IN6_IS_ADDR_V4MAPPED(&local.address)))
        return -EINVAL;
    if (local.port ? is_taken(socket, &wanted, true) : pick_port(socket, &wanted, true))
        return -EADDRINUSE;
    socket->chose_port = local.port;
    socket->local = wanted.local;
    port_hold(socket);
    return 0;
}

/* A connection needs only its four addresses to be new, so a port in TIME_WAIT will do. */
int port_bind_implicitly(struct socket *socket)
{
    struct claim wanted = claim_of(socket);

    if (socket->holds_port)
        return 0;
    if (pick_port(socket, &wanted, false))
        return -EADDRNOTAVAIL;
    socket->local = wanted.local;
    port_hold(socket);
    return 0;
}

/* With SO_REUSEADDR several sockets may bind a port, but only one may listen. */
int port_listen(struct socket *socket)
{
    struct claim wanted = claim_of(socket);

    if (!socket->holds_port)
        return port_bind(socket, (struct endpoint){socket->local.address});
    return socket->state != SOCKET_LISTENING && is_taken(socket, &wanted, true) ? -EADDRINUSE : 0;
}

/* How well the socket fits; 0: not at all. A connection wins, then an exact address, then IPv4. */
static unsigned fit(const struct socket *socket, const struct segment *segment)
{
    struct claim claim = claim_of(socket);
    bool connected = socket->state == SOCKET_CONNECTED;

    if ((socket->type == SOCK_STREAM && !claim.listens) ||
        !covers(&claim, &segment->destination.address) ||
        (claim.interface &&
         claim.interface != interface_with_address(socket->host, &segment->destination.address)) ||
        (connected && (socket->peer.port != segment->source.port ||
                       !IN6_ARE_ADDR_EQUAL(&socket->peer.address, &segment->source.address))))
        return 0;
    return 1U + (socket->family == AF_INET) + 2U * !address_is_any(&claim.local.address) +
           4U * connected;
}

/* Among equals, SO_REUSEPORT goes by a hash of the sender's port. Otherwise the newest wins. */
struct socket *port_receiver(const struct segment *segment, int type)
{
    struct socket *socket, *best = NULL;
    unsigned best_fit = 1, equals = 0;

    TAILQ_FOREACH (socket, &segment->to_host->kernel->bound_sockets, link) {
        unsigned own = socket->local.port == segment->destination.port && socket->type == type
                           ? fit(socket, segment)
                           : 0;

        if (own < best_fit)
            continue;
        equals = own == best_fit ? equals + 1 : 1;
        best_fit = own;
        if (!socket->options.reuses_port || hash64(segment->source.port, equals) % equals == 0)
            best = socket;
    }
    return best;
}

static void append(struct host *host, struct time_wait *entry)
{
    entry->end_ns = now(host->run) + TIME_WAIT_NS;
    TAILQ_INSERT_TAIL(&host->kernel->time_waits, entry, link);
}

void time_wait_begin(const struct socket *socket)
{
    struct time_wait *entry = NEW(struct time_wait);

    *entry = (struct time_wait){.claim = claim_of(socket), .socket_id = socket->file.id};
    time_wait_expire(socket->host, now(socket->host->run));
    map_put(&socket->host->kernel->time_waits_by_id, entry->socket_id, entry);
    append(socket->host, entry);
}

void time_wait_restart(struct host *host, uint32_t socket_id)
{
    time_wait_expire(host, now(host->run));

    struct time_wait *entry = map_get(&host->kernel->time_waits_by_id, socket_id);

    if (entry) {
        TAILQ_REMOVE(&host->kernel->time_waits, entry, link);
        append(host, entry);
    }
}

static void drop(struct kernel_host *host, struct time_wait *entry)
{
    TAILQ_REMOVE(&host->time_waits, entry, link);
    map_remove(&host->time_waits_by_id, entry->socket_id);
    free(entry);
}

void time_wait_cancel(struct host *host, uint32_t socket_id)
{
    struct time_wait *entry = map_get(&host->kernel->time_waits_by_id, socket_id);

    if (entry)
        drop(host->kernel, entry);
}

void time_wait_expire(struct host *host, uint64_t until_ns)
{
    TAILQ_FOREACH_SAFE (entry, &host->kernel->time_waits, link) {
        if (entry->end_ns > until_ns)
            break;
        drop(host->kernel, entry);
    }
}
