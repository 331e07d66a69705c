/* What `rdma resource` lists: a device's objects, and the processes that made them. */
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/rdma_netlink.h>

#include "sim/kernel/netlink.h"
#include "sim/rdma/ucma.h"
#include "sim/rdma/uverbs.h"

#define ATTR(name) RDMA_NLDEV_ATTR_RES_##name

/* Linux's enum rdma_cm_state, which no header of user space has. */
enum {
    ID_IDLE,
    ID_ADDRESS_QUERY,
    ID_ADDRESS_RESOLVED,
    ID_ROUTE_QUERY,
    ID_ROUTE_RESOLVED,
    ID_CONNECT,
    ID_DISCONNECT,
    ID_BOUND,
    ID_LISTEN,
};

enum { MAX_QP_RANGES = 64 }; /* of one SRQ: what fits in a reply */

struct listing;

struct resource_kind {
    const char *name;
    unsigned command;
    uint16_t table, entry, id; /* its attributes */
    void (*visit_all)(struct listing *listing);
    enum object_kind object;
    void (*describe)(struct nlmsghdr *reply, const struct object *object);
};

/* One pass over the resources of a kind. Without an exchange, it only counts them. */
struct listing {
    const struct resource_kind *kind;
    const struct nic *nic;
    struct netlink_exchange *exchange;
    uint64_t count;
    struct nlmsghdr *reply;
    struct nlattr *table, *entry;
};

static bool is_excluded(const struct listing *listing, uint16_t attribute, uint32_t value)
{
    const struct nlattr *wanted = netlink_attribute(listing->exchange, 0, attribute, MNL_TYPE_U32);

    return wanted && mnl_attr_get_u32(wanted) != value;
}

/* Each resource is a reply of its own. False: it is not to be sent. A port of 0 is none. */
static bool begin_entry(struct listing *listing, uint32_t id, pid_t pid, unsigned port)
{
    if (listing->exchange && (is_excluded(listing, listing->kind->id, id) ||
                              is_excluded(listing, RDMA_NLDEV_ATTR_PORT_INDEX, port)))
        return false;
    listing->count++;
    if (!listing->exchange)
        return false;

    struct nlmsghdr *reply = listing->reply = nldev_reply_about(listing->exchange, listing->nic);

    /* The reply to a request for one resource is not nested. */
    if (listing->exchange->dump) {
        listing->table = mnl_attr_nest_start(reply, listing->kind->table);
        listing->entry = mnl_attr_nest_start(reply, listing->kind->entry);
    }
    if (port)
        mnl_attr_put_u32(reply, RDMA_NLDEV_ATTR_PORT_INDEX, port);
    mnl_attr_put_u32(reply, listing->kind->id, id);
    mnl_attr_put_u32(reply, ATTR(PID), (uint32_t)pid);
    return true;
}

static void end_entry(const struct listing *listing)
{
    if (listing->exchange->dump) {
        mnl_attr_nest_end(listing->reply, listing->entry);
        mnl_attr_nest_end(listing->reply, listing->table);
    }
    netlink_reply_send(listing->exchange);
}

static void put_pd(struct nlmsghdr *reply, const struct context *context, const struct pd *pd)
{
    for (uint32_t handle = 0; handle < context->handle_count; handle++) {
        const struct object *object = object_find(context, OBJECT_PD, handle);

        if (object && object->pd == pd) {
            mnl_attr_put_u32(reply, ATTR(PDN), object->resource_id);
            return;
        }
    }
}

static void describe_pd(struct nlmsghdr *reply, const struct object *object)
{
    mnl_attr_put_u64(reply, ATTR(USECNT), object->pd->users);
    mnl_attr_put_u32(reply, ATTR(CTXN), object->context->resource_id);
}

static void describe_cq(struct nlmsghdr *reply, const struct object *object)
{
    mnl_attr_put_u32(reply, ATTR(CQE), object->cq->size);
    mnl_attr_put_u64(reply, ATTR(USECNT), object->cq->users);
    mnl_attr_put_u32(reply, ATTR(CTXN), object->context->resource_id);
}

static void describe_qp(struct nlmsghdr *reply, const struct object *object)
{
    const struct qp *qp = object->qp;

    if (qp->type != IBV_QPT_UD) {
        mnl_attr_put_u32(reply, ATTR(RQPN), qp->attr.dest_qp_num);
        mnl_attr_put_u32(reply, ATTR(RQ_PSN), qp->responder.expected_psn);
        mnl_attr_put_u8(reply, ATTR(PATH_MIG_STATE), (uint8_t)qp->attr.path_mig_state);
    }
    mnl_attr_put_u32(reply, ATTR(SQ_PSN), qp->requester.next_psn);
    mnl_attr_put_u8(reply, ATTR(TYPE), (uint8_t)qp->type);
    mnl_attr_put_u8(reply, ATTR(STATE), (uint8_t)qp->attr.qp_state);
    put_pd(reply, object->context, qp->pd);
}

static void describe_mr(struct nlmsghdr *reply, const struct object *object)
{
    mnl_attr_put_u32(reply, ATTR(RKEY), object->mr->rkey);
    mnl_attr_put_u32(reply, ATTR(LKEY), object->mr->lkey);
    mnl_attr_put_u64(reply, ATTR(MRLEN), object->mr->length);
    put_pd(reply, object->context, object->mr->pd);
}

static void put_qp_range(struct nlmsghdr *reply, uint32_t first, uint32_t last)
{
    struct nlattr *entry = mnl_attr_nest_start(reply, ATTR(QP_ENTRY));

    mnl_attr_put_u32(reply, first == last ? ATTR(LQPN) : RDMA_NLDEV_ATTR_MIN_RANGE, first);
    if (first != last)
        mnl_attr_put_u32(reply, RDMA_NLDEV_ATTR_MAX_RANGE, last);
    mnl_attr_nest_end(reply, entry);
}

/* The QPs that use it are listed as ranges of their numbers. */
static void describe_srq(struct nlmsghdr *reply, const struct object *object)
{
    struct nlattr *table = mnl_attr_nest_start(reply, ATTR(QP));
    uint32_t first = 0, last = 0, ranges = 0;
    const struct qp *qp;

    TAILQ_FOREACH (qp, &object->context->nic->all_qps, on_nic) {
        if (qp->srq != object->srq)
            continue;
        if (first && qp->qpn != last + 1) {
            if (++ranges == MAX_QP_RANGES)
                break;
            put_qp_range(reply, first, last);
            first = 0;
        }
        first = first ?: qp->qpn;
        last = qp->qpn;
    }
    if (first)
        put_qp_range(reply, first, last);
    mnl_attr_nest_end(reply, table);
    mnl_attr_put_u8(reply, ATTR(TYPE), IB_UVERBS_SRQT_BASIC);
    put_pd(reply, object->context, object->srq->pd);
}

static void visit_object(struct listing *listing, const struct object *object)
{
    const struct qp *qp = object->kind == OBJECT_QP ? object->qp : NULL;

    if (!begin_entry(listing, qp ? qp->qpn : object->resource_id, object->context->pid,
                     qp ? qp->attr.port_num : 0))
        return;
    listing->kind->describe(listing->reply, object);
    end_entry(listing);
}

static void visit_objects(struct listing *listing)
{
    const struct context *context;

    TAILQ_FOREACH (context, &run_of_nic(listing->nic)->rdma->contexts, link)
        for (uint32_t handle = 0; context->nic == listing->nic && handle < context->handle_count;
             handle++)
            if (object_find(context, listing->kind->object, handle))
                visit_object(listing, context->objects[handle]);
}

static void visit_contexts(struct listing *listing)
{
    const struct context *context;

    TAILQ_FOREACH (context, &run_of_nic(listing->nic)->rdma->contexts, link)
        if (context->nic == listing->nic &&
            begin_entry(listing, context->resource_id, context->pid, 0))
            end_entry(listing);
}

static uint8_t state_of(const struct cm_id *id)
{
    static const uint8_t before_connecting[] = {[CM_IDLE] = ID_IDLE,
                                                [CM_BOUND] = ID_BOUND,
                                                [CM_ADDRESS_QUERY] = ID_ADDRESS_QUERY,
                                                [CM_ADDRESS_RESOLVED] = ID_ADDRESS_RESOLVED,
                                                [CM_ROUTE_QUERY] = ID_ROUTE_QUERY,
                                                [CM_ROUTE_RESOLVED] = ID_ROUTE_RESOLVED,
                                                [CM_LISTENING] = ID_LISTEN};

    if (id->state < COUNT(before_connecting))
        return before_connecting[id->state];
    return id->reported_disconnected ? ID_DISCONNECT : ID_CONNECT;
}

static void put_endpoint(struct nlmsghdr *reply, uint16_t attribute, struct endpoint endpoint)
{
    struct sockaddr_storage address = {0};

    endpoint_write(endpoint, IN6_IS_ADDR_V4MAPPED(&endpoint.address) ? AF_INET : AF_INET6,
                   &address);
    if (endpoint.port)
        mnl_attr_put(reply, attribute, sizeof(address), &address);
}

/* An id that listens on the wildcard address does so on every device. */
static void visit_cm_ids(struct listing *listing)
{
    const struct cm_id *id;

    TAILQ_FOREACH (id, &listing->nic->node->cm_ids, link) {
        const struct ucma_handle *handle = id->owner;

        if (!handle || (id->port ? id->port->nic != listing->nic : id->state != CM_LISTENING) ||
            !begin_entry(listing, id->number, handle->channel->pid,
                         id->port ? id->port->number : 0))
            continue;
        if (id->qpn) {
            mnl_attr_put_u32(listing->reply, ATTR(LQPN), id->qpn);
            mnl_attr_put_u8(listing->reply, ATTR(TYPE), (uint8_t)id->service);
        }
        mnl_attr_put_u32(listing->reply, ATTR(PS), id->space);
        mnl_attr_put_u8(listing->reply, ATTR(STATE), state_of(id));
        put_endpoint(listing->reply, ATTR(SRC_ADDR), id->source);
        put_endpoint(listing->reply, ATTR(DST_ADDR), id->destination);
        end_entry(listing);
    }
}

#define KIND(name, NAME, id, ...)                                                        \
    {                                                                                    \
        name, RDMA_NLDEV_CMD_RES_##NAME##_GET, ATTR(NAME), ATTR(NAME##_ENTRY), ATTR(id), \
            __VA_ARGS__                                                                  \
    }

static const struct resource_kind kinds[] = {
    KIND("pd", PD, PDN, visit_objects, OBJECT_PD, describe_pd),
    KIND("cq", CQ, CQN, visit_objects, OBJECT_CQ, describe_cq),
    KIND("qp", QP, LQPN, visit_objects, OBJECT_QP, describe_qp),
    KIND("cm_id", CM_ID, CM_IDN, visit_cm_ids),
    KIND("mr", MR, MRN, visit_objects, OBJECT_MR, describe_mr),
    KIND("ctx", CTX, CTXN, visit_contexts),
    KIND("srq", SRQ, SRQN, visit_objects, OBJECT_SRQ, describe_srq),
};

void resources_send_summary(struct netlink_exchange *exchange, const struct nic *nic)
{
    struct nlmsghdr *reply = nldev_reply_about(exchange, nic);
    struct nlattr *table = mnl_attr_nest_start(reply, ATTR(SUMMARY));

    for (const struct resource_kind *kind = kinds; kind < kinds + COUNT(kinds); kind++) {
        struct nlattr *entry = mnl_attr_nest_start(reply, ATTR(SUMMARY_ENTRY));
        struct listing listing = {kind, nic};

        kind->visit_all(&listing);
        mnl_attr_put_strz(reply, ATTR(SUMMARY_ENTRY_NAME), kind->name);
        mnl_attr_put_u64(reply, ATTR(SUMMARY_ENTRY_CURR), listing.count);
        mnl_attr_nest_end(reply, entry);
    }
    mnl_attr_nest_end(reply, table);
    netlink_reply_send(exchange);
}

int resources_send(struct netlink_exchange *exchange, const struct nic *nic, unsigned command)
{
    for (const struct resource_kind *kind = kinds; kind < kinds + COUNT(kinds); kind++) {
        struct listing listing = {kind, nic, exchange};

        if (kind->command != command)
            continue;
        kind->visit_all(&listing);
        return listing.count || exchange->dump ? 0 : -ENOENT;
    }
    return (int)unsupported(exchange->thread, EOPNOTSUPP, "RDMA netlink command %u", command);
}
