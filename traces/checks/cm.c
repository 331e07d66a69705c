#include "traces/checks/cm.h"

#include "traces/checks/calls.h"
#include "traces/checks/cause.h"
#include "traces/checks/phrases.h"
#include "traces/checks/why.h"
#include "traces/checks/why_network.h"
#include "traces/losses.h"

/* The status of a rejection on InfiniBand and RoCE: a REJ's reason, or a SIDR reply's status. */
enum {
    REJECT_TIMEOUT = 4,
    REJECT_NO_SERVICE = 8,
    REJECT_STALE = 10,
    REJECT_CONSUMER = 28,
    SIDR_UNSUPPORTED = 1
};

SAME_FIELD(rdma_connect, rdma_accept, qpn);

uint64_t port_in(const char *address)
{
    const char *colon = strrchr(address, ':');

    return colon ? strtoul(colon + 1, NULL, 10) : 0;
}

/* The live id at that address. It is made if need be, since rdma_create_ep gives one too. */
static struct model_cm_id *id_at(struct checks *checks, uint64_t address)
{
    struct model_cm_id *id = model_find(checks, OBJ_CM_ID, address);

    return id && !id->base.destroyed.event ? id
                                           : model_create(checks, OBJ_CM_ID, address, sizeof(*id));
}

void on_create_id(struct checks *checks)
{
    ((struct model_cm_id *)model_create(checks, OBJ_CM_ID, AS(rdma_create_id, checks->event)->id,
                                        sizeof(struct model_cm_id)))
        ->space = AS(rdma_create_id, checks->event)->space;
}

/* Tells a connect that found nobody at this port by how much it was too early. */
static void note_listener(struct checks *checks, struct model_cm_id *id)
{
    id->listening = checks->here;
    id->backlog = (int64_t)AS(rdma_listen, checks->event)->backlog;
    if (!checks->no_listener || checks->no_listener_port != port_in(id->address))
        return;
    finding_explain(checks->no_listener, "host%u began to listen there %s later.",
                    checks->here.host,
                    time_text(checks->here.time_ns - checks->no_listener->at.time_ns));
    finding_relate(checks->no_listener, "listening", checks->here);
    checks->no_listener = NULL;
}

void on_cm_step(struct checks *checks)
{
    struct model_cm_id *id = id_at(checks, call_subject(checks->event));
    uint32_t kind = checks->event->kind;
    struct model_qp *qp = kind == EVENT_rdma_connect || kind == EVENT_rdma_accept
                              ? model_find(checks, OBJ_QP, AS(rdma_connect, checks->event)->qpn)
                              : NULL;

    if (checks->event->text)
        snprintf(id->address, sizeof(id->address), "%s", checks->event->text);
    if (qp)
        qp->cm_call = checks->here;
    if (kind == EVENT_rdma_listen)
        note_listener(checks, id);
    else if (kind == EVENT_rdma_connect)
        id->connecting = checks->here;
    else if (kind == EVENT_rdma_accept)
        id->accepted = checks->here;
    else if (kind == EVENT_rdma_reject)
        id->rejected = checks->here;
    else if (kind == EVENT_rdma_bind_addr)
        id->bound = checks->here;
    else
        id->resolving = checks->here;
}

/* The newest id, live or destroyed, that passes the test. */
static const struct model_cm_id *
latest_id(struct checks *checks, bool (*test)(const struct model_cm_id *, uint64_t), uint64_t port)
{
    const struct object_list *lists[] = {&checks->dead[OBJ_CM_ID], &checks->live[OBJ_CM_ID]};
    const struct model_object *object, *latest = NULL;

    for (size_t i = 0; i < COUNT(lists); i++)
        TAILQ_FOREACH (object, lists[i], link)
            if (test((const struct model_cm_id *)object, port) &&
                (!latest || object->created.event > latest->created.event))
                latest = object;
    return (const struct model_cm_id *)latest;
}

/* With a port of 0, on any. */
static bool listens_on(const struct model_cm_id *id, uint64_t port)
{
    return id->listening.event && (!port || port_in(id->address) == port);
}

static bool was_requested_on(const struct model_cm_id *id, uint64_t port)
{
    return id->listener_port == port && id->requested.event;
}

static void why_no_listener(struct checks *checks, struct finding *finding,
                            const struct model_cm_id *id)
{
    const struct model_cm_id *same = latest_id(checks, listens_on, port_in(id->address)),
                             *any = latest_id(checks, listens_on, 0);

    finding_set_kind(finding, CHECK_NO_LISTENER);
    finding_explain(finding, "Nobody was listening at %s.", id->address);
    if (same && same->base.destroyed.event) {
        finding_explain(finding, "host%u had stopped listening on that port.",
                        same->base.created.host);
        finding_relate(finding, "stopped", same->base.destroyed);
    } else if (same && same->listening.event > id->connecting.event && id->connecting.event) {
        finding_explain(finding, "host%u began to listen there %s after the connect.",
                        same->base.created.host,
                        time_text(same->listening.time_ns - id->connecting.time_ns));
        finding_relate(finding, "listening", same->listening);
    } else if (same || any) {
        finding_explain(finding, "host%u listens at %s%s.", (same ?: any)->base.created.host,
                        (same ?: any)->address,
                        same && same->space != id->space ? ", in another port space" : "");
        finding_relate(finding, "listening", (same ?: any)->listening);
    }
}

static void why_backlog(struct checks *checks, struct finding *finding,
                        const struct model_cm_id *id)
{
    const struct model_cm_id *listener = latest_id(checks, listens_on, port_in(id->address));

    finding_explain(finding,
                    "The backlog of the listener at %s was full, and iWARP rejects such a request.",
                    id->address);
    if (listener) {
        finding_explain(finding, "rdma_listen was given a backlog of %" PRId64 ".",
                        listener->backlog);
        finding_relate(finding, "listening", listener->listening);
    }
}

static void why_refused(struct checks *checks, struct finding *finding,
                        const struct model_cm_id *id, int64_t status)
{
    const struct model_cm_id *theirs =
        id->requested.event ? NULL : latest_id(checks, was_requested_on, port_in(id->address));
    bool delivered = theirs && theirs->requested.event > id->resolving.event;

    if (status == REJECT_STALE) {
        finding_explain(finding,
                        "The connection is taken for stale: its QP number is that of another, "
                        "which %s still has with this device. Linux disconnects that one too.",
                        id->address);
        finding_explain(
            finding,
            "Give each connection its own qp_num, and disconnect before a QP is used again.");
    } else if (status == -ECONNREFUSED && strcmp(checks->host->cm_loss, LOST_TO_BACKLOG) == 0) {
        why_backlog(checks, finding, id);
    } else if (status == REJECT_NO_SERVICE || status == SIDR_UNSUPPORTED ||
               (status == -ECONNREFUSED && !delivered)) {
        why_no_listener(checks, finding, id);
    } else if (delivered && theirs->rejected.event) {
        finding_explain(finding, "The program at %s called rdma_reject.", id->address);
        finding_relate(finding, "rejected", theirs->rejected);
    } else if (delivered && !theirs->accepted.event) {
        finding_explain(finding, "The program at %s got the request, and %s without accepting it.",
                        id->address, theirs->base.abandoned ? "ended" : "went on");
        finding_relate(finding, "request fetched", theirs->requested);
    } else if (status == -ETIMEDOUT && *checks->host->cm_loss) {
        finding_explain(finding, "No answer came from %s. A message to it was lost: %s.",
                        id->address, checks->host->cm_loss);
    } else if (status == -ETIMEDOUT) {
        finding_explain(
            finding,
            "No answer came from %s: it is down, out of reach, or not fetching its events.",
            id->address);
    } else {
        finding_explain(finding, "The other end, at %s, %s.", id->address,
                        status == REJECT_TIMEOUT    ? "gave up waiting"
                        : status == REJECT_CONSUMER ? "rejected the connection, or destroyed its id"
                                                    : "turned the connection down");
    }
}

static void report_cm_error(struct checks *checks, const struct model_cm_id *id,
                            const struct rdma_get_cm_event_fields *event)
{
    int64_t status = (int32_t)event->status;
    bool resolving =
        event->event <= RDMA_CM_EVENT_ROUTE_ERROR || event->event > RDMA_CM_EVENT_DISCONNECTED;
    const struct model_fault *fault = fault_between(checks, checks->host, NULL);
    struct finding finding = finding_draft(
        resolving ? CHECK_CM_ADDRESS : CHECK_CONNECT_FAILED, checks->here,
        "RDMA_CM_EVENT_%s came with status %s", name_of("cm", event->event),
        status < 0 ? phrase("%" PRId64 " (%s)", status, name_of("errno", (uint64_t)-status))
                   : phrase("%" PRId64, status));

    finding_relate(&finding, resolving ? "resolving" : "connecting",
                   resolving ? id->resolving
                             : (id->accepted.event ? id->accepted : id->connecting));
    finding_relate(&finding, "event fetched", checks->here);
    if (!resolving)
        why_refused(checks, &finding, id, status);
    else if (event->event == RDMA_CM_EVENT_DEVICE_REMOVAL)
        finding_explain(&finding, "The id's device has gone.");
    else if ((status == -ETIMEDOUT || status == -ENETUNREACH) &&
             why_not_resolved(checks, &finding, id->address))
        fault = NULL;
    else if (status == -ETIMEDOUT)
        finding_explain(&finding, "Nobody answered for %s in time.", id->address);
    else
        finding_explain(&finding, "No RDMA device of this host has a way to %s.", id->address);
    finding.rank = RANK_FAILURE;
    if (fault && finding.kind != CHECK_NO_LISTENER)
        blame_fault(&finding, fault);
    checks->process->cm_failure = finding_report(checks, &finding);
    checks->thread->failed = checks->here;
    checks->thread->failed_call = checks->event->kind;
    if (finding.kind == CHECK_NO_LISTENER && checks->process->cm_failure &&
        checks->process->cm_failure->count == 1) {
        checks->no_listener = checks->process->cm_failure;
        checks->no_listener_port = port_in(id->address);
    }
}

void on_cm_event(struct checks *checks)
{
    const struct rdma_get_cm_event_fields *event = AS(rdma_get_cm_event, checks->event);
    bool request = event->event == RDMA_CM_EVENT_CONNECT_REQUEST;
    struct model_cm_id *id = request ? model_create(checks, OBJ_CM_ID, event->id, sizeof(*id))
                                     : id_at(checks, event->id);
    /* A connection request counts among the events of its listener. */
    struct model_cm_id *owner = request ? model_find(checks, OBJ_CM_ID, event->listener) : id;

    checks->process->last_cm_event = checks->here;
    if (!request || owner) {
        owner->base.fetched++;
        owner->base.last_fetched = checks->here;
        owner->base.last_event = name_of("cm", event->event);
    }
    switch (event->event) {
    case RDMA_CM_EVENT_CONNECT_REQUEST:
        snprintf(id->address, sizeof(id->address), "%s", checks->event->text ?: "");
        id->requested = checks->here;
        id->listener_port = owner ? port_in(owner->address) : 0;
        break;
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
        id->route_resolved = true;
        break;
    case RDMA_CM_EVENT_ESTABLISHED:
    case RDMA_CM_EVENT_CONNECT_RESPONSE:
        lower_rank(checks->process->cm_failure, RANK_NONE);
        checks->host->fate.established = checks->here.event;
        /* On iWARP, other connects may succeed before the rejected one's event is fetched. */
        if (!checks->has_iwarp || strcmp(checks->host->cm_loss, LOST_TO_BACKLOG) != 0)
            *checks->host->cm_loss = '\0';
        break;
    case RDMA_CM_EVENT_DISCONNECTED:
        checks->process->disconnects++;
        note_error_told(checks, "rdma_get_cm_event", "RDMA_CM_EVENT_DISCONNECTED");
        break;
    case RDMA_CM_EVENT_ADDR_ERROR:
    case RDMA_CM_EVENT_ROUTE_ERROR:
    case RDMA_CM_EVENT_CONNECT_ERROR:
    case RDMA_CM_EVENT_UNREACHABLE:
    case RDMA_CM_EVENT_REJECTED:
    case RDMA_CM_EVENT_DEVICE_REMOVAL:
    case RDMA_CM_EVENT_MULTICAST_ERROR:
        note_error_told(checks, "rdma_get_cm_event",
                        phrase("RDMA_CM_EVENT_%s", name_of("cm", event->event)));
        report_cm_error(checks, id, event);
        break;
    default:
        break;
    }
}

void on_ack_cm_event(struct checks *checks)
{
    const struct rdma_ack_cm_event_fields *ack = AS(rdma_ack_cm_event, checks->event);
    struct model_object *owner = model_find(checks, OBJ_CM_ID, ack->listener ?: ack->id);
    struct model_object *event = model_create(checks, OBJ_CM_EVENT, ack->object, sizeof(*event));

    if (owner) {
        owner->acked++;
        event->created = owner->last_fetched;
    }
    event->last_event = name_of("cm", ack->event);
    model_destroy(checks, event);
}
