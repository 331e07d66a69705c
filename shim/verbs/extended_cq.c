/*
 * The extended polling calls; see ibv_create_cq_ex(3). If the backend has a poll_cq, they are
 * emulated on it, one completion at a time. Otherwise the provider's own calls run, and are only
 * recorded.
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

    /* For recording: the provider's calls, and the IBV_WC_EX_WITH_* fields that may be read. */
    int (*start_poll)(struct ibv_cq_ex *, struct ibv_poll_cq_attr *);
    int (*next_poll)(struct ibv_cq_ex *);
    uint64_t fields;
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

static int record_poll(struct ibv_cq_ex *cq, const struct extended_cq *state, int error)
{
    if (error == ENOENT)
        count_empty_poll(ibv_cq_ex_to_cq(cq));
    if (!error)
        record_completion(
            ibv_cq_ex_to_cq(cq),
            &(struct ibv_wc){
                .wr_id = cq->wr_id,
                .status = cq->status,
                .opcode = cq->status ? 0 : cq->read_opcode(cq),
                .vendor_err = cq->status ? cq->read_vendor_err(cq) : 0,
                .byte_len = state->fields & IBV_WC_EX_WITH_BYTE_LEN ? cq->read_byte_len(cq) : 0,
                .qp_num = state->fields & IBV_WC_EX_WITH_QP_NUM ? cq->read_qp_num(cq) : 0},
            0);
    return error;
}

static int recorded_start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)
{
    ENTER(ibv_poll_cq);
    const struct extended_cq *state = side_data_of(cq);

    return record_poll(cq, state, state->start_poll(cq, attr));
}

static int recorded_next_poll(struct ibv_cq_ex *cq)
{
    ENTER(ibv_poll_cq);
    const struct extended_cq *state = side_data_of(cq);

    return record_poll(cq, state, state->next_poll(cq));
}

void extended_cq_attach(struct ibv_cq_ex *cq, uint64_t fields)
{
    struct extended_cq *state = check_alloc(side_data_create(cq, sizeof(*state)));

    *state = (struct extended_cq){
        .start_poll = cq->start_poll, .next_poll = cq->next_poll, .fields = fields};
    if (!backend.poll_cq) {
        cq->start_poll = recorded_start_poll;
        cq->next_poll = recorded_next_poll;
        return;
    }
    if (fields & ~(uint64_t)IBV_WC_STANDARD_FLAGS)
        give_up("faults are not supported with a CQ that has timestamps, VLANs, flow tags or tag "
                "matching");
    cq->start_poll = start_poll;
    cq->next_poll = next_poll;
    cq->end_poll = end_poll;
#define X(field)          \
    if (cq->read_##field) \
        cq->read_##field = read_##field;
    READERS(X)
#undef X
}

void extended_cq_detach(const struct ibv_cq *destroyed)
{
    free(side_data_take(destroyed));
}
