/*
 * CM ids up to the point of connecting: binding, listening, address and route resolution, and
 * multicast groups.
 */
#include <arpa/inet.h>

#include "sim/fabric/cm.h"
#include "sim/fabric/route.h"
#include "sim/fabric/transport.h"

enum {
    /* Linux's default ip_local_port_range. */
    FIRST_EPHEMERAL_PORT = 32768,
    EPHEMERAL_PORTS = 28232,
    EPHEMERAL_STRIDE_PER_HOST = 1009, /* a prime, so that hosts start at different ports */
    DEFAULT_ACK_TIMEOUT = 17,         /* 537 ms, unless RDMA_OPTION_ID_ACK_TIMEOUT sets another */
};

/* How long a resolution or a join takes. Its event must come after the call has returned. */
#define RESOLUTION_NS (30 * MICROSECOND)

struct cm_id *cm_create(struct node *node, enum rdma_port_space space, enum ibv_qp_type service)
{
    struct cm_id *id = NEW(struct cm_id);

    *id = (struct cm_id){.node = node,
                         .number = ++node->fabric->next_cm_id,
                         .space = space,
                         .service = service,
                         .source.address = mapped_address(INADDR_ANY),
                         .ack_timeout = DEFAULT_ACK_TIMEOUT};
    id->psn = hash64(node->number, id->number) & PSN_MASK;
    TAILQ_INIT(&id->memberships);
    TAILQ_INSERT_TAIL(&node->cm_ids, id, link);
    map_put(&node->fabric->cm_ids, id->number, id);
    return id;
}

void cm_destroy(struct cm_id *id)
{
    struct fabric *fabric = id->node->fabric;

    cm_abort(id);
    timer_cancel(fabric->timeline, &id->timer);
    TAILQ_FOREACH_SAFE (membership, &id->memberships, link)
        cm_leave(membership);
    TAILQ_REMOVE(&id->node->cm_ids, id, link);
    map_remove(&fabric->cm_ids, id->number);
    if (id->passive)
        map_remove(&fabric->cm_requests, id->peer_number);
    free(id);
}

void cm_report(struct cm_id *id, enum rdma_cm_event_type type, int status)
{
    id->node->fabric->hooks->cm_event(id, &(struct cm_event){.type = type, .status = status});
}

void cm_arm_timer(struct cm_id *id, uint64_t span_ns, void (*fire)(struct timer *))
{
    struct timeline *timeline = id->node->fabric->timeline;

    id->timer.fire = fire;
    timer_arm(timeline, &id->timer, timeline->now_ns + span_ns);
}

static bool same_family(const struct in6_addr *a, const struct in6_addr *b)
{
    return IN6_IS_ADDR_V4MAPPED(a) == IN6_IS_ADDR_V4MAPPED(b);
}

/* Linux's rdma_cm treats a loopback address as a wildcard. */
static bool is_wildcard(const struct in6_addr *address)
{
    return address_is_any(address) || address_is_loopback(address);
}

/* An IPv6 wildcard covers IPv4 too, unless the id has the AFONLY option. */
static bool stays_in_family(const struct cm_id *id)
{
    return id->family_only || IN6_IS_ADDR_V4MAPPED(&id->source.address);
}

/*
 * Returns the error for binding `wanted`, or 0. With `may_share`, ids that reuse their address and
 * do not listen are no conflict.
 */
static int port_conflict(const struct cm_id *id, struct endpoint wanted, bool may_share)
{
    const struct cm_id *other;

    TAILQ_FOREACH (other, &id->node->cm_ids, link) {
        const struct in6_addr *theirs = &other->source.address;

        if (other == id || !other->holds_port || other->source.port != wanted.port ||
            other->space != id->space ||
            (may_share && other->reuses_address && other->state != CM_LISTENING))
            continue;
        if (!same_family(theirs, &wanted.address) && stays_in_family(other) &&
            (id->family_only || IN6_IS_ADDR_V4MAPPED(&wanted.address)))
            continue;
        if (is_wildcard(theirs) || is_wildcard(&wanted.address))
            return -EADDRNOTAVAIL;
        if (IN6_ARE_ADDR_EQUAL(theirs, &wanted.address))
            return -EADDRINUSE;
    }
    return 0;
}

static int bind_port(struct cm_id *id, struct endpoint *wanted)
{
    struct node *node = id->node;

    if (wanted->port)
        return port_conflict(id, *wanted, id->reuses_address);
    for (unsigned i = 0; i < EPHEMERAL_PORTS; i++) {
        wanted->port = (uint16_t)(FIRST_EPHEMERAL_PORT + (node->number * EPHEMERAL_STRIDE_PER_HOST +
                                                          node->next_cm_port++) %
                                                             EPHEMERAL_PORTS);
        if (!port_conflict(id, *wanted, false))
            return 0;
    }
    return -EADDRNOTAVAIL;
}

static bool usable(const struct port *port, const struct in6_addr *address)
{
    return !port->nic->removed && port_gid_index(port, address) >= 0;
}

int cm_bind(struct cm_id *id, struct endpoint source)
{
    struct port *port = NULL;

    if (id->state != CM_IDLE)
        return -EINVAL;
    if (!is_wildcard(&source.address)) {
        port = port_with_address(id->node->fabric, &source.address);
        if (!port || port->nic->node != id->node)
            return -EADDRNOTAVAIL;
        if (!usable(port, &source.address))
            return -ENODEV;
    }

    int error = bind_port(id, &source);

    if (error)
        return error;
    id->source = source;
    id->holds_port = true;
    id->port = port;
    if (port)
        id->path = (struct path){.from = port,
                                 .sgid = port->gids[port_gid_index(port, &source.address)].gid};
    id->state = CM_BOUND;
    return 0;
}

int cm_listen(struct cm_id *id)
{
    int error = id->state == CM_IDLE ? cm_bind(id, id->source) : 0;

    if (error || id->state == CM_LISTENING)
        return error;
    if (id->state != CM_BOUND)
        return -EINVAL;
    if (id->reuses_address && (error = port_conflict(id, id->source, true)))
        return error;
    id->state = CM_LISTENING;
    return 0;
}

struct cm_id *cm_listener(const struct node *node, const struct cm_message *request)
{
    const struct in6_addr *wanted = &request->destination.address;
    struct cm_id *id;

    TAILQ_FOREACH (id, &node->cm_ids, link) {
        const struct in6_addr *own = &id->source.address;

        if (id->state != CM_LISTENING || id->space != request->space ||
            id->source.port != request->destination.port ||
            (id->service == IBV_QPT_UD) != (request->kind == CM_SIDR_REQ))
            continue;
        if (IN6_ARE_ADDR_EQUAL(own, wanted) ||
            ((cm_is_iwarp(id) ? address_is_any(own) : is_wildcard(own)) &&
             (same_family(own, wanted) || !stays_in_family(id))))
            break;
    }
    return id;
}

struct ibv_ah_attr cm_ah_attr(const struct path *path)
{
    struct ibv_ah_attr attr = {.dlid = path->dlid,
                               .is_global = path->global,
                               .port_num = (uint8_t)path->from->number,
                               .grh = {.sgid_index = path->sgid_index,
                                       .hop_limit = path->hop_limit,
                                       .traffic_class = path->traffic_class}};

    memcpy(&attr.grh.dgid, &path->dgid, sizeof(path->dgid));
    return attr;
}

/* Finds the path from the id's port to an IP address, on any kind of link. */
static int find_path(const struct cm_id *id, const struct in6_addr *to, struct path *path)
{
    struct port *from = id->port, *end = port_with_address(id->node->fabric, to);
    struct in6_addr own = id->source.address;
    bool multicast = address_is_multicast(to);

    if (is_wildcard(&own))
        own = port_source_for(from, to);
    if (!usable(from, &own))
        return -ENODEV;

    struct ibv_ah_attr attr = {.is_global = true,
                               .port_num = (uint8_t)from->number,
                               .grh = {.sgid_index = (uint8_t)port_gid_index(from, &own),
                                       .hop_limit = ROUTE_HOP_LIMIT,
                                       .traffic_class = id->tos}};

    memcpy(&attr.grh.dgid, to, sizeof(*to));
    if (from->setup->link == LINK_ROCE)
        return path_resolve(from->nic, &attr, path);
    if (!multicast && (!end || !end->up || !from->up || end->setup->link != from->setup->link ||
                       route_between(from, &own, end, to) == NO_ROUTE))
        return end || address_is_on_link(from, to) ? -ETIMEDOUT : -ENETUNREACH;
    *path = (struct path){.from = from, .sgid = own, .dgid = *to};
    if (from->setup->link == LINK_IB) {
        /* IPoIB's group address, by RFC 4391. */
        struct in6_addr group = {.s6_addr32 = {htonl(0xff12401b), htonl(0xffff0000), 0,
                                               to->s6_addr32[3] & htonl(0x0fffffff)}};

        path->sgid = from->link_local;
        path->dgid = multicast ? group : end->link_local;
        path->dlid = multicast ? FIRST_MULTICAST_LID + 1 + to->s6_addr[15] : end->lid;
        path->global = multicast || from->setup->needs_grh;
    }
    return 0;
}

/* A resolution that fails returns the id to its earlier state, so the program can try again. */
static void resolution_done(struct timer *timer)
{
    struct cm_id *id = CONTAINER_OF(timer, struct cm_id, timer);
    int status = id->pending_status;

    if (id->state == CM_ROUTE_QUERY) {
        id->state = status ? CM_ADDRESS_RESOLVED : CM_ROUTE_RESOLVED;
        cm_report(id, status ? RDMA_CM_EVENT_ROUTE_ERROR : RDMA_CM_EVENT_ROUTE_RESOLVED, status);
    } else {
        assert(id->state == CM_ADDRESS_QUERY);
        id->state = status ? CM_BOUND : CM_ADDRESS_RESOLVED;
        cm_report(id, status ? RDMA_CM_EVENT_ADDR_ERROR : RDMA_CM_EVENT_ADDR_RESOLVED, status);
    }
}

int cm_resolve_address(struct cm_id *id, const struct endpoint *source, struct endpoint destination,
                       uint32_t timeout_ms)
{
    bool v4 = IN6_IS_ADDR_V4MAPPED(&destination.address);
    struct endpoint any = {.address = v4 ? mapped_address(INADDR_ANY) : in6addr_any};
    int error = id->state == CM_IDLE ? cm_bind(id, source ? *source : any) : 0;

    if (error)
        return error;
    if (id->state != CM_BOUND || !same_family(&id->source.address, &destination.address))
        return -EINVAL;

    struct port *bound = id->port;
    struct in6_addr to = destination.address;

    if (!bound)
        id->port = route_choose_port(id->node, &to);
    if (is_wildcard(&to))
        to = port_source_for(id->port, &to);
    id->pending_status = id->port ? find_path(id, &to, &id->path) : -ENETUNREACH;
    if (id->pending_status)
        id->port = bound;
    /* Linux looks the route up within the call, and only a neighbour's silence becomes an event. */
    if (id->pending_status == -ENETUNREACH)
        return -ENETUNREACH;
    if (!id->pending_status && address_is_any(&id->source.address))
        id->source.address = port_source_for(id->port, &to);
    id->destination = destination;
    id->state = CM_ADDRESS_QUERY;
    cm_arm_timer(id, id->pending_status == -ETIMEDOUT ? timeout_ms * MILLISECOND : RESOLUTION_NS,
                 resolution_done);
    return 0;
}

int cm_resolve_route(struct cm_id *id)
{
    if (id->state != CM_ADDRESS_RESOLVED)
        return -EINVAL;

    const struct port *end = path_destination(&id->path);

    /* RoCE has no subnet administrator to ask, so it does not learn the far end's MTU. */
    id->mtu = (uint32_t)id->port->setup->mtu;
    if (end && id->port->setup->link != LINK_ROCE)
        id->mtu = (uint32_t)MIN(id->mtu, end->setup->mtu);
    id->path.traffic_class = id->tos;
    id->pending_status = 0;
    id->state = CM_ROUTE_QUERY;
    cm_arm_timer(id, RESOLUTION_NS, resolution_done);
    return 0;
}

void cm_force_timeout(struct cm_id *id, uint32_t timeout_ms)
{
    id->pending_status = -ETIMEDOUT;
    cm_arm_timer(id, timeout_ms * MILLISECOND, resolution_done);
}

static void join_done(struct timer *timer)
{
    struct membership *membership = CONTAINER_OF(timer, struct membership, timer);
    struct cm_event event = {.type = RDMA_CM_EVENT_MULTICAST_ERROR,
                             .membership = membership,
                             .param = {.qpn = MULTICAST_QPN, .qkey = RDMA_UDP_QKEY}};
    struct path path;

    event.status = find_path(membership->id, &membership->group, &path);
    if (!event.status) {
        event.type = RDMA_CM_EVENT_MULTICAST_JOIN;
        event.ah_attr = cm_ah_attr(&path);
    }
    membership->id->node->fabric->hooks->cm_event(membership->id, &event);
}

int cm_join(struct cm_id *id, const struct in6_addr *group, struct membership **membership)
{
    struct timeline *timeline = id->node->fabric->timeline;

    if (!id->port || (id->state != CM_BOUND && id->state != CM_ADDRESS_RESOLVED) ||
        id->service != IBV_QPT_UD || !address_is_multicast(group))
        return -EINVAL;
    if (cm_is_iwarp(id))
        return -ENOSYS;
    *membership = NEW(struct membership);
    **membership = (struct membership){.id = id, .group = *group, .timer.fire = join_done};
    TAILQ_INSERT_TAIL(&id->memberships, *membership, link);
    timer_arm(timeline, &(*membership)->timer, timeline->now_ns + RESOLUTION_NS);
    return 0;
}

void cm_leave(struct membership *membership)
{
    timer_cancel(membership->id->node->fabric->timeline, &membership->timer);
    TAILQ_REMOVE(&membership->id->memberships, membership, link);
    free(membership);
}

void cm_remove_device(struct nic *nic)
{
    struct cm_id *id;

    TAILQ_FOREACH (id, &nic->node->cm_ids, link) {
        if (!id->port || id->port->nic != nic)
            continue;
        timer_cancel(fabric_of(nic)->timeline, &id->timer);
        id->state = CM_CLOSED;
        cm_report(id, RDMA_CM_EVENT_DEVICE_REMOVAL, 0);
    }
}
