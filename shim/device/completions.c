/* What becomes of a struck request's completion. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "shim/device/work.h"
#include "shim/verbs/verbs.h"

enum { GRH_BYTES = 40 };

/* Completions that have left the device's CQ, and that the program has yet to see. */
struct postponed {
    struct postponed *next;
    struct ibv_wc wc;
    uint64_t due_ns;
};

struct backlog {
    bool lock;
    uint32_t failed_qpn; /* of the latest error other than a flush */
    struct postponed *first, **end;
};

struct late_copy {
    struct struck *struck;
    uint64_t from, to, delay_ns;
    uint8_t bytes[];
};

/* Through the kernel, since the program may have freed the buffer by the time a late copy comes. */
static void scatter(const struct struck *struck, const uint8_t *bytes, uint64_t from, uint64_t to)
{
    uint64_t start = 0;

    for (int i = 0; i < struck->sge_count; start += struck->sges[i++].length) {
        uint64_t low = MAX(from, start), high = MIN(to, start + struck->sges[i].length);
        struct iovec source = {(void *)(bytes + low), high - low};
        struct iovec target = {(void *)(struck->sges[i].addr + low - start), high - low};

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
    scatter(late->struck, late->bytes, late->from, late->to);
    free(late->struck);
    free(late);
    return NULL;
}

static void start_late_copy(const struct struck *struck, uint64_t from, uint64_t to,
                            uint64_t delay_ns)
{
    size_t record_bytes = sizeof(*struck) + (size_t)struck->sge_count * sizeof(struck->sges[0]);
    struct late_copy *late = must_have(malloc(sizeof(*late) + to));
    pthread_t thread;

    *late = (struct late_copy){memcpy(must_have(malloc(record_bytes)), struck, record_bytes), from,
                               to, delay_ns};
    memcpy(late->bytes, struck->scratch->addr, to);
    if (pthread_create(&thread, NULL, copy_late, late))
        give_up("cannot start a thread for a buffer fault");
    pthread_detach(thread);
}

static void hand_over_data(const struct struck *struck, const struct ibv_wc *wc)
{
    const struct rule *data_fault = wr_data_fault(&struck->effects);
    uint8_t *bytes = struck->scratch->addr;
    uint64_t end = wc->opcode == IBV_WC_RECV ? MIN(wc->byte_len, struck->length) : struck->length;
    uint64_t start = struck->has_grh ? MIN(GRH_BYTES, end) : 0;
    uint64_t prompt = start + bytes_in_time(data_fault, end - start);

    if (data_fault->fault == FAULT_CORRUPT_BUFFER && start < end)
        bytes[start] = (uint8_t)~bytes[start];
    scatter(struck, bytes, 0, prompt);
    if (prompt < end && data_fault->for_ns != NEVER)
        start_late_copy(struck, prompt, end, data_fault->for_ns);
    real_fired(data_fault, wc->qp_num, wc->wr_id);
}

static void add(struct backlog *backlog, const struct ibv_wc *wc, uint64_t due_ns)
{
    struct postponed *waiting = must_have(malloc(sizeof(*waiting)));

    *waiting = (struct postponed){NULL, *wc, due_ns};
    *(backlog->first ? backlog->end : &backlog->first) = waiting;
    backlog->end = &waiting->next;
}

static const struct rule *firing(const struct struck *struck, const struct ibv_wc *wc,
                                 enum fault fault)
{
    const struct rule *rule = struck->effects.rules[fault];

    if (rule)
        real_fired(rule, wc->qp_num, wc->wr_id);
    return rule;
}

/* Some devices report the doomed request as flushed; it is only that if another error came first.
 */
static bool failed_by_itself(const struct backlog *backlog, const struct ibv_wc *wc)
{
    return wc->status != IBV_WC_SUCCESS &&
           (wc->status != IBV_WC_WR_FLUSH_ERR || backlog->failed_qpn != wc->qp_num);
}

static void settle(struct backlog *backlog, struct struck *struck, struct ibv_wc *wc)
{
    enum ibv_wc_status status;
    const struct rule *rule = wr_failure_fault(&struck->effects, &status);

    wc->wr_id = struck->wr_id;
    if (rule &&
        (struck->is_receive ? wc->status != IBV_WC_SUCCESS && wc->status != IBV_WC_WR_FLUSH_ERR
                            : failed_by_itself(backlog, wc))) {
        wc->status = status;
        wc->vendor_err = 0;
        real_fired(rule, wc->qp_num, wc->wr_id);
    }
    if (wc->status == IBV_WC_SUCCESS && struck->incoming && struck->scratch &&
        wc->opcode != IBV_WC_RECV_RDMA_WITH_IMM)
        hand_over_data(struck, wc);
    if ((struck->unwanted && wc->status == IBV_WC_SUCCESS) ||
        firing(struck, wc, FAULT_DROP_COMPLETION))
        return;
    rule = firing(struck, wc, FAULT_DELAY_COMPLETION);
    add(backlog, wc, rule ? monotonic_ns() + rule->for_ns : 0);
    if (firing(struck, wc, FAULT_DUPLICATE_COMPLETION))
        add(backlog, wc, 0);
}

/* Returns how many came from the device, or its error. */
static int refill(struct backlog *backlog, struct ibv_cq *cq, int wanted, struct ibv_wc *wcs,
                  int (*poll)(struct ibv_cq *, int, struct ibv_wc *))
{
    int count = poll(cq, wanted, wcs);

    for (struct ibv_wc *wc = wcs; wc < wcs + count; wc++) {
        struct struck *struck = struck_take(wc->wr_id);

        if (struck) {
            settle(backlog, struck, wc);
            struck_free(struck);
        } else {
            add(backlog, wc, 0);
        }
        if (wc->status != IBV_WC_SUCCESS && wc->status != IBV_WC_WR_FLUSH_ERR)
            backlog->failed_qpn = wc->qp_num;
    }
    return count;
}

int poll_with_faults(struct ibv_cq *cq, int wanted, struct ibv_wc *wcs,
                     int (*poll)(struct ibv_cq *, int, struct ibv_wc *))
{
    struct backlog *backlog =
        companion_of(&cq->handle) ?: must_have(companion_create(&cq->handle, sizeof(*backlog)));
    int count = 0, polled = 0;

    lock_take(&backlog->lock);
    while (count < wanted) {
        struct postponed *first = backlog->first;

        if (!first && (polled = refill(backlog, cq, wanted - count, wcs + count, poll)) <= 0)
            break;
        if (!first)
            continue;

        uint64_t now_ns = first->due_ns ? monotonic_ns() : 0;

        /* Its event has come and gone, so a program that sleeps on the channel must get it now. */
        if (now_ns < first->due_ns && !cq->channel)
            break;
        if (now_ns < first->due_ns)
            sleep_for(first->due_ns - now_ns);
        wcs[count++] = first->wc;
        backlog->first = first->next;
        free(first);
    }
    lock_give(&backlog->lock);
    return count ?: MIN(polled, 0);
}

void completions_forget(const void *cq)
{
    struct backlog *backlog = companion_take((const char *)cq + offsetof(struct ibv_cq, handle));

    for (struct postponed *first; backlog && (first = backlog->first); free(first))
        backlog->first = first->next;
    free(backlog);
}
