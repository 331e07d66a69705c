/*
 * Injecting faults into completions. Every completion passes from the device's CQ through a
 * backlog, in order, so one that is delayed also holds back those behind it.
 *
 * A device may flush a QP's other queue before it completes the WR that failed. So a flush waits
 * until the QP's injected errors have come, and such an error goes ahead of its QP's flushes.
 */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "shim/base/lock.h"
#include "shim/device/wr_faults.h"
#include "shim/verbs/side_data.h"

/* A completion that has left the device's CQ, and that the program has yet to see. */
struct held_completion {
    struct held_completion *next;
    struct ibv_wc wc;
    struct wc_extras extras;
    uint64_t serial; /* known only for a faulted WR */
    uint64_t due_ns; /* 0: at once */
};

/* A CQ's side data. */
struct cq_backlog {
    bool lock;
    struct wc_extras extras; /* of the completion that is being added */
    struct held_completion *first, **end;
};

/* The bytes from `from` to `to` of a message, which reach the program's buffers late. */
struct late_copy {
    struct faulted_wr *faulted;
    uint64_t from, to, delay_ns;
    uint8_t bytes[];
};

static void scatter(const struct faulted_wr *faulted, const uint8_t *bytes, uint64_t from,
                    uint64_t to)
{
    uint64_t start = 0;

    for (int i = 0; i < faulted->sge_count; start += faulted->sges[i++].length) {
        uint64_t low = MAX(from, start), high = MIN(to, start + faulted->sges[i].length);

        if (low < high)
            host_copy((void *)(faulted->sges[i].addr + low - start), bytes + low, high - low);
    }
}

static void sleep_for(uint64_t span_ns)
{
    struct timespec span = {(time_t)(span_ns / SECOND), (long)(span_ns % SECOND)};

    while (nanosleep(&span, &span) && errno == EINTR)
        continue;
}

static void *copy_late(void *data)
{
    struct late_copy *late = data;

    sleep_for(late->delay_ns);
    scatter(late->faulted, late->bytes, late->from, late->to);
    free(late->faulted);
    free(late);
    return NULL;
}

static void start_late_copy(const struct faulted_wr *faulted, uint64_t from, uint64_t to,
                            uint64_t delay_ns)
{
    size_t record_bytes = sizeof(*faulted) + (size_t)faulted->sge_count * sizeof(faulted->sges[0]);
    struct late_copy *late = check_alloc(malloc(sizeof(*late) + to));
    pthread_t thread;
    sigset_t all, kept;

    *late = (struct late_copy){memcpy(check_alloc(malloc(record_bytes)), faulted, record_bytes),
                               from, to, delay_ns};
    memcpy(late->bytes, faulted->scratch->addr, to);
    /* The thread must not take a signal that is meant for the program's own. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &kept);
    if (pthread_create(&thread, NULL, copy_late, late))
        give_up("cannot start a thread for a buffer fault");
    pthread_sigmask(SIG_SETMASK, &kept, NULL);
    pthread_detach(thread);
}

/* Copies incoming data from the scratch MR to the program's buffers, as the data fault has it. */
static void deliver_data(const struct faulted_wr *faulted, const struct ibv_wc *wc)
{
    const struct rule *data_fault = wr_data_fault(&faulted->faults);
    uint8_t *bytes = faulted->scratch->addr;
    uint64_t end = wc->opcode == IBV_WC_RECV ? MIN(wc->byte_len, faulted->length) : faulted->length;
    uint64_t start = faulted->has_grh ? MIN(sizeof(struct ibv_grh), end) : 0;
    uint64_t on_time = start + bytes_in_time(data_fault, end - start);

    if (data_fault->fault == FAULT_CORRUPT_BUFFER && start < end)
        bytes[start] = (uint8_t)~bytes[start];
    scatter(faulted, bytes, 0, on_time);
    if (on_time < end && data_fault->for_ns != NEVER)
        start_late_copy(faulted, on_time, end, data_fault->for_ns);
    host_rule_fired(data_fault, wc->qp_num, wc->wr_id, faulted->serial);
}

static bool is_flush_on(const struct ibv_wc *wc, uint32_t qpn)
{
    return wc->status == IBV_WC_WR_FLUSH_ERR && wc->qp_num == qpn;
}

/* `is_injected_error`: it goes ahead of its QP's flushes, and not at the end. */
static void hold(struct cq_backlog *backlog, const struct ibv_wc *wc, uint64_t serial,
                 uint64_t due_ns, bool is_injected_error)
{
    struct held_completion *held = check_alloc(malloc(sizeof(*held)));
    struct held_completion **link =
        is_injected_error || !backlog->first ? &backlog->first : backlog->end;

    while (*link && !is_flush_on(&(*link)->wc, wc->qp_num))
        link = &(*link)->next;
    *held = (struct held_completion){*link, *wc, backlog->extras, serial, due_ns};
    *link = held;
    if (!held->next)
        backlog->end = &held->next;
}

/* Fires the WR's rule for this fault, and returns it; or NULL if it has none. */
static const struct rule *fire(const struct faulted_wr *faulted, const struct ibv_wc *wc,
                               enum fault fault)
{
    const struct rule *rule = faulted->faults.rules[fault];

    if (rule)
        host_rule_fired(rule, wc->qp_num, wc->wr_id, faulted->serial);
    return rule;
}

/*
 * Whether a WR with a bad lkey got as far as failing. Some devices report such a send as flushed,
 * but a true flush follows another error, or the program's own move to ERR.
 */
static bool failed_by_itself(const struct faulted_wr *faulted, const struct qp_info *info,
                             const struct ibv_wc *wc)
{
    return wc->status != IBV_WC_WR_FLUSH_ERR || (!faulted->is_receive && !info->failed);
}

static void apply_faults(struct cq_backlog *backlog, struct faulted_wr *faulted,
                         const struct qp_info *info, struct ibv_wc *wc)
{
    enum ibv_wc_status status;
    const struct rule *rule = wr_failure_fault(&faulted->faults, &status);
    bool is_injected_error = rule && failed_by_itself(faulted, info, wc);

    wc->wr_id = faulted->wr_id;
    if (is_injected_error) {
        /* The device never used the lkey: the data came in the CQE, or there was none. */
        if (wc->status == IBV_WC_SUCCESS && info->qp)
            REAL(ibv_modify_qp)
        (info->qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE);
        wc->status = status;
        wc->vendor_err = 0;
        host_rule_fired(rule, wc->qp_num, wc->wr_id, faulted->serial);
    }
    if (wc->status == IBV_WC_SUCCESS && faulted->incoming && faulted->scratch &&
        wc->opcode != IBV_WC_RECV_RDMA_WITH_IMM)
        deliver_data(faulted, wc);
    if ((faulted->unsignaled && wc->status == IBV_WC_SUCCESS) ||
        fire(faulted, wc, FAULT_DROP_COMPLETION))
        return;
    rule = fire(faulted, wc, FAULT_DELAY_COMPLETION);
    hold(backlog, wc, faulted->serial, rule ? monotonic_ns() + rule->for_ns : 0, is_injected_error);
    if (fire(faulted, wc, FAULT_DUPLICATE_COMPLETION))
        hold(backlog, wc, faulted->serial, 0, is_injected_error);
}

/*
 * Polls the device into the backlog, by way of `wcs`. Returns how many came, or the device's error.
 */
static int refill(struct cq_backlog *backlog, struct ibv_cq *cq, int wanted, struct ibv_wc *wcs)
{
    int count = extended_cq_extras(cq) ? extended_cq_poll_provider(cq, wcs, &backlog->extras)
                                       : provider_of(cq->context)->ops.poll_cq(cq, wanted, wcs);

    for (struct ibv_wc *wc = wcs; wc < wcs + count; wc++) {
        struct faulted_wr *faulted = faulted_wr_take(wc->wr_id);
        struct qp_info *info = qp_info_by_number(cq->context, wc->qp_num);

        if (wc->status != IBV_WC_SUCCESS)
            __atomic_store_n(&info->signaled, 0, __ATOMIC_RELAXED);
        else if (!(wc->opcode & IBV_WC_RECV))
            qp_count(&info->signaled, -1);
        if (faulted)
            apply_faults(backlog, faulted, info, wc);
        else
            hold(backlog, wc, 0, 0, false);
        if (wc->status != IBV_WC_SUCCESS && wc->status != IBV_WC_WR_FLUSH_ERR)
            info->failed = true;
        if (faulted)
            faulted_wr_free(faulted);
    }
    return count;
}

static struct cq_backlog *lock_backlog(const struct ibv_cq *cq)
{
    static bool creating;
    const void *key = BACKEND_KEY(struct ibv_cq, cq);
    struct cq_backlog *backlog = side_data_of(key);

    if (!backlog) {
        lock_acquire(&creating);
        backlog = side_data_of(key) ?: check_alloc(side_data_create(key, sizeof(*backlog)));
        lock_release(&creating);
    }
    lock_acquire(&backlog->lock);
    return backlog;
}

void backlog_fill(struct ibv_cq *cq)
{
    struct cq_backlog *backlog = lock_backlog(cq);
    struct ibv_wc wc;

    for (int left = cq->cqe; left >= 0 && refill(backlog, cq, 1, &wc) > 0; left--)
        continue;
    lock_release(&backlog->lock);
}

/* If the completion is a flush whose cause may be still to come, waits for that and says so. */
static bool awaited_cause(struct cq_backlog *backlog, const struct ibv_cq *cq,
                          const struct ibv_wc *wc)
{
    if (wc->status != IBV_WC_WR_FLUSH_ERR)
        return false;

    struct qp_info *info = qp_info_by_number(cq->context, wc->qp_num);

    if (__atomic_load_n(&info->failing[0], __ATOMIC_ACQUIRE) <= 0 &&
        __atomic_load_n(&info->failing[1], __ATOMIC_ACQUIRE) <= 0)
        return false;
    lock_release(&backlog->lock);
    qp_await_injected_errors(info);
    lock_acquire(&backlog->lock);
    return true;
}

int poll_with_faults(struct ibv_cq *cq, int wanted, struct ibv_wc *wcs)
{
    struct wc_extras *extras = extended_cq_extras(cq);
    struct cq_backlog *backlog = lock_backlog(cq);
    struct held_completion *taken = NULL, **end = &taken;
    int count = 0, polled = 0;

    while (count < wanted) {
        struct held_completion *first = backlog->first;

        if (!first && (polled = refill(backlog, cq, wanted - count, wcs + count)) <= 0)
            break;
        if (!first || awaited_cause(backlog, cq, &first->wc))
            continue;

        uint64_t now_ns = first->due_ns ? monotonic_ns() : 0;

        /*
         * A program that sleeps on the channel will get no second event, so there the poll waits.
         */
        if (now_ns < first->due_ns && !cq->channel)
            break;
        if (now_ns < first->due_ns)
            sleep_for(first->due_ns - now_ns);
        wcs[count++] = first->wc;
        if (extras)
            *extras = first->extras;
        backlog->first = first->next;
        first->next = NULL;
        *end = first;
        end = &first->next;
    }
    lock_release(&backlog->lock);
    for (struct held_completion *first; (first = taken); free(first)) {
        taken = first->next;
        record_completion(cq, &first->wc, first->serial);
    }
    return count ?: MIN(polled, 0);
}

void backlog_discard(const struct ibv_cq *destroyed)
{
    struct cq_backlog *backlog = side_data_take(BACKEND_KEY(struct ibv_cq, destroyed));

    for (struct held_completion *first; backlog && (first = backlog->first); free(first))
        backlog->first = first->next;
    free(backlog);
}
