/*
 * The extended polling calls. Where completions are simulated, or may be changed by a fault, these
 * become a view of one at a time from the classic call. Otherwise they are only watched.
 */
#include "shim/verbs/verbs.h"

struct view {
    bool lock;
    struct ibv_wc wc;
    int (*start_poll)(struct ibv_cq_ex *, struct ibv_poll_cq_attr *); /* the provider's */
    int (*next_poll)(struct ibv_cq_ex *);
    uint64_t fields;
};

static int take_next(struct ibv_cq_ex *cq, struct view *view)
{
    int count = poll_wrapped(ibv_cq_ex_to_cq(cq), 1, &view->wc);

    if (count <= 0)
        return errno = count ? MAX(-count, 1) : ENOENT;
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

static int watch(struct ibv_cq_ex *cq, const struct view *view, int error)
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
                .byte_len = view->fields & IBV_WC_EX_WITH_BYTE_LEN ? cq->read_byte_len(cq) : 0,
                .qp_num = view->fields & IBV_WC_EX_WITH_QP_NUM ? cq->read_qp_num(cq) : 0});
    return error;
}

static int watch_start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)
{
    ENTER(ibv_poll_cq);
    const struct view *view = companion_of(cq);

    return watch(cq, view, view->start_poll(cq, attr));
}

static int watch_next_poll(struct ibv_cq_ex *cq)
{
    ENTER(ibv_poll_cq);
    const struct view *view = companion_of(cq);

    return watch(cq, view, view->next_poll(cq));
}

void extended_cq_attach(struct ibv_cq_ex *cq, uint64_t fields)
{
    struct view *view = must_have(companion_create(cq, sizeof(*view)));

    *view =
        (struct view){.start_poll = cq->start_poll, .next_poll = cq->next_poll, .fields = fields};
    if (!simulated && !real.rule_count) {
        cq->start_poll = watch_start_poll;
        cq->next_poll = watch_next_poll;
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
