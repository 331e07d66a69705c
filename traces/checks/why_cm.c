/* Why a call of librdmacm failed. See why.h. */
#include "traces/checks/cm.h"
#include "traces/checks/phrases.h"
#include "traces/checks/why.h"
#include "traces/checks/why_network.h"

/* The room for private data in each CM message. rdma_cm's own header takes part of a request's. */
enum {
    REQ_PRIVATE_BYTES = 56,
    REP_PRIVATE_BYTES = 196,
    REJ_PRIVATE_BYTES = 148,
    SIDR_REQ_PRIVATE_BYTES = 180,
    SIDR_REP_PRIVATE_BYTES = 136,
};

/* These calls are read through the row of rdma_connect. */
SAME_FIELD(rdma_connect, rdma_accept, private_bytes);
SAME_FIELD(rdma_connect, rdma_accept, responder_resources);
SAME_FIELD(rdma_connect, rdma_accept, initiator_depth);
SAME_FIELD(rdma_connect, rdma_reject, private_bytes);

static bool why_private_data(struct checks *checks, struct finding *finding,
                             const struct model_cm_id *id, uint64_t bytes)
{
    bool datagram = id && id->space == RDMA_PS_UDP;
    uint64_t room = checks->event->kind == EVENT_rdma_connect
                        ? (datagram ? SIDR_REQ_PRIVATE_BYTES : REQ_PRIVATE_BYTES)
                    : datagram                                 ? SIDR_REP_PRIVATE_BYTES
                    : checks->event->kind == EVENT_rdma_accept ? REP_PRIVATE_BYTES
                                                               : REJ_PRIVATE_BYTES;

    if (bytes <= room || checks->has_iwarp)
        return false;
    finding_set_kind(finding, CHECK_PRIVATE_DATA_TOO_LONG);
    finding_explain(finding,
                    "private_data_len is %" PRIu64 ", and this message has room for %" PRIu64
                    " bytes.",
                    bytes, room);
    return true;
}

static bool too_deep(struct checks *checks, struct finding *finding, const char *field,
                     uint64_t depth)
{
    const struct model_device *device = current_device(checks);

    return device && depth != RDMA_MAX_INIT_DEPTH &&
           over_limit(checks, finding, field, depth, "max_qp_rd_atom", device->attr.max_rd_atom);
}

static bool is_wildcard(const char *address)
{
    return starts_with(address, "0.0.0.0:") || starts_with(address, "[::]:");
}

/* Only an id of the same port space, on the same address or on a wildcard, stands in the way. */
static const struct model_cm_id *port_holder(struct checks *checks, const struct model_cm_id *id,
                                             const char *address)
{
    EACH_OBJECT (checks, cm_id, other, OBJ_CM_ID)
        if (other != id && other->base.process->host == checks->host &&
            (other->bound.event || other->listening.event) && port_in(address) &&
            port_in(other->address) == port_in(address) &&
            (!id || !id->space || !other->space || id->space == other->space) &&
            (strcmp(other->address, address) == 0 || is_wildcard(other->address) ||
             is_wildcard(address)))
            return other;
    return NULL;
}

static void list_addresses(struct checks *checks, struct finding *finding)
{
    const struct model_device *device;

    TAILQ_FOREACH (device, &checks->devices, link)
        for (size_t i = 0; device->host == checks->host && i < MAX_PORTS; i++)
            for (size_t n = 0; n < device->ports[i].gid_count; n++)
                if (device->ports[i].gids[n].version == 2 &&
                    gid_is_ipv4(device->ports[i].gids[n].text))
                    finding_explain(finding, "%s has %s.", device->name,
                                    device->ports[i].gids[n].text + strlen("::ffff:"));
}

static bool why_bind(struct checks *checks, struct finding *finding, const struct model_cm_id *id,
                     uint64_t error)
{
    const char *address = checks->event->text;
    const struct model_cm_id *holder =
        error == ENODEV || error == ENETUNREACH ? NULL : port_holder(checks, id, address);

    finding_set_kind(finding, CHECK_CM_ADDRESS);
    if (holder) {
        finding_explain(
            finding, "Port %" PRIu64 " is taken by another id%s, at %s.", port_in(address),
            holder->base.process == checks->process ? "" : " of another process", holder->address);
        if (error == EADDRNOTAVAIL)
            finding_explain(finding, "Linux gives that error, and not EADDRINUSE, if either of "
                                     "the two addresses is a wildcard.");
        finding_relate(finding, "taken", holder->bound.event ? holder->bound : holder->listening);
    } else if (error == EADDRINUSE || is_wildcard(address)) {
        finding_explain(finding,
                        "%s is in use. An id that a listener gave holds the port until it is "
                        "destroyed.",
                        address);
    } else {
        finding_explain(finding, "No RDMA device of this host has, or can reach, %s.", address);
        list_addresses(checks, finding);
    }
    return true;
}

bool why_cm_call(struct checks *checks, struct finding *finding)
{
    const struct rdma_connect_fields *call = AS(rdma_connect, checks->event);
    const struct model_cm_id *id = model_find(checks, OBJ_CM_ID, call_subject(checks->event));
    uint32_t kind = checks->event->kind;
    bool connects = kind == EVENT_rdma_connect || kind == EVENT_rdma_accept;

    if (kind == EVENT_rdma_resolve_addr && call->error == ENETUNREACH && checks->event->text &&
        why_not_resolved(checks, finding, checks->event->text))
        return true;
    if (!connects && kind != EVENT_rdma_reject && checks->event->text &&
        (call->error == EADDRINUSE || call->error == EADDRNOTAVAIL || call->error == ENODEV ||
         call->error == ENETUNREACH))
        return why_bind(checks, finding, id, call->error);
    if (call->error != EINVAL)
        return false;
    if ((connects || kind == EVENT_rdma_reject) &&
        why_private_data(checks, finding, id, call->private_bytes))
        return true;
    if (connects && (too_deep(checks, finding, "responder_resources", call->responder_resources) ||
                     too_deep(checks, finding, "initiator_depth", call->initiator_depth)))
        return true;
    if (kind == EVENT_rdma_connect && id && !id->route_resolved)
        finding_explain(finding,
                        "The id has no route: wait for RDMA_CM_EVENT_ROUTE_RESOLVED first.");
    else if (kind == EVENT_rdma_connect && id && id->connecting.event)
        finding_explain(finding, "The id has connected before, and each try needs a new one.");
    else if (kind == EVENT_rdma_accept && id && id->listening.event)
        finding_explain(finding,
                        "That is the listening id; accept on the new id that the event brings.");
    else if (kind == EVENT_rdma_accept)
        finding_explain(finding,
                        "The request no longer stands: it was answered, or the peer has given up.");
    else if (kind == EVENT_rdma_resolve_route)
        finding_explain(finding,
                        "The id has no address: wait for RDMA_CM_EVENT_ADDR_RESOLVED first.");
    else if (kind == EVENT_rdma_create_qp && AS(rdma_create_qp, checks->event)->foreign_pd)
        finding_explain(finding, "The PD is of another device, or another ibv_open_device, than "
                                 "the id. Allocate it on id->verbs.");
    else if (kind == EVENT_rdma_create_qp)
        finding_explain(finding,
                        "The id must be bound to a device, have no QP yet, and share its context "
                        "(id->verbs) with the PD and the CQs.");
    return finding->why;
}
