/*
 * The edges of happens-before that RDMA makes. docs/memory-model.md lists them.
 *
 * Each WR has a clock. It starts as that of the CPU that posts it, learns from each step of the WR,
 * and goes back to the CPU when the WR's completion, or a later one of its queue, is polled.
 *
 * A QP is four agents, one for each kind of step of its send WRs. Steps of one kind are in order,
 * but a READ's fetch is not ordered before the execution of a later request.
 */
#include "sim/rdma/races.h"
#include "sim/rdma/uverbs.h"

enum {
    STEP_KINDS = DMA_SCATTER + 1,
    /* Each WR copies a clock. Further QPs still carry edges, but their accesses are not judged. */
    MAX_QP_AGENTS = 256 * STEP_KINDS,
};

struct posted_wr {
    TAILQ_ENTRY(posted_wr) link;
    uint64_t serial;
    uint64_t gathered; /* bytes; a retry reads them again, to no effect once they have arrived */
    uint32_t flags;
    struct actor actor;
    struct clock clock;
    bool filled; /* a receive that a message has reached */
};

struct qp_order {
    TAILQ_ENTRY(qp_order) link;
    TAILQ_HEAD(, posted_wr) sends; /* that have not been polled, oldest first */
    uint32_t first_agent;          /* 0: it has none */
    uint32_t ticks[STEP_KINDS];
    struct clock executed; /* the requests that its peer has taken, without the READs' fetches */
    struct clock answered; /* the READs and atomics whose responses have come */
    struct clock fenced;   /* those of them that a fence has waited for */
    struct clock modified; /* the CPU, when it last changed this QP's state */
};

struct host_order {
    TAILQ_HEAD(, qp_order) qps;
    struct clock accessed; /* all that devices have done to the host's memory */
};

struct edges {
    struct host_order *hosts;
    struct map qps; /* by device and QPN */
    struct map wrs; /* by serial, and by the qp_order of a send or the context of a receive */
    uint32_t qp_agents;
    struct posted_wr unknown; /* stands for a send that has been polled or discarded */
};

struct edges *edges_new(const struct run *run)
{
    struct edges *edges = NEW(struct edges);

    edges->hosts = xzalloc(run->config->host_count * sizeof(*edges->hosts));
    for (uint32_t i = 0; i < run->config->host_count; i++)
        TAILQ_INIT(&edges->hosts[i].qps);
    return edges;
}

static struct edges *edges_of(const struct nic *nic)
{
    return run_of_nic(nic)->rdma->races->edges;
}

static struct host_order *host_order(const struct nic *nic)
{
    return &edges_of(nic)->hosts[nic->node->number - 1];
}

static uint64_t key_of(const void *owner, uint64_t number)
{
    return hash64((uintptr_t)owner, number);
}

static struct qp_order *qp_order(const struct nic *nic, uint64_t qpn)
{
    struct qp_order *order = map_get(&edges_of(nic)->qps, key_of(nic, qpn));

    if (order)
        return order;
    order = NEW(struct qp_order);
    TAILQ_INIT(&order->sends);
    TAILQ_INSERT_TAIL(&host_order(nic)->qps, order, link);
    map_put(&edges_of(nic)->qps, key_of(nic, qpn), order);
    return order;
}

static struct posted_wr *find_wr(const struct nic *nic, const void *owner, uint64_t serial)
{
    return map_get(&edges_of(nic)->wrs, key_of(owner, serial));
}

static void forget_wr(const struct nic *nic, const void *owner, struct posted_wr *wr)
{
    if (find_wr(nic, owner, wr->serial) == wr)
        map_remove(&edges_of(nic)->wrs, key_of(owner, wr->serial));
    clock_free(&wr->clock);
    free(wr);
}

void edges_post(struct thread *thread, const struct record *record)
{
    const struct wr_desc *desc = (const struct wr_desc *)(record + 1);
    const struct context *context =
        context_of(file_at(thread->process, (int)record->post.device_fd));
    const struct object *qp = context ? object_find(context, OBJECT_QP, record->post.handle) : NULL;

    if (!context || (record->kind == RECORD_SEND && !qp))
        return;

    struct edges *edges = edges_of(context->nic);
    struct qp_order *order =
        record->kind == RECORD_SEND ? qp_order(context->nic, qp->qp->qpn) : NULL;
    struct posted_wr *wr = NEW(struct posted_wr);

    *wr = (struct posted_wr){.serial = desc->serial,
                             .flags = desc->flags,
                             .actor = {host_of(thread)->number, thread->ordinal}};
    cpu_release(host_of(thread), &wr->clock);
    map_put(&edges->wrs, key_of(order ?: (const void *)context, wr->serial), wr);
    if (!order)
        return;
    if (qp->qp->signal_all)
        wr->flags |= IBV_SEND_SIGNALED;
    TAILQ_INSERT_TAIL(&order->sends, wr, link);
    if (!order->first_agent && edges->qp_agents < MAX_QP_AGENTS) {
        order->first_agent = run_of(thread)->config->host_count + edges->qp_agents;
        edges->qp_agents += STEP_KINDS;
    }
}

/* The CPU takes the QP's sends back, up to `last`; all of them if that is NULL. */
static void take_sends(const struct nic *nic, struct qp_order *order, const struct posted_wr *last)
{
    TAILQ_DRAIN (wr, &order->sends, link) {
        bool is_last = wr == last;

        clock_join(cpu_clock(host_of_nic(nic)), &wr->clock);
        forget_wr(nic, order, wr);
        if (is_last)
            break;
    }
}

/* Something has stopped the devices' accesses, or some of them. */
static void learn_accesses(const struct nic *nic)
{
    clock_join(cpu_clock(host_of_nic(nic)), &host_order(nic)->accessed);
}

/* A completion event tells that some WR is done, even if its CQE is never polled. */
static void learn_progress(const struct nic *nic)
{
    const struct qp_order *order;

    learn_accesses(nic);
    TAILQ_FOREACH (order, &host_order(nic)->qps, link) {
        clock_join(cpu_clock(host_of_nic(nic)), &order->executed);
        clock_join(cpu_clock(host_of_nic(nic)), &order->answered);
    }
}

static void on_completion(const struct context *context, const struct ibv_poll_cq_fields *cqe)
{
    const struct nic *nic = context->nic;
    struct qp_order *order = qp_order(nic, cqe->qpn);
    struct posted_wr *send = find_wr(nic, order, cqe->serial),
                     *receive = find_wr(nic, context, cqe->serial);

    /* An error may tell that the peer has stopped, whatever it had done. */
    if (cqe->status || !(send || (receive && receive->filled))) {
        learn_progress(nic);
        cpu_acquire_all(host_of_nic(nic));
    } else if (cqe->opcode == IBV_WC_LOCAL_INV || cqe->opcode == IBV_WC_BIND_MW) {
        learn_accesses(nic);
    }
    if (send) {
        take_sends(nic, order, send);
    } else if (receive) {
        clock_join(cpu_clock(host_of_nic(nic)), &receive->clock);
        forget_wr(nic, context, receive);
    }
}

static void name_post(const struct context *context, const void *owner, uint64_t serial,
                      uint32_t stack)
{
    struct posted_wr *wr = find_wr(context->nic, owner, serial);

    if (wr)
        wr->actor.stack = stack;
}

static void on_verbs_call(const struct context *context, const struct event *event)
{
    const struct nic *nic = context->nic;

    switch (event->kind) {
    case EVENT_ibv_post_send:
        name_post(context, qp_order(nic, AS(ibv_post_send, event)->qpn),
                  AS(ibv_post_send, event)->serial, event->stack);
        break;
    case EVENT_ibv_post_recv:
        name_post(context, context, AS(ibv_post_recv, event)->serial, event->stack);
        break;
    case EVENT_ibv_post_srq_recv:
        name_post(context, context, AS(ibv_post_srq_recv, event)->serial, event->stack);
        break;
    case EVENT_ibv_poll_cq:
        on_completion(context, AS(ibv_poll_cq, event));
        break;
    case EVENT_ibv_modify_qp:
        learn_accesses(nic);
        cpu_release(host_of_nic(nic), &qp_order(nic, AS(ibv_modify_qp, event)->qpn)->modified);
        break;
    case EVENT_ibv_destroy_qp:
        take_sends(nic, qp_order(nic, AS(ibv_destroy_qp, event)->qpn), NULL);
        learn_accesses(nic);
        break;
    case EVENT_ibv_get_async_event:
    case EVENT_ibv_query_qp:
        cpu_acquire_all(host_of_nic(nic));
        learn_progress(nic);
        break;
    case EVENT_ibv_get_cq_event:
        learn_progress(nic);
        break;
    case EVENT_ibv_dereg_mr:
    case EVENT_ibv_rereg_mr:
    case EVENT_ibv_dealloc_mw:
        learn_accesses(nic);
        break;
    default:
        break;
    }
}

void edges_call(struct thread *thread, const struct event *event)
{
    const struct host *host = host_of(thread);
    const struct context *context;

    if (event->kind >= CALL_KINDS || event_error(event))
        return;
    /* Any call of librdmacm may have waited for a peer's message, and may have stopped a QP. */
    if (strncmp(event_rows[event->kind].name, "rdma_", strlen("rdma_")) == 0) {
        cpu_acquire_all(host);
        learn_accesses(host->node->nics);
    } else if (event->kind == EVENT_ibv_close_device) {
        learn_accesses(host->node->nics);
    } else if ((context = context_of(file_at(thread->process, (int)event->context)))) {
        on_verbs_call(context, event);
    }
}

static struct posted_wr *send_of(const struct dma_access *access)
{
    const struct nic *nic = access->wr.nic;

    return find_wr(nic, qp_order(nic, access->wr.qpn), access->wr.serial)
               ?: &edges_of(nic)->unknown;
}

static struct posted_wr *receive_of(const struct dma_access *access)
{
    const struct object *qp = access->qp->owner;

    return access->receive ? find_wr(access->qp->nic, qp->context, access->receive->wr.serial)
                           : NULL;
}

struct ordered_step edges_before(const struct dma_access *access)
{
    struct qp_order *order = qp_order(access->wr.nic, access->wr.qpn);
    struct posted_wr *wr = send_of(access), *receive = receive_of(access);
    bool is_known = wr != &edges_of(access->wr.nic)->unknown;
    bool is_judged = order->first_agent && access->step != DMA_LATE_STORE;

    if (!is_known) {
        clock_free(&wr->clock);
        wr->actor.host = access->wr.nic->node->number;
        cpu_release(host_of_nic(access->wr.nic), &wr->clock);
    }
    if (access->step == DMA_GATHER) {
        is_judged &= access->offset >= wr->gathered;
        wr->gathered = MAX(wr->gathered, access->offset + access->length);
    }
    if (wr->flags & IBV_SEND_FENCE && access->step == DMA_GATHER)
        clock_join(&order->fenced, &order->answered);
    clock_join(&wr->clock, &order->fenced);
    if (access->step == DMA_EXECUTE) {
        clock_join(&wr->clock, &order->executed);
        clock_join(&wr->clock, &qp_order(access->qp->nic, access->qp->qpn)->modified);
        if (access->receive && !receive)
            cpu_release(host_of_nic(access->qp->nic), &wr->clock);
    }
    if (receive)
        clock_join(&wr->clock, &receive->clock);

    struct ordered_step step = {&wr->clock, .actor = wr->actor};

    if (receive && opcode_op(access->wr.opcode) == OP_SEND)
        step.actor = receive->actor;
    if (is_judged) {
        step.moment =
            (struct moment){order->first_agent + access->step, ++order->ticks[access->step]};
        clock_learn(&wr->clock, step.moment);
    }
    /* A READ whose WR is gone is a duplicate, or was flushed. Its data goes nowhere. */
    if (!is_known && access->step != DMA_EXECUTE)
        step.moment.tick = 0;
    return step;
}

/*
 * Either side may be polling memory. So a CPU learns from each WRITE or atomic that lands on its
 * host, and a READ or an atomic learns from the CPU whose memory it reads.
 */
void edges_after(const struct dma_access *access)
{
    struct qp_order *order = qp_order(access->wr.nic, access->wr.qpn);
    struct posted_wr *wr = send_of(access), *receive = receive_of(access);
    const struct host *host = host_of_nic(access->qp->nic);
    struct clock *accessed = &host_order(access->qp->nic)->accessed;
    enum op op = opcode_op(access->wr.opcode);

    if (access->step == DMA_FETCH || (access->step == DMA_EXECUTE && op == OP_ATOMIC))
        cpu_release(host, &wr->clock);
    if (access->step == DMA_EXECUTE) {
        if (opcode_has(access->wr.opcode, OPCODE_INVALIDATES))
            clock_join(&wr->clock, accessed);
        if (op == OP_WRITE || op == OP_ATOMIC)
            clock_join(cpu_clock(host), &wr->clock);
        clock_join(&order->executed, &wr->clock);
    } else if (access->step == DMA_SCATTER) {
        clock_join(&order->answered, &wr->clock);
        if (!(wr->flags & IBV_SEND_SIGNALED))
            clock_join(cpu_clock(host), &wr->clock);
    }
    if (receive) {
        clock_join(&receive->clock, &wr->clock);
        receive->filled = true;
    }
    clock_join(accessed, &wr->clock);
}
