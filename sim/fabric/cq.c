/* Completion queues, and what goes into a completion. */
#include "sim/fabric/transport.h"

/* For fields that ibv_poll_cq(3) calls undefined, so that a program that reads them shows it. */
#define JUNK 0x5a5a5a5aU

struct pending_cqe {
    TAILQ_ENTRY(pending_cqe) link;
    struct cqe entry;
    bool solicited;
    uint64_t due_ns; /* 0: at once */
};

uint32_t queue_size(const struct nic *nic, uint32_t wanted)
{
    uint32_t size = 0;

    if (!nic->setup->quirks.rounds_queues)
        return wanted;
    while (size < wanted)
        size = 2 * size + 1;
    return size;
}

static bool size_allowed(const struct nic *nic, uint32_t wanted)
{
    return wanted >= 1 && wanted <= nic->setup->limits.cqes;
}

int cq_create(struct nic *nic, uint32_t wanted, struct cq **cq)
{
    int error = size_allowed(nic, wanted) ? NIC_TAKE(nic, cqs) : -EINVAL;

    if (error)
        return error;
    *cq = NEW(struct cq);
    **cq = (struct cq){.nic = nic, .size = queue_size(nic, wanted)};
    TAILQ_INIT(&(*cq)->held);
    return 0;
}

int cq_resize(struct cq *cq, uint32_t wanted, uint64_t held)
{
    if (!size_allowed(cq->nic, wanted) || wanted < held)
        return -EINVAL;
    cq->size = queue_size(cq->nic, wanted);
    return 0;
}

int cq_destroy(struct cq *cq)
{
    if (cq->users)
        return -EBUSY;
    timer_cancel(fabric_of(cq->nic)->timeline, &cq->late_notice);
    cq->nic->used.cqs--;
    free(cq);
    return 0;
}

void cq_arm(struct cq *cq, bool solicited_only)
{
    cq->armed = MAX(cq->armed, solicited_only ? ARMED_SOLICITED : ARMED_ALL);
}

static void overrun(struct cq *cq, struct qp *qp)
{
    bool terse = quirks_of(qp)->few_async_events;

    if (!cq->overrun) {
        cq->overrun = true;
        nic_record(cq->nic, EVENT(cq_overrun, NULL, .size = cq->size, .qpn = qp->qpn,
                                  .receive = cq != qp->send_cq,
                                  .flushing = qp->attr.qp_state == IBV_QPS_ERR));
        fabric_of(cq->nic)->hooks->async(cq->nic, cq->owner, IBV_EVENT_CQ_ERR, 0);
    }
    if (qp->attr.qp_state == IBV_QPS_ERR)
        return;
    if (!terse)
        qp_async(qp, IBV_EVENT_QP_FATAL);
    qp_fail(qp, "its CQ overran");
}

void cq_notify(struct cq *cq)
{
    cq->armed = ARMED_NOT;
    fabric_of(cq->nic)->hooks->notify(cq);
}

static void give_late_notice(struct timer *timer)
{
    struct cq *cq = CONTAINER_OF(timer, struct cq, late_notice);

    timer_cancel(fabric_of(cq->nic)->timeline, timer);
    fabric_of(cq->nic)->hooks->notify(cq);
}

static void notify_for(struct cq *cq, struct qp *qp)
{
    struct timeline *timeline = fabric_of(cq->nic)->timeline;
    uint64_t delay_ns = leeway(qp, LEEWAY_NOTIFY, ++qp->notices, cq == qp->recv_cq);

    if (timer_armed(&cq->late_notice))
        give_late_notice(&cq->late_notice);
    if (!delay_ns) {
        cq_notify(cq);
        return;
    }
    cq->armed = ARMED_NOT;
    cq->late_notice.fire = give_late_notice;
    timer_arm(timeline, &cq->late_notice, timeline->now_ns + delay_ns);
}

/* TRANSITIONAL */
static bool call_hook(struct cq *cq, const struct cqe *cqe)
{
    const struct fabric_hooks *hooks = fabric_of(cq->nic)->hooks;

    return hooks->post_cqe ? hooks->post_cqe(cq, cqe)
                           : hooks->complete(cq, cqe->qp, &cqe->wc, cqe->receive, cqe->freed);
}

/* Returns false if the CQ could not take the entry. */
static bool show(struct cq *cq, const struct pending_cqe *cqe)
{
    node_catch_up(cq->nic->node);
    if ((cq->overrun && !quirks_of(cqe->entry.qp)->few_async_events) || !call_hook(cq, &cqe->entry))
        return cq->ignores_overrun;
    if (cq->armed == ARMED_ALL ||
        (cq->armed && (cqe->solicited || cqe->entry.wc.status != IBV_WC_SUCCESS)))
        notify_for(cq, cqe->entry.qp);
    return true;
}

static void release_held(struct timer *timer)
{
    struct cq *cq = CONTAINER_OF(timer, struct cq, release);
    struct timeline *timeline = fabric_of(cq->nic)->timeline;
    struct pending_cqe *first = TAILQ_FIRST(&cq->held), *second = TAILQ_NEXT(first, link);

    TAILQ_REMOVE(&cq->held, first, link);
    timer_arm(timeline, timer, second ? second->due_ns : NEVER);
    if (!show(cq, first))
        overrun(cq, first->entry.qp);
    free(first);
}

void cq_forget_held(struct cq *cq, const struct qp *qp)
{
    TAILQ_FOREACH_SAFE (cqe, &cq->held, link) {
        if (cqe->entry.qp == qp) {
            TAILQ_REMOVE(&cq->held, cqe, link);
            free(cqe);
        }
    }
    timer_arm(fabric_of(cq->nic)->timeline, &cq->release,
              TAILQ_EMPTY(&cq->held) ? NEVER : TAILQ_FIRST(&cq->held)->due_ns);
}

static bool show_in_turn(struct cq *cq, const struct pending_cqe *cqe)
{
    if (!cqe->due_ns && TAILQ_EMPTY(&cq->held))
        return show(cq, cqe);

    struct pending_cqe *copy = memcpy(NEW(struct pending_cqe), cqe, sizeof(*cqe));

    if (TAILQ_EMPTY(&cq->held)) {
        cq->release.fire = release_held;
        timer_arm(fabric_of(cq->nic)->timeline, &cq->release, cqe->due_ns);
    }
    TAILQ_INSERT_TAIL(&cq->held, copy, link);
    return true;
}

static struct cq *cq_for(const struct qp *qp, bool receive)
{
    return receive ? qp->recv_cq : qp->send_cq;
}

/* This may come in the midst of the QP's work, so an overrun is left to the timer. */
void cq_show_late(struct qp *qp, bool receive)
{
    struct timeline *timeline = fabric_of(qp->nic)->timeline;
    struct late_queue *late = &qp->late[receive];

    if (TAILQ_EMPTY(&late->entries))
        return;
    if (receive)
        qp->nic->node->late_receiver = NULL;
    TAILQ_DRAIN (cqe, &late->entries, link) {
        late->overran |= !show_in_turn(cq_for(qp, receive), cqe);
        free(cqe);
    }
    timer_arm(timeline, &late->timer, late->overran ? timeline->now_ns : NEVER);
}

static void end_lateness(struct timer *timer)
{
    struct late_queue *late = CONTAINER_OF(timer, struct late_queue, timer);
    bool receive = late == &late->qp->late[true], overran = late->overran;

    late->overran = false;
    cq_show_late(late->qp, receive);
    if (overran)
        overrun(cq_for(late->qp, receive), late->qp);
}

void cq_forget_late(struct qp *qp)
{
    if (qp->nic->node->late_receiver == qp)
        qp->nic->node->late_receiver = NULL;
    for (struct late_queue *late = qp->late; late < qp->late + COUNT(qp->late); late++) {
        TAILQ_DRAIN (cqe, &late->entries, link)
            free(cqe);
        timer_cancel(fabric_of(qp->nic)->timeline, &late->timer);
        late->overran = false;
    }
}

/*
 * A send's completion may be as late as its acknowledgement, while other queues go on. A receive's
 * is overtaken by nothing, since the sender may already have told the host that it is there.
 */
static bool show_when_due(struct cq *cq, const struct pending_cqe *cqe)
{
    struct qp *qp = cqe->entry.qp;
    struct timeline *timeline = fabric_of(qp->nic)->timeline;
    struct late_queue *late = &qp->late[cqe->entry.receive];

    if (cqe->entry.wc.status)
        cq_show_late(qp, cqe->entry.receive);
    if (TAILQ_EMPTY(&late->entries)) {
        uint64_t index =
            cqe->entry.freed + (cqe->entry.receive ? qp->earlier_receives : qp->earlier_sends);
        uint64_t delay_ns = cqe->entry.wc.status ? 0
                                                 : leeway(qp, LEEWAY_SENT + cqe->entry.receive,
                                                          index, cqe->entry.wc.opcode);

        if (!delay_ns)
            return show_in_turn(cq, cqe);
        if (cqe->entry.receive) {
            node_catch_up(qp->nic->node);
            qp->nic->node->late_receiver = qp;
        }
        late->qp = qp;
        late->timer.fire = end_lateness;
        timer_arm(timeline, &late->timer, timeline->now_ns + delay_ns);
    }

    struct pending_cqe *copy = memcpy(NEW(struct pending_cqe), cqe, sizeof(*cqe));

    TAILQ_INSERT_TAIL(&late->entries, copy, link);
    return true;
}

static const struct rule *firing(const struct qp *qp, const struct wqe *wqe, enum fault fault)
{
    const struct rule *rule = struck_by(wqe, fault);

    if (rule)
        fault_fired(qp, wqe, rule);
    return rule;
}

/* Returns false if the CQ could not take the entry. */
static bool push(struct qp *qp, const struct wqe *wqe, const struct ibv_wc *wc, bool receive,
                 bool solicited)
{
    const uint8_t *syndromes = qp->nic->setup->syndromes;
    struct cq *cq = cq_for(qp, receive);
    struct pending_cqe cqe = {.entry = {.qp = qp,
                                        .wc = *wc,
                                        .receive = receive,
                                        .freed = receive ? qp->receives_done : qp->sends_done,
                                        .serial = wqe->work.serial},
                              .solicited = solicited};
    enum ibv_wc_status planned;
    const struct rule *rule = failure_of(wqe, &planned);

    cqe.entry.wc.wr_id = wqe->work.wr_id;
    cqe.entry.wc.qp_num = qp->qpn;
    cqe.entry.wc.vendor_err = syndromes ? syndromes[wc->status] : 0;
    if (wc->status != IBV_WC_SUCCESS && !quirks_of(qp)->tidy_completions) {
        cqe.entry.wc.opcode = (enum ibv_wc_opcode)(JUNK & 0x7f);
        cqe.entry.wc.byte_len = cqe.entry.wc.imm_data = cqe.entry.wc.src_qp = JUNK;
    }
    if (rule && planned == wc->status)
        fault_fired(qp, wqe, rule);
    if (wqe->status)
        nic_record(qp->nic, EVENT(work_failed, wqe->why, .qpn = qp->qpn, .receive = receive,
                                  .index = receive && qp->srq ? 0 : cqe.entry.freed,
                                  .wr_id = wqe->work.wr_id, .status = wqe->status,
                                  .serial = wqe->work.serial));
    if (firing(qp, wqe, FAULT_DROP_COMPLETION))
        return true;
    if (firing(qp, wqe, FAULT_CQ_OVERRUN))
        return false;
    if ((rule = firing(qp, wqe, FAULT_DELAY_COMPLETION)))
        cqe.due_ns = fabric_of(qp->nic)->timeline->now_ns + rule->for_ns;
    return show_when_due(cq, &cqe) &&
           (!firing(qp, wqe, FAULT_DUPLICATE_COMPLETION) || show_when_due(cq, &cqe));
}

static struct ibv_wc send_wc(const struct qp *qp, const struct wr_desc *work)
{
    static const enum ibv_wc_opcode opcodes[] = {
        [IBV_WR_RDMA_WRITE] = IBV_WC_RDMA_WRITE,
        [IBV_WR_RDMA_WRITE_WITH_IMM] = IBV_WC_RDMA_WRITE,
        [IBV_WR_RDMA_READ] = IBV_WC_RDMA_READ,
        [IBV_WR_ATOMIC_CMP_AND_SWP] = IBV_WC_COMP_SWAP,
        [IBV_WR_ATOMIC_FETCH_AND_ADD] = IBV_WC_FETCH_ADD,
        [IBV_WR_LOCAL_INV] = IBV_WC_LOCAL_INV,
        [IBV_WR_BIND_MW] = IBV_WC_BIND_MW,
        [IBV_WR_ATOMIC_WRITE] = IBV_WC_ATOMIC_WRITE,
    };
    struct ibv_wc wc = {
        .opcode = work->opcode < COUNT(opcodes) ? opcodes[work->opcode] : IBV_WC_SEND,
        .byte_len = work->opcode == IBV_WR_BIND_MW ? 0 : (uint32_t)work->length,
    };

    if (quirks_of(qp)->tidy_completions) {
        wc.wc_flags = has_immediate(work->opcode) ? IBV_WC_WITH_IMM : 0;
    } else {
        wc.imm_data = wc.src_qp = JUNK;
        wc.byte_len = is_fetch(work->opcode) ? wc.byte_len : JUNK;
    }
    return wc;
}

static bool finish(struct qp *qp, struct wqe *wqe, struct cq *cq, bool pushed)
{
    wqe_free(wqe);
    fabric_of(qp->nic)->hooks->qp_changed(qp);
    if (!pushed)
        overrun(cq, qp);
    return pushed;
}

void complete_send(struct qp *qp, struct wqe *wqe, enum ibv_wc_status status)
{
    struct ibv_wc wc = send_wc(qp, &wqe->work);
    bool signaled =
        status != IBV_WC_SUCCESS || qp->signal_all || wqe->work.flags & IBV_SEND_SIGNALED;

    wc.status = status;
    qp->sends_done++;
    finish(qp, wqe, qp->send_cq, !signaled || push(qp, wqe, &wc, false, false));
}

struct ibv_wc receive_wc(const struct qp *qp, const struct packet *packet, uint64_t length)
{
    bool tidy = quirks_of(qp)->tidy_completions;
    struct ibv_wc wc = {
        .opcode =
            packet->opcode == IBV_WR_RDMA_WRITE_WITH_IMM ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV,
        .byte_len = (uint32_t)length,
        .imm_data = tidy ? 0 : JUNK,
        .src_qp = qp->type == IBV_QPT_UD ? packet->source_qpn : (tidy ? 0 : JUNK),
        .wc_flags = tidy || (qp->type == IBV_QPT_UD && packet->path.global) ? IBV_WC_GRH : 0,
        .pkey_index = qp->attr.pkey_index,
        .slid = packet->path.from->lid,
        .sl = packet->path.sl,
    };

    if (has_immediate(packet->opcode) || packet->opcode == IBV_WR_SEND_WITH_INV)
        wc.imm_data = packet->immediate;
    if (has_immediate(packet->opcode))
        wc.wc_flags |= IBV_WC_WITH_IMM;
    if (packet->opcode == IBV_WR_SEND_WITH_INV && !quirks_of(qp)->hides_invalidation)
        wc.wc_flags |= IBV_WC_WITH_INV;
    return wc;
}

bool complete_receive(struct qp *qp, struct wqe *wqe, struct ibv_wc wc, bool solicited)
{
    if (wc.status != IBV_WC_SUCCESS)
        wc.opcode = IBV_WC_RECV;
    wqe->status = wc.status == IBV_WC_WR_FLUSH_ERR ? IBV_WC_SUCCESS : wc.status;
    qp->receives_done++;
    return finish(qp, wqe, qp->recv_cq, push(qp, wqe, &wc, true, solicited));
}
