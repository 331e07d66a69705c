/*
 * The extended polling calls; see ibv_create_cq_ex(3). If the backend has a poll_cq, they are
 * emulated on it, one completion at a time. Otherwise the provider's own calls run, and are only
 * recorded, or failed by a rule.
 */
#include <stdlib.h>

#include "shim/base/lock.h"
#include "shim/verbs/side_data.h"
#include "shim/verbs/wrappers.h"

/* A CQ's side data. */
struct extended_cq {
    /* For emulation. The lock is held from a successful ibv_start_poll() until ibv_end_poll(). */
    bool lock;
    struct ibv_wc wc;
    struct wc_extras extras;

    struct ibv_cq_ex provider; /* the provider's calls */
    uint64_t fields;           /* the IBV_WC_EX_WITH_* fields that those may read */
};

static int take_next(struct ibv_cq_ex *cq, struct extended_cq *state)
{
    int count = poll_through_backend(ibv_cq_ex_to_cq(cq), 1, &state->wc);

    if (count <= 0)
        return errno = count ? MAX(-count, 1) : ENOENT;
    cq->wr_id = state->wc.wr_id;
    cq->status = state->wc.status;
    return 0;
}

static int start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)
{
    ENTER(ibv_poll_cq);
    struct extended_cq *state = side_data_of(cq);

    lock_acquire(&state->lock);

    int error = take_next(cq, state);

    if (error)
        lock_release(&state->lock);
    return error;
}

static int next_poll(struct ibv_cq_ex *cq)
{
    ENTER(ibv_poll_cq);
    return take_next(cq, side_data_of(cq));
}

static void end_poll(struct ibv_cq_ex *cq)
{
    lock_release(&((struct extended_cq *)side_data_of(cq))->lock);
}

#define READERS(X) \
    X(opcode)      \
    X(vendor_err)  \
    X(byte_len) X(imm_data) X(qp_num) X(src_qp) X(wc_flags) X(slid) X(sl) X(dlid_path_bits)

#define X(field)                                                                                   \
    static __typeof__(((struct ibv_cq_ex *)0)->read_##field(0)) read_##field(struct ibv_cq_ex *cq) \
    {                                                                                              \
        return ((const struct extended_cq *)side_data_of(cq))->wc.field;                           \
    }
READERS(X)
#undef X

#define EXTRA_READERS(X) X(completion_ts) X(completion_wallclock_ns) X(cvlan) X(flow_tag)

#define X(field)                                                                                   \
    static __typeof__(((struct ibv_cq_ex *)0)->read_##field(0)) read_##field(struct ibv_cq_ex *cq) \
    {                                                                                              \
        return ((const struct extended_cq *)side_data_of(cq))->extras.field;                       \
    }
EXTRA_READERS(X)
#undef X

static void read_tm_info(struct ibv_cq_ex *cq, struct ibv_wc_tm_info *tm_info)
{
    *tm_info = ((const struct extended_cq *)side_data_of(cq))->extras.tm_info;
}

#define READ(field) (state->provider.read_##field ? state->provider.read_##field(cq) : 0)
#define READ_IF(flag, field) (state->fields & IBV_WC_EX_WITH_##flag ? READ(field) : 0)

/* The provider's current completion, as far as its event needs it. */
static struct ibv_wc read_for_event(struct ibv_cq_ex *cq, const struct extended_cq *state)
{
    struct ibv_wc wc = {
        .wr_id = cq->wr_id, .status = cq->status, .qp_num = READ_IF(QP_NUM, qp_num)};

    if (wc.status) {
        wc.vendor_err = READ(vendor_err);
        return wc;
    }
    wc.opcode = READ(opcode);
    wc.byte_len = READ_IF(BYTE_LEN, byte_len);
    if (wc.opcode & IBV_WC_RECV && state->fields & IBV_WC_EX_WITH_IMM) {
        wc.wc_flags = READ(wc_flags);
        wc.imm_data = READ(imm_data);
    }
    return wc;
}

struct wc_extras *extended_cq_extras(const struct ibv_cq *cq)
{
    struct extended_cq *state = side_data_of(cq);

    return state && state->fields & ~(uint64_t)IBV_WC_STANDARD_FLAGS ? &state->extras : NULL;
}

int extended_cq_poll_provider(struct ibv_cq *plain, struct ibv_wc *wc, struct wc_extras *extras)
{
    struct ibv_cq_ex *cq = (struct ibv_cq_ex *)plain;
    const struct extended_cq *state = side_data_of(cq);
    uint64_t wr_id = cq->wr_id;
    enum ibv_wc_status status = cq->status;
    int error = state->provider.start_poll(cq, &(struct ibv_poll_cq_attr){0});

    if (error)
        return error == ENOENT ? 0 : -error;
    *wc = read_for_event(cq, state);
    *extras = (struct wc_extras){0};
    if (!wc->status) {
        wc->wc_flags = READ(wc_flags);
        wc->src_qp = READ_IF(SRC_QP, src_qp);
        wc->slid = (uint16_t)READ_IF(SLID, slid);
        wc->sl = READ_IF(SL, sl);
        wc->dlid_path_bits = READ_IF(DLID_PATH_BITS, dlid_path_bits);
        extras->completion_ts = READ_IF(COMPLETION_TIMESTAMP, completion_ts);
        extras->completion_wallclock_ns =
            READ_IF(COMPLETION_TIMESTAMP_WALLCLOCK, completion_wallclock_ns);
        extras->cvlan = READ_IF(CVLAN, cvlan);
        extras->flow_tag = READ_IF(FLOW_TAG, flow_tag);
        if (state->fields & IBV_WC_EX_WITH_TM_INFO)
            state->provider.read_tm_info(cq, &extras->tm_info);
    }
    /* A post may come here while the program is still reading the completion before. */
    cq->wr_id = wr_id;
    cq->status = status;
    state->provider.end_poll(cq);
    return 1;
}

static int record_poll(struct ibv_cq_ex *cq, const struct extended_cq *state, int error)
{
    if (error == ENOENT)
        count_empty_poll(ibv_cq_ex_to_cq(cq));
    if (!error) {
        struct ibv_wc wc = read_for_event(cq, state);

        record_completion(ibv_cq_ex_to_cq(cq), &wc, 0);
    }
    return error;
}

static int recorded_start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)
{
    ENTER(ibv_poll_cq);
    const struct extended_cq *state = side_data_of(cq);

    return injected_call_error() ?: record_poll(cq, state, state->provider.start_poll(cq, attr));
}

static int recorded_next_poll(struct ibv_cq_ex *cq)
{
    ENTER(ibv_poll_cq);
    const struct extended_cq *state = side_data_of(cq);

    return injected_call_error() ?: record_poll(cq, state, state->provider.next_poll(cq));
}

void extended_cq_attach(struct ibv_cq_ex *cq, uint64_t fields, uint64_t added)
{
    struct extended_cq *state = check_alloc(side_data_create(cq, sizeof(*state)));

    *state = (struct extended_cq){.provider = *cq, .fields = fields | added};
    /* The program finds only the readers that it asked for. */
    if (added & IBV_WC_EX_WITH_QP_NUM)
        cq->read_qp_num = NULL;
    if (added & IBV_WC_EX_WITH_BYTE_LEN)
        cq->read_byte_len = NULL;
    if (!(state->fields & IBV_WC_EX_WITH_QP_NUM))
        report_unseen(0, "the QP numbers in the completions of an extended CQ");
    if (!backend.poll_cq) {
        cq->start_poll = recorded_start_poll;
        cq->next_poll = recorded_next_poll;
        return;
    }
    cq->start_poll = start_poll;
    cq->next_poll = next_poll;
    cq->end_poll = end_poll;
#define X(field)          \
    if (cq->read_##field) \
        cq->read_##field = read_##field;
    READERS(X)
    EXTRA_READERS(X)
    X(tm_info)
#undef X
}

void extended_cq_detach(const struct ibv_cq *destroyed)
{
    free(side_data_take(destroyed));
}
