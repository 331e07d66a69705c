/*
 * How long an RC requester waits for a response, and how often.
 *
 * By the specification, it waits retry_cnt + 1 times, each as long as the QP's `timeout` says. A
 * ConnectX on RoCE has adaptive retransmission instead. It first resends after short and growing
 * waits, which together use one of retry_cnt. Each later wait is twice as long as `timeout` says,
 * and a `timeout` below 16 counts as 16. The figures are those that were measured on a ConnectX-6
 * in github.com/unionxic/rdma-fault-characterization, harness/ack_timeout.
 */
#include "sim/fabric/transport.h"
#include "traces/connectx.h"

/* With a retry_cnt of 0, the card mostly gives up when it would with this one. */
enum { RETRIES_FOR_NONE = 4 };

static bool is_adaptive(const struct qp *qp)
{
    return quirks_of(qp)->adaptive_retries && qp->nic->setup->link == LINK_ROCE;
}

uint64_t qp_next_wait_ns(const struct qp *qp, unsigned code)
{
    const struct requester *req = &qp->requester;

    if (!is_adaptive(qp))
        return ack_timeout_ns(code);
    /* The first long wait may still be cut short by the schedule of the short ones. */
    return MIN(connectx_short_wait_ns(req->timeouts), connectx_long_wait_ns(code));
}

bool qp_retried_quickly(const struct qp *qp)
{
    return is_adaptive(qp) && connectx_short_wait_ns(qp->requester.timeouts - 1) <=
                                  connectx_long_wait_ns(qp->attr.timeout) / 2;
}

bool qp_count_timeout(struct qp *qp, unsigned code)
{
    struct requester *req = &qp->requester;

    if (!is_adaptive(qp))
        return req->retries++ < qp->attr.retry_cnt;
    if (connectx_short_wait_ns(++req->timeouts) <= connectx_long_wait_ns(code) / 2)
        return true;
    return ++req->retries < (qp->attr.retry_cnt ?: RETRIES_FOR_NONE);
}
