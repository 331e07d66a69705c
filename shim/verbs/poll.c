/*
 * Polling CQs. Nearly all polls find nothing, so an empty poll is only counted, and the count goes
 * into the event of the thread's next completion.
 */
#include <assert.h>

#include "shim/verbs/wrappers.h"

/* After this many empty polls the wait itself is recorded, so that a trace of a hang shows it. */
enum { LONG_WAIT_POLLS = 1 << 16 };

static THREAD_LOCAL uint64_t empty_polls; /* since this thread's last completion */

/* Only some members of a failed completion are valid; see ibv_poll_cq(3). */
void record_completion(const struct ibv_cq *cq, const struct ibv_wc *wc, uint64_t serial)
{
    bool good = wc->status == IBV_WC_SUCCESS;
    bool has_length = good && (wc->opcode & IBV_WC_RECV || wc->opcode == IBV_WC_RDMA_READ ||
                               wc->opcode == IBV_WC_COMP_SWAP || wc->opcode == IBV_WC_FETCH_ADD);
    bool has_imm = good && wc->opcode & IBV_WC_RECV && wc->wc_flags & IBV_WC_WITH_IMM;

    scope_set_device(cq->context);
    RECORD(ibv_poll_cq, NULL, .cq = cq->handle, .qpn = wc->qp_num, .wr_id = wc->wr_id,
           .status = wc->status, .vendor_err = good ? 0 : wc->vendor_err,
           .opcode = good ? wc->opcode : UNKNOWN_OPCODE, .length = has_length ? wc->byte_len : 0,
           .imm = has_imm ? wc->imm_data : 0, .empty_polls = empty_polls, .serial = serial);
    empty_polls = 0;
}

void count_empty_poll(const struct ibv_cq *cq)
{
    if (++empty_polls == 1)
        NOTIFY_BACKEND(polling_began);
    if (empty_polls == LONG_WAIT_POLLS) {
        scope_set_device(cq->context);
        record_begun(cq->handle);
    }
}

/* Whether count_empty_poll() would do no more than count. */
static bool needs_only_counting(void)
{
    return empty_polls && empty_polls != LONG_WAIT_POLLS - 1;
}

/* A provider's completion carries only the wr_id, so its serial is unknown. */
static int record_provider_completions(const struct ibv_cq *cq, int count, const struct ibv_wc *wcs)
{
    for (int i = 0; i < count; i++)
        record_completion(cq, &wcs[i], 0);
    return count;
}

static int provider_poll_cq(struct ibv_cq *cq, int wanted, struct ibv_wc *wcs)
{
    return record_provider_completions(cq, provider_of(cq->context)->ops.poll_cq(cq, wanted, wcs),
                                       wcs);
}

int poll_through_backend(struct ibv_cq *cq, int wanted, struct ibv_wc *wcs)
{
    assert(current.call == EVENT_ibv_poll_cq);

    int error = injected_call_error();
    int count = error ? -error : (backend.poll_cq ?: provider_poll_cq)(cq, wanted, wcs);

    if (!count)
        count_empty_poll(cq);
    return count;
}

static int poll_cq(struct ibv_cq *cq, int wanted, struct ibv_wc *wcs)
{
    if (needs_only_counting() && backend.skip_empty_poll && backend.skip_empty_poll(cq)) {
        empty_polls++;
        return 0;
    }
    ENTER(ibv_poll_cq);
    return poll_through_backend(cq, wanted, wcs);
}

/* With no backend.poll_cq and no rules. The provider is asked first, so that an empty poll needs no
 * scope. */
static int poll_cq_directly(struct ibv_cq *cq, int wanted, struct ibv_wc *wcs)
{
    int count = provider_of(cq->context)->ops.poll_cq(cq, wanted, wcs);

    if (!count && needs_only_counting()) {
        empty_polls++;
        return 0;
    }
    ENTER(ibv_poll_cq);
    if (!count)
        count_empty_poll(cq);
    return record_provider_completions(cq, count, wcs);
}

void wrap_polling(struct ibv_context *context)
{
    context->ops.poll_cq = backend.poll_cq || backend.may_fail ? poll_cq : poll_cq_directly;
}
