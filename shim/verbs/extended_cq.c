/* The extended polling calls, as a view of one completion at a time from the classic one. */
#include "shim/verbs/verbs.h"

struct view {
    bool lock;
    struct ibv_wc wc;
};

static int take_next(struct ibv_cq_ex *cq, struct view *view)
{
    int count = poll_wrapped(ibv_cq_ex_to_cq(cq), 1, &view->wc);

    if (count <= 0)
        return errno = count ? EIO : ENOENT;
    cq->wr_id = view->wc.wr_id;
    cq->status = view->wc.status;
    return 0;
}

static int start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)
{
    ENTER(ibv_poll_cq);
    struct view *view = companion_of(cq);

    lock_take(&view->lock);

    int error = take_next(cq, view);

    if (error)
        lock_give(&view->lock);
    return error;
}

static int next_poll(struct ibv_cq_ex *cq)
{
    ENTER(ibv_poll_cq);
    return take_next(cq, companion_of(cq));
}

static void end_poll(struct ibv_cq_ex *cq)
{
    lock_give(&((struct view *)companion_of(cq))->lock);
}

#define READERS(X) \
    X(opcode)      \
    X(vendor_err)  \
    X(byte_len) X(imm_data) X(qp_num) X(src_qp) X(wc_flags) X(slid) X(sl) X(dlid_path_bits)

#define X(field)                                                                                   \
    static __typeof__(((struct ibv_cq_ex *)0)->read_##field(0)) read_##field(struct ibv_cq_ex *cq) \
    {                                                                                              \
        return ((const struct view *)companion_of(cq))->wc.field;                                  \
    }
READERS(X)
#undef X

bool extended_cq_attach(struct ibv_cq_ex *cq)
{
    cq->start_poll = start_poll;
    cq->next_poll = next_poll;
    cq->end_poll = end_poll;
#define X(field)          \
    if (cq->read_##field) \
        cq->read_##field = read_##field;
    READERS(X)
#undef X
    return companion_create(cq, sizeof(struct view));
}
