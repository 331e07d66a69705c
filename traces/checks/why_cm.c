/* rdma_cm ids, and why a connection did not come about. */
#include "traces/checks/model.h"

enum { REJECT_TIMEOUT = 4, REJECT_NO_SERVICE = 8, REJECT_CONSUMER = 28, SIDR_UNSUPPORTED = 1 };

static uint64_t port_in(const char *address)
{
    const char *colon = strrchr(address, ':');

    return colon ? strtoul(colon + 1, NULL, 10) : 0;
}

static struct seen_id *id_at(uint64_t address)
{
    struct seen_id *id = thing_named(OBJ_CM_ID, address);

    return id && !id->it.destroyed.event ? id : thing_create(OBJ_CM_ID, address, sizeof(*id));
}

void on_create_id(void)
{
    ((struct seen_id *)thing_create(OBJ_CM_ID, FIELDS(rdma_create_id)->id, sizeof(struct seen_id)))
        ->space = FIELDS(rdma_create_id)->space;
}

static void note_listener(struct seen_id *id)
{
    id->listening = model.here;
    if (!model.unheard || model.unheard_port != port_in(id->address))
        return;
    explain(model.unheard, "host%u began to listen there %s later.", model.here.host,
            time_text(model.here.time_ns - model.unheard->at.time_ns));
    mark(model.unheard, "listening", model.here);
    model.unheard = NULL;
}

void on_cm_step(void)
{
    struct seen_id *id = id_at(model.event->fields[1]);
    uint32_t kind = model.event->kind;
    struct seen_qp *qp = kind == EVENT_rdma_connect || kind == EVENT_rdma_accept
                             ? thing_named(OBJ_QP, FIELDS(rdma_connect)->qpn)
                             : NULL;

    if (model.event->text)
        snprintf(id->address, sizeof(id->address), "%s", model.event->text);
    if (qp)
        qp->cm_call = model.here;
    if (kind == EVENT_rdma_listen)
        note_listener(id);
    else if (kind == EVENT_rdma_connect)
        id->connecting = model.here;
    else if (kind == EVENT_rdma_accept)
        id->accepted = model.here;
    else if (kind == EVENT_rdma_reject)
        id->rejected = model.here;
    else if (kind == EVENT_rdma_bind_addr)
        id->bound = model.here;
    else
        id->resolving = model.here;
}

/* Among the live and the remembered, the latest that the test accepts. */
static const struct seen_id *latest_id(bool (*test)(const struct seen_id *, uint64_t),
                                       uint64_t port)
{
    const struct seen_list *lists[] = {&model.dead[OBJ_CM_ID], &model.live[OBJ_CM_ID]};
    const struct seen *thing, *latest = NULL;

    for (size_t i = 0; i < COUNT(lists); i++)
        TAILQ_FOREACH (thing, lists[i], link)
            if (test((const struct seen_id *)thing, port) &&
                (!latest || thing->created.event > latest->created.event))
                latest = thing;
    return (const struct seen_id *)latest;
}

/* With a port of 0, on any. */
static bool listens_on(const struct seen_id *id, uint64_t port)
{
    return id->listening.event && (!port || port_in(id->address) == port);
}

static bool was_asked_on(const struct seen_id *id, uint64_t port)
{
    return id->asked_port == port && id->requested.event;
}

static void why_no_listener(struct finding *finding, const struct seen_id *id)
{
    const struct seen_id *same = latest_id(listens_on, port_in(id->address)),
                         *any = latest_id(listens_on, 0);

    settle_kind(finding, CHECK_NO_LISTENER);
    explain(finding, "Nobody was listening at %s.", id->address);
    if (same && same->it.destroyed.event) {
        explain(finding, "host%u had stopped listening on that port.", same->it.created.host);
        mark(finding, "stopped", same->it.destroyed);
    } else if (same && same->listening.event > id->connecting.event && id->connecting.event) {
        explain(finding, "host%u began to listen there %s after the connect.",
                same->it.created.host, time_text(same->listening.time_ns - id->connecting.time_ns));
        mark(finding, "listening", same->listening);
    } else if (same || any) {
        explain(finding, "host%u listens at %s%s.", (same ?: any)->it.created.host,
                (same ?: any)->address,
                same && same->space != id->space ? ", in another port space" : "");
        mark(finding, "listening", (same ?: any)->listening);
    }
}

static void why_refused(struct finding *finding, const struct seen_id *id, int64_t status)
{
    const struct seen_id *theirs =
        id->requested.event ? NULL : latest_id(was_asked_on, port_in(id->address));
    bool answered = theirs && theirs->requested.event > id->resolving.event;

    if (status == REJECT_NO_SERVICE || status == SIDR_UNSUPPORTED ||
        (status == -ECONNREFUSED && !answered)) {
        why_no_listener(finding, id);
    } else if (answered && theirs->rejected.event) {
        explain(finding, "The program at %s called rdma_reject.", id->address);
        mark(finding, "rejected", theirs->rejected);
    } else if (answered && !theirs->accepted.event) {
        explain(finding, "The program at %s got the request, and %s without accepting it.",
                id->address, theirs->it.abandoned ? "ended" : "went on");
        mark(finding, "request fetched", theirs->requested);
    } else if (status == -ETIMEDOUT) {
        explain(finding,
                "No answer came from %s: it is down, out of reach, or not fetching its events.",
                id->address);
    } else {
        explain(finding, "The other end, at %s, %s.", id->address,
                status == REJECT_TIMEOUT    ? "gave up waiting"
                : status == REJECT_CONSUMER ? "rejected the connection, or destroyed its id"
                                            : "turned the connection down");
    }
}

static void report_cm_error(const struct seen_id *id, const struct rdma_get_cm_event_fields *event)
{
    int64_t status = (int32_t)event->status;
    bool resolving =
        event->event <= RDMA_CM_EVENT_ROUTE_ERROR || event->event > RDMA_CM_EVENT_DISCONNECTED;
    const struct seen_fault *fault = fault_between(model.host, NULL);
    struct finding finding =
        draft(resolving ? CHECK_CM_ADDRESS : CHECK_CONNECT_FAILED, model.here,
              "RDMA_CM_EVENT_%s came with status %s", name_of("cm", event->event),
              status < 0 ? phrase("%" PRId64 " (%s)", status, name_of("errno", (uint64_t)-status))
                         : phrase("%" PRId64, status));

    mark(&finding, resolving ? "resolving" : "connecting",
         resolving ? id->resolving : (id->accepted.event ? id->accepted : id->connecting));
    mark(&finding, "event fetched", model.here);
    if (!resolving)
        why_refused(&finding, id, status);
    else if (event->event == RDMA_CM_EVENT_DEVICE_REMOVAL)
        explain(&finding, "The id's device has gone.");
    else if (status == -ETIMEDOUT)
        explain(&finding, "Nobody answered for %s in time.", id->address);
    else
        explain(&finding, "No RDMA device of this host has a way to %s.", id->address);
    finding.suspicion = SUSPECT_FAILURE;
    if (fault && finding.kind != CHECK_NO_LISTENER)
        blame_fault(&finding, fault);
    model.process->cm_failure = report(&finding);
    model.thread->failed = model.here;
    model.thread->failed_call = model.event->kind;
    if (finding.kind == CHECK_NO_LISTENER && model.process->cm_failure &&
        model.process->cm_failure->count == 1) {
        model.unheard = model.process->cm_failure;
        model.unheard_port = port_in(id->address);
    }
}

void on_cm_event(void)
{
    const struct rdma_get_cm_event_fields *event = FIELDS(rdma_get_cm_event);
    bool request = event->event == RDMA_CM_EVENT_CONNECT_REQUEST;
    struct seen_id *id =
        request ? thing_create(OBJ_CM_ID, event->id, sizeof(*id)) : id_at(event->id);
    /* A request counts against its listener. */
    struct seen_id *owner = request ? thing_named(OBJ_CM_ID, event->listener) : id;

    if (!request || owner) {
        owner->it.fetched++;
        owner->it.last_fetched = model.here;
        owner->it.last_event = name_of("cm", event->event);
    }
    switch (event->event) {
    case RDMA_CM_EVENT_CONNECT_REQUEST:
        snprintf(id->address, sizeof(id->address), "%s", model.event->text ?: "");
        id->requested = model.here;
        id->asked_port = owner ? port_in(owner->address) : 0;
        break;
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
        id->route_resolved = true;
        break;
    case RDMA_CM_EVENT_ESTABLISHED:
    case RDMA_CM_EVENT_CONNECT_RESPONSE:
        doubt(model.process->cm_failure, SUSPECT_NOT);
        break;
    case RDMA_CM_EVENT_ADDR_ERROR:
    case RDMA_CM_EVENT_ROUTE_ERROR:
    case RDMA_CM_EVENT_CONNECT_ERROR:
    case RDMA_CM_EVENT_UNREACHABLE:
    case RDMA_CM_EVENT_REJECTED:
    case RDMA_CM_EVENT_DEVICE_REMOVAL:
    case RDMA_CM_EVENT_MULTICAST_ERROR:
        report_cm_error(id, event);
        break;
    default:
        break;
    }
}

void on_ack_cm_event(void)
{
    const struct rdma_ack_cm_event_fields *ack = FIELDS(rdma_ack_cm_event);
    struct seen *owner = thing_named(OBJ_CM_ID, ack->listener ?: ack->id);
    struct seen *event = thing_create(OBJ_CM_EVENT, ack->object, sizeof(*event));

    if (owner) {
        owner->acked++;
        event->created = owner->last_fetched;
    }
    event->last_event = name_of("cm", ack->event);
    thing_destroy(event);
}

static bool why_private_data(struct finding *finding, const struct seen_id *id, uint64_t bytes)
{
    bool datagram = id && id->space == RDMA_PS_UDP;
    uint64_t room = model.event->kind == EVENT_rdma_connect  ? (datagram ? 180 : 56)
                    : datagram                               ? 136
                    : model.event->kind == EVENT_rdma_accept ? 196
                                                             : 148;

    if (bytes <= room || model.has_iwarp)
        return false;
    settle_kind(finding, CHECK_PRIVATE_DATA_TOO_LONG);
    explain(finding,
            "private_data_len is %" PRIu64 ", and this message has room for %" PRIu64 " bytes.",
            bytes, room);
    return true;
}

static bool too_deep(struct finding *finding, const char *field, uint64_t depth)
{
    const struct seen_device *device = device_here();

    return device && depth != RDMA_MAX_INIT_DEPTH &&
           over_limit(finding, field, depth, "max_qp_rd_atom", device->is.max_rd_atom);
}

static bool why_bind(struct finding *finding, const char *address, uint64_t error)
{
    settle_kind(finding, CHECK_CM_ADDRESS);
    EACH_THING (id, other, OBJ_CM_ID) {
        if (other->it.process->host == model.host &&
            (other->bound.event || other->listening.event) && port_in(address) &&
            port_in(other->address) == port_in(address)) {
            explain(finding, "Port %" PRIu64 " is taken by another id, at %s.", port_in(address),
                    other->address);
            mark(finding, "taken", other->bound.event ? other->bound : other->listening);
            return true;
        }
    }
    explain(finding,
            error == EADDRINUSE ? "%s is in use."
                                : "No RDMA device of this host has, or can reach, %s.",
            address);
    return true;
}

bool why_cm_call(struct finding *finding)
{
    const struct rdma_connect_fields *call = FIELDS(rdma_connect);
    const struct seen_id *id = thing_named(OBJ_CM_ID, call->id);
    uint32_t kind = model.event->kind;
    bool connects = kind == EVENT_rdma_connect || kind == EVENT_rdma_accept;

    if (!connects && kind != EVENT_rdma_reject && model.event->text &&
        (call->error == EADDRINUSE || call->error == EADDRNOTAVAIL || call->error == ENODEV))
        return why_bind(finding, model.event->text, call->error);
    if (call->error != EINVAL)
        return false;
    if ((connects || kind == EVENT_rdma_reject) &&
        why_private_data(finding, id, call->private_bytes))
        return true;
    if (connects && (too_deep(finding, "responder_resources", call->responder_resources) ||
                     too_deep(finding, "initiator_depth", call->initiator_depth)))
        return true;
    if (kind == EVENT_rdma_connect && id && !id->route_resolved)
        explain(finding, "The id has no route: wait for RDMA_CM_EVENT_ROUTE_RESOLVED first.");
    else if (kind == EVENT_rdma_connect && id && id->connecting.event)
        explain(finding, "The id has connected before, and each try needs a new one.");
    else if (kind == EVENT_rdma_accept && id && id->listening.event)
        explain(finding, "That is the listening id; accept on the new id that the event brings.");
    else if (kind == EVENT_rdma_accept)
        explain(finding,
                "The request no longer stands: it was answered, or the peer has given up.");
    else if (kind == EVENT_rdma_resolve_route)
        explain(finding, "The id has no address: wait for RDMA_CM_EVENT_ADDR_RESOLVED first.");
    else if (kind == EVENT_rdma_create_qp)
        explain(finding, "The id must be bound to a device, have no QP yet, and share its context "
                         "(id->verbs) with the PD.");
    return finding->why;
}
