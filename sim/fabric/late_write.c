/*
 * Late writes: a request that an RC responder is in the middle of. It has read an atomic's word, or
 * has placed the first half of a WRITE, and it stores the rest later.
 *
 * Meanwhile the CPU and all other QPs and devices go on, and may read or change that memory. Only
 * three things wait: the response, the QP's later requests, and this device's atomics on the same
 * word. The last is all that IBV_ATOMIC_HCA promises; see ibv_query_device(3).
 */
#include "sim/fabric/accesses.h"
#include "sim/fabric/transport.h"

struct held_request {
    STAILQ_ENTRY(held_request) link;
    struct packet *packet;
};

STAILQ_HEAD(held_list, held_request);

struct late_write {
    LIST_ENTRY(late_write) link;
    struct timer timer;
    struct qp *qp;
    struct wr_origin wr;
    struct held_list held;
    uint32_t psn, rkey;
    uint64_t addr;
    uint64_t original, page_offset; /* of an atomic's word */
    bool stored;
    const char *why; /* the store was refused */
    size_t length;
    uint8_t bytes[];
};

static bool is_atomic(const struct late_write *late)
{
    return opcode_op(late->wr.opcode) == OP_ATOMIC;
}

static uint64_t address_of(struct mr_range range)
{
    return fabric_of(range.mr->pd->nic)->dma_hooks->address(range);
}

/* The key is looked up again, since the MR may have gone. */
static void store(struct late_write *late)
{
    struct mr_range range;

    if (late->stored)
        return;
    late->stored = true;
    late->why = check_rkey(late->qp, late->rkey, late->addr, late->length,
                           opcode_info(late->wr.opcode)->remote_access, &range);
    if (late->why)
        return;
    node_flush_deferred(late->qp->nic->node);
    report_access(&(struct dma_access){DMA_LATE_STORE, late->qp, late->wr, .range = range,
                                       .length = late->length, .bytes = late->bytes});
    mr_write(range, late->bytes, late->length);
}

/* It no longer holds anything up afterwards. */
static void finish(struct late_write *late)
{
    store(late);
    timer_cancel(fabric_of(late->qp->nic)->timeline, &late->timer);
    LIST_REMOVE(late, link);
    late->qp->responder.late_write = NULL;
}

/* Frees it. With `executes`, the held requests are executed, until one of them is late too. */
static void release(struct late_write *late, bool executes)
{
    struct qp *qp = late->qp;

    for (struct held_request *held; (held = STAILQ_FIRST(&late->held));) {
        if (qp->responder.late_write) {
            STAILQ_CONCAT(&qp->responder.late_write->held, &late->held);
            break;
        }
        STAILQ_REMOVE_HEAD(&late->held, link);
        if (executes && qp->attr.qp_state != IBV_QPS_ERR)
            responder_receive(qp, held->packet);
        free(held->packet);
        free(held);
    }
    free(late);
}

static void resume(struct timer *timer)
{
    struct late_write *late = CONTAINER_OF(timer, struct late_write, timer);
    struct qp *qp = late->qp;

    finish(late);
    if (late->why)
        respond_fatal_nak(qp, late->psn, NAK_REMOTE_ACCESS, late->why);
    else if (is_atomic(late))
        respond_atomic(qp, late->psn, late->original);
    else
        respond_ack_or_nak(qp, PACKET_ACK, psn_add(qp->responder.expected_psn, -1U), 0);
    release(late, true);
}

/* `offset` counts within the message. */
static struct late_write *begin(struct qp *qp, const struct packet *request, uint64_t offset,
                                const void *bytes, size_t length, uint64_t delay_ns)
{
    struct timeline *timeline = fabric_of(qp->nic)->timeline;
    struct late_write *late = xzalloc(sizeof(*late) + length);

    assert(!qp->responder.late_write);
    *late = (struct late_write){.timer.fire = resume,
                                .qp = qp,
                                .wr = origin_of(request),
                                .psn = request->psn,
                                .rkey = qp->responder.rkey,
                                .addr = qp->responder.addr + offset,
                                .length = length};
    memcpy(late->bytes, bytes, length);
    STAILQ_INIT(&late->held);
    LIST_INSERT_HEAD(&qp->nic->late_writes, late, link);
    timer_arm(timeline, &late->timer, timeline->now_ns + delay_ns);
    return qp->responder.late_write = late;
}

bool late_write_begin(struct qp *qp, const struct packet *request, struct mr_range range)
{
    if (qp->type != IBV_QPT_RC || request->length <= LINE_BYTES ||
        opcode_has(request->opcode, OPCODE_CONSUMES_RECV))
        return false;

    uint64_t delay_ns = choose_freedom(qp, FREEDOM_WRITE, ++qp->writes_served, request, NEVER);

    if (!delay_ns)
        return false;

    uint64_t start = address_of(range);
    size_t half =
        MAX((start + request->length / 2) / LINE_BYTES, start / LINE_BYTES + 1) * LINE_BYTES -
        start;

    node_flush_deferred(qp->nic->node);
    mr_write(range, request->data, half);
    begin(qp, request, qp->responder.bytes_done + half, request->data + half,
          request->length - half, delay_ns);
    return true;
}

/* A compare-and-swap that fails stores nothing, so it cannot undo another's store. */
bool late_atomic_begin(struct qp *qp, const struct packet *request, struct mr_range range,
                       uint64_t original, uint64_t value)
{
    uint64_t index = ++qp->atomics_served;
    bool stores = value != original || request->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
    uint64_t delay_ns = stores ? choose_freedom(qp, FREEDOM_ATOMIC, index, request, NEVER) : 0;

    if (!delay_ns)
        return false;

    struct late_write *late = begin(qp, request, 0, &value, sizeof(value), delay_ns);

    late->original = original;
    late->page_offset = address_of(range) % PAGE_BYTES;
    return true;
}

/* One word may be mapped at several addresses, but always at the same offset in its page. */
void late_atomics_finish(struct nic *nic, struct mr_range range)
{
    struct timeline *timeline = fabric_of(nic)->timeline;
    struct late_write *late;

    LIST_FOREACH(late, &nic->late_writes, link)
    {
        if (is_atomic(late) && late->page_offset == address_of(range) % PAGE_BYTES) {
            store(late);
            timer_arm(timeline, &late->timer, timeline->now_ns);
        }
    }
}

bool late_write_holds(struct qp *qp, const struct packet *request)
{
    if (!qp->responder.late_write)
        return false;

    struct held_request *held = NEW(struct held_request);

    held->packet = packet_copy(request);
    STAILQ_INSERT_TAIL(&qp->responder.late_write->held, held, link);
    return true;
}

void late_write_drop(struct qp *qp)
{
    struct late_write *late = qp->responder.late_write;

    if (!late)
        return;
    finish(late);
    release(late, false);
}
