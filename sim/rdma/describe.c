/* What the devices tell the checks about themselves, beyond the calls and the packets. */
#include "sim/core/journal.h"
#include "sim/rdma/ports.h"
#include "sim/rdma/uverbs.h"

/* For each process. A program that polls with a short timeout would otherwise fill the trace. */
enum { MAX_DESCRIBED_TIMEOUTS = 64 };

void describe_devices(const struct host *host)
{
    const struct node *node = host->node;

    for (const struct nic *nic = node->nics; nic < node->nics + node->setup.devices; nic++) {
        const struct host_setup *setup = nic->setup;
        const struct limits *l = &setup->limits;

        nic_record(nic, EVENT(device, nic->name, .device = nic->index, .link = setup->link,
                              .ports = setup->ports, .max_qp = l->qps, .max_qp_wr = l->qp_wrs,
                              .max_sge = l->sges, .max_inline = l->inline_bytes, .max_cq = l->cqs,
                              .max_cqe = l->cqes, .max_mr = l->mrs, .max_mr_size = l->mr_bytes,
                              .max_pd = l->pds, .max_srq = l->srqs, .max_srq_wr = l->srq_wrs,
                              .max_ah = l->ahs, .max_mw = l->mws, .max_rd_atom = l->rd_atomics,
                              .max_res_rd_atom = responder_budget(setup), .vectors = setup->cpus,
                              .vendor = setup->vendor, .part = setup->part));
        for (unsigned i = 0; i < setup->ports; i++)
            port_describe(&nic->ports[i]);
    }
}

static void describe_cq(const struct object *object, const struct process *process, size_t fd,
                        struct thread *thread)
{
    uint64_t held = ring_held(object);
    /* An event that jitter holds back is on its way. */
    bool notified = object->channel &&
                    (events_pending(object->channel) || timer_armed(&object->cq->notify_timer));
    struct event *event =
        EVENT(cq_state, NULL, .cq = object->handle, .held = held, .receives = ring_receives(object),
              .armed = object->cq->armed, .notified = notified);

    if (!held || !object->channel || (thread && notified))
        return;
    event->context = (uint32_t)fd;
    event->process = (uint32_t)journal_pid(process->host->run, process->pid);
    if (thread) {
        event->stack = stack_of_thread(thread);
        journal_by(thread, event);
    } else {
        journal_at(process->host, event);
    }
}

static void describe_cqs(const struct process *process, struct thread *thread)
{
    for (size_t fd = 0; fd < process->kernel->file_slots; fd++) {
        const struct context *context = context_of(process->kernel->files[fd]);

        for (uint32_t handle = 0; context && handle < context->handle_count; handle++)
            if (object_find(context, OBJECT_CQ, handle))
                describe_cq(context->objects[handle], process, fd, thread);
    }
}

void rdma_wait_timed_out(struct thread *thread)
{
    if (run_of(thread)->config->checks &&
        thread->process->rdma->timeouts_seen++ < MAX_DESCRIBED_TIMEOUTS)
        describe_cqs(thread->process, thread);
}

static void describe_qp(const struct object *object)
{
    const struct qp *qp = object->qp;

    nic_record(
        qp->nic,
        EVENT(qp_state, NULL, .qpn = qp->qpn, .ordinal = qp->ordinal, .state = qp->attr.qp_state,
              .sends = qp->sends_posted - qp->sends_done,
              .receives = qp->srq ? qp->srq->queued : object->receives_posted - qp->receives_done,
              .stalled = qp->requester.parked_period_ns ? 1U + qp->requester.rnr_wait : 0));
}

static void describe_unread(const struct process *process)
{
    for (size_t fd = 0; fd < process->kernel->file_slots; fd++) {
        struct file *file = process->kernel->files[fd];
        struct event *event = EVENT(unread_events, NULL);

        if (file && (async_events_unread(file, &event->as_unread_events) ||
                     cm_events_unread(file, &event->as_unread_events))) {
            event->process = (uint32_t)journal_pid(process->host->run, process->pid);
            journal_at(process->host, event);
        }
    }
}

void rdma_describe_queues(struct run *run)
{
    const struct process *process;
    const struct context *context;

    TAILQ_FOREACH (process, processes_of(run), link) {
        describe_cqs(process, NULL);
        describe_unread(process);
    }
    TAILQ_FOREACH (context, &run->rdma->contexts, link)
        for (uint32_t handle = 0; handle < context->handle_count; handle++)
            if (object_find(context, OBJECT_QP, handle))
                describe_qp(context->objects[handle]);
}

/*
 * The data differs from its hash at the post. That is the program's doing only if the addresses
 * still lead to the MR's pages, and the device has not written there itself.
 */
void describe_change(const struct qp *qp, const struct wqe *wqe)
{
    const struct wr_desc *wr = &wqe->wr;

    for (const struct ibv_sge *sge = wr->sges; sge < wr->sges + wr->sge_count; sge++) {
        const struct mr *mr = mr_with_lkey(qp->nic, sge->lkey);

        if (sge->length && (!mr || !pin_is_untouched(mr->memory, mr->iova, sge, wr->dma_writes)))
            return;
    }
    nic_record(qp->nic, EVENT(buffer_changed, NULL, .qpn = qp->qpn, .index = wqe->index));
}
