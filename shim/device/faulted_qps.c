/* What is known of each QP while there are rules, and waiting for its WRs to complete. */
#include <unistd.h>

#include "shim/device/wr_faults.h"
#include "shim/verbs/side_data.h"

/* An earlier send may be waiting for a peer that waits for this thread, so that wait is short. */
#define EARLIER_SENDS_TIMEOUT_NS (2 * SECOND)
/* A device that has begun to flush a QP soon finishes. Only a full CQ loses the completion. */
#define INJECTED_ERROR_TIMEOUT_NS (20 * SECOND)

enum {
    POLL_INTERVAL_US = 100,
    UNSIGNALED_DRAIN_US = 20000, /* nothing tells when an unsignalled send is done */
};

/*
 * A completion may outlive its QP, so an entry is never freed. The next QP with that number takes
 * it over.
 */
void qp_info_create(struct ibv_qp *qp, const struct ibv_qp_init_attr *attr)
{
    const void *key = number_key(qp->context, OBJ_QP, qp->qp_num);
    struct qp_info *info = side_data_of(key) ?: check_alloc(side_data_create(key, sizeof(*info)));

    *info = (struct qp_info){
        .qp = qp,
        .ordinal = __atomic_add_fetch(&settings.state->qps_created, 1, __ATOMIC_RELAXED),
        .signal_all = attr->sq_sig_all};
}

struct qp_info *qp_info_by_number(const struct ibv_context *context, uint32_t qpn)
{
    static struct qp_info unknown;

    return side_data_of(number_key(context, OBJ_QP, qpn)) ?: &unknown;
}

void qp_info_moving(const struct ibv_qp *qp, enum ibv_qp_state to)
{
    struct qp_info *info = qp_info_of(qp);

    if (to == IBV_QPS_RESET)
        *info = (struct qp_info){info->qp, info->ordinal, info->signal_all};
    else if (__atomic_load_n(&info->failing[0], __ATOMIC_ACQUIRE) <= 0)
        info->failed = true; /* otherwise a send has failed first, though it is not yet polled */
}

void qp_count(int32_t *counter, int32_t change)
{
    __atomic_add_fetch(counter, change, __ATOMIC_RELEASE);
}

/* After the limit the count is taken to be wrong, so that nobody waits for it again. */
static void poll_until_none(struct qp_info *info, int32_t *counter, bool receives,
                            uint64_t timeout_ns)
{
    uint64_t deadline_ns = monotonic_ns() + timeout_ns;

    for (bool first = true; __atomic_load_n(counter, __ATOMIC_ACQUIRE) > 0; first = false) {
        struct ibv_qp *qp = __atomic_load_n(&info->qp, __ATOMIC_RELAXED);

        if (!qp || monotonic_ns() > deadline_ns) {
            __atomic_store_n(counter, 0, __ATOMIC_RELAXED);
            return;
        }
        if (!first)
            usleep(POLL_INTERVAL_US);
        backlog_fill(receives ? qp->recv_cq : qp->send_cq);
    }
}

/* Some devices fail the whole QP as soon as they meet a bad WR, and flush those before it too. */
void qp_await_earlier_sends(struct qp_info *info)
{
    if (info->failed)
        return;
    poll_until_none(info, &info->signaled, false, EARLIER_SENDS_TIMEOUT_NS);
    usleep(UNSIGNALED_DRAIN_US);
}

void qp_await_injected_errors(struct qp_info *info)
{
    for (size_t receives = 0; receives < COUNT(info->failing); receives++)
        poll_until_none(info, &info->failing[receives], receives, INJECTED_ERROR_TIMEOUT_NS);
}
