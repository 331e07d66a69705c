/*
 * Injecting faults into completions. Every completion passes from the device's CQ through a
 * backlog, in order, so one that is delayed also holds back those behind it.
 */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "shim/base/lock.h"
#include "shim/device/wr_faults.h"
#include "shim/verbs/side_data.h"

/* A completion that has left the device's CQ, and that the program has yet to see. */
struct held_completion {
    struct held_completion *next;
    struct ibv_wc wc;
    uint64_t serial; /* known only for a faulted WR */
    uint64_t due_ns; /* 0: at once */
};

/* A CQ's side data. */
struct cq_backlog {
    bool lock;
    uint32_t failed_qpn; /* of the latest error other than a flush */
    struct held_completion *first, **end;
};

/* The bytes from `from` to `to` of a message, which reach the program's buffers late. */
struct late_copy {
    struct faulted_wr *faulted;
    uint64_t from, to, delay_ns;
    uint8_t bytes[];
};

/* Copies to the WR's SGEs through the kernel, since the program may have unmapped them by now. */
static void scatter(const struct faulted_wr *faulted, const uint8_t *bytes, uint64_t from,
                    uint64_t to)
{
    uint64_t start = 0;

    for (int i = 0; i < faulted->sge_count; start += faulted->sges[i++].length) {
        uint64_t low = MAX(from, start), high = MIN(to, start + faulted->sges[i].length);
        struct iovec source = {(void *)(bytes + low), high - low};
        struct iovec target = {(void *)(faulted->sges[i].addr + low - start), high - low};

        if (low < high && process_vm_writev(getpid(), &source, 1, &target, 1, 0) < 0 &&
            errno != EFAULT)
            memcpy(target.iov_base, source.iov_base, source.iov_len);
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

    *late = (struct late_copy){memcpy(check_alloc(malloc(record_bytes)), faulted, record_bytes),
                               from, to, delay_ns};
    memcpy(late->bytes, faulted->scratch->addr, to);
    if (pthread_create(&thread, NULL, copy_late, late))
        give_up("cannot start a thread for a buffer fault");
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

static void hold(struct cq_backlog *backlog, const struct ibv_wc *wc, uint64_t serial,
                 uint64_t due_ns)
{
    struct held_completion *held = check_alloc(malloc(sizeof(*held)));

    *held = (struct held_completion){NULL, *wc, serial, due_ns};
    *(backlog->first ? backlog->end : &backlog->first) = held;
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

/* Some devices report the WR with the bad lkey as flushed. A true flush follows another error. */
static bool failed_by_itself(const struct cq_backlog *backlog, const struct ibv_wc *wc)
{
    return wc->status != IBV_WC_SUCCESS &&
           (wc->status != IBV_WC_WR_FLUSH_ERR || backlog->failed_qpn != wc->qp_num);
}

static void apply_faults(struct cq_backlog *backlog, struct faulted_wr *faulted, struct ibv_wc *wc)
{
    enum ibv_wc_status status;
    const struct rule *rule = wr_failure_fault(&faulted->faults, &status);

    wc->wr_id = faulted->wr_id;
    if (rule &&
        (faulted->is_receive ? wc->status != IBV_WC_SUCCESS && wc->status != IBV_WC_WR_FLUSH_ERR
                             : failed_by_itself(backlog, wc))) {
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
    hold(backlog, wc, faulted->serial, rule ? monotonic_ns() + rule->for_ns : 0);
    if (fire(faulted, wc, FAULT_DUPLICATE_COMPLETION))
        hold(backlog, wc, faulted->serial, 0);
}

/*
 * Polls the device into the backlog, by way of `wcs`. Returns how many came, or the device's error.
 */
static int refill(struct cq_backlog *backlog, struct ibv_cq *cq, int wanted, struct ibv_wc *wcs)
{
    int count = provider_of(cq->context)->ops.poll_cq(cq, wanted, wcs);

    for (struct ibv_wc *wc = wcs; wc < wcs + count; wc++) {
        struct faulted_wr *faulted = faulted_wr_take(wc->wr_id);

        if (faulted) {
            apply_faults(backlog, faulted, wc);
            faulted_wr_free(faulted);
        } else {
            hold(backlog, wc, 0, 0);
        }
        if (wc->status != IBV_WC_SUCCESS && wc->status != IBV_WC_WR_FLUSH_ERR)
            backlog->failed_qpn = wc->qp_num;
    }
    return count;
}

int poll_with_faults(struct ibv_cq *cq, int wanted, struct ibv_wc *wcs)
{
    const void *key = BACKEND_KEY(struct ibv_cq, cq);
    struct cq_backlog *backlog =
        side_data_of(key) ?: check_alloc(side_data_create(key, sizeof(*backlog)));
    struct held_completion *taken = NULL, **end = &taken;
    int count = 0, polled = 0;

    lock_acquire(&backlog->lock);
    while (count < wanted) {
        struct held_completion *first = backlog->first;

        if (!first && (polled = refill(backlog, cq, wanted - count, wcs + count)) <= 0)
            break;
        if (!first)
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
