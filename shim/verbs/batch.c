/* The ibv_wr_* calls. They build a list of classic requests, which is posted as one at the end. */
#include <stdlib.h>
#include <string.h>

#include "shim/device/work.h"
#include "shim/sim/datapath/datapath.h"
#include "shim/verbs/verbs.h"

/* A request, with the storage that it keeps from one batch to the next. */
struct entry {
    struct ibv_send_wr wr;
    void *storage;
    size_t storage_bytes;
    struct struck *struck;
};

struct batch {
    struct ibv_qp_ex own; /* the provider's calls */
    bool lock;
    int error;
    struct entry *entries, spare; /* the spare takes what comes after an error */
    size_t count, capacity;
};

static struct entry *last_entry(struct batch *batch)
{
    if (!batch->count && !batch->error)
        batch->error = EINVAL;
    return batch->error ? &batch->spare : &batch->entries[batch->count - 1];
}

static struct ibv_send_wr *add(struct ibv_qp_ex *qp, enum ibv_wr_opcode opcode)
{
    struct batch *batch = companion_of(qp);

    if (batch->count == batch->capacity) {
        size_t capacity = MAX(8, 2 * batch->capacity);
        struct entry *entries = reallocarray(batch->entries, capacity, sizeof(*entries));

        if (entries) {
            memset(entries + batch->count, 0, (capacity - batch->count) * sizeof(*entries));
            batch->entries = entries;
            batch->capacity = capacity;
        } else {
            batch->error = ENOMEM;
        }
    }
    batch->count += !batch->error;

    struct ibv_send_wr *wr = &last_entry(batch)->wr;

    /* Here it is the setter that makes data inline, whatever the flags say. */
    *wr = (struct ibv_send_wr){
        .wr_id = qp->wr_id, .opcode = opcode, .send_flags = qp->wr_flags & ~IBV_SEND_INLINE};
    return wr;
}

static struct ibv_send_wr *add_remote(struct ibv_qp_ex *qp, enum ibv_wr_opcode opcode,
                                      uint32_t rkey, uint64_t remote_addr)
{
    struct ibv_send_wr *wr = add(qp, opcode);

    wr->wr.rdma.remote_addr = remote_addr;
    wr->wr.rdma.rkey = rkey;
    return wr;
}

/* Gives the last request a list of `count` entries, with `extra` bytes behind it. */
static struct ibv_send_wr *with_list(struct ibv_qp_ex *qp, size_t count, size_t extra)
{
    enum { MOST_BYTES = 1 << 20 };
    struct batch *batch = companion_of(qp);
    struct entry *entry = last_entry(batch);
    size_t bytes = count * sizeof(struct ibv_sge) + extra;

    if (count > MOST_BYTES || extra > MOST_BYTES)
        batch->error = ENOSPC;
    if (!batch->error && bytes > entry->storage_bytes) {
        free(entry->storage);
        entry->storage = malloc(bytes);
        entry->storage_bytes = entry->storage ? bytes : 0;
        batch->error = entry->storage ? 0 : ENOMEM;
    }
    entry->wr.sg_list = entry->storage;
    entry->wr.num_sge = (int)count;
    return batch->error ? NULL : &entry->wr;
}

static void wr_set_sge_list(struct ibv_qp_ex *qp, size_t count, const struct ibv_sge *sges)
{
    struct ibv_send_wr *wr = with_list(qp, count, 0);

    if (wr && count)
        memcpy(wr->sg_list, sges, count * sizeof(*sges));
}

static void wr_set_sge(struct ibv_qp_ex *qp, uint32_t lkey, uint64_t addr, uint32_t length)
{
    wr_set_sge_list(qp, length != 0, &(struct ibv_sge){addr, length, lkey});
}

static void wr_set_inline_data_list(struct ibv_qp_ex *qp, size_t count,
                                    const struct ibv_data_buf *buffers)
{
    size_t length = 0;

    for (size_t i = 0; i < count; i++)
        length += buffers[i].length;

    struct ibv_send_wr *wr = with_list(qp, 1, length);

    if (!wr)
        return;

    char *data = (char *)(wr->sg_list + 1);

    wr->send_flags |= IBV_SEND_INLINE;
    wr->sg_list[0] = (struct ibv_sge){(uintptr_t)data, (uint32_t)length, 0};
    for (size_t i = 0; i < count; i++)
        data = mempcpy(data, buffers[i].addr, buffers[i].length);
}

static void wr_set_inline_data(struct ibv_qp_ex *qp, void *addr, size_t length)
{
    wr_set_inline_data_list(qp, 1, &(struct ibv_data_buf){addr, length});
}

static void wr_set_ud_addr(struct ibv_qp_ex *qp, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey)
{
    struct ibv_send_wr *wr = &last_entry(companion_of(qp))->wr;

    wr->wr.ud.ah = ah;
    wr->wr.ud.remote_qpn = qpn;
    wr->wr.ud.remote_qkey = qkey;
}

static void add_atomic(struct ibv_qp_ex *qp, enum ibv_wr_opcode opcode, uint32_t rkey,
                       uint64_t remote_addr, uint64_t compare_add, uint64_t swap)
{
    struct ibv_send_wr *wr = add(qp, opcode);

    wr->wr.atomic = (__typeof__(wr->wr.atomic)){remote_addr, compare_add, swap, rkey};
}

static void wr_atomic_cmp_swp(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t remote_addr,
                              uint64_t compare, uint64_t swap)
{
    add_atomic(qp, IBV_WR_ATOMIC_CMP_AND_SWP, rkey, remote_addr, compare, swap);
}

static void wr_atomic_fetch_add(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t remote_addr,
                                uint64_t addend)
{
    add_atomic(qp, IBV_WR_ATOMIC_FETCH_AND_ADD, rkey, remote_addr, addend, 0);
}

static void wr_atomic_write(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t remote_addr,
                            const void *value)
{
    add_remote(qp, IBV_WR_ATOMIC_WRITE, rkey, remote_addr);
    wr_set_inline_data(qp, (void *)value, sizeof(uint64_t));
}

static void wr_bind_mw(struct ibv_qp_ex *qp, struct ibv_mw *window, uint32_t rkey,
                       const struct ibv_mw_bind_info *info)
{
    struct ibv_send_wr *wr = add(qp, IBV_WR_BIND_MW);

    wr->bind_mw = (__typeof__(wr->bind_mw)){window, rkey, *info};
}

static void wr_local_inv(struct ibv_qp_ex *qp, uint32_t rkey)
{
    add(qp, IBV_WR_LOCAL_INV)->invalidate_rkey = rkey;
}

static void wr_rdma_read(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t remote_addr)
{
    add_remote(qp, IBV_WR_RDMA_READ, rkey, remote_addr);
}

static void wr_rdma_write(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t remote_addr)
{
    add_remote(qp, IBV_WR_RDMA_WRITE, rkey, remote_addr);
}

static void wr_rdma_write_imm(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t remote_addr, __be32 imm)
{
    add_remote(qp, IBV_WR_RDMA_WRITE_WITH_IMM, rkey, remote_addr)->imm_data = imm;
}

static void wr_send(struct ibv_qp_ex *qp)
{
    add(qp, IBV_WR_SEND);
}

static void wr_send_imm(struct ibv_qp_ex *qp, __be32 imm)
{
    add(qp, IBV_WR_SEND_WITH_IMM)->imm_data = imm;
}

static void wr_send_inv(struct ibv_qp_ex *qp, uint32_t rkey)
{
    add(qp, IBV_WR_SEND_WITH_INV)->invalidate_rkey = rkey;
}

static void wr_start(struct ibv_qp_ex *qp)
{
    struct batch *batch = companion_of(qp);

    lock_take(&batch->lock);
    batch->count = 0;
    batch->error = 0;
}

static void wr_abort(struct ibv_qp_ex *qp)
{
    lock_give(&((struct batch *)companion_of(qp))->lock);
}

static int post_on_device(struct ibv_qp_ex *qp, struct batch *batch)
{
    uint64_t wr_id = qp->wr_id;
    unsigned flags = qp->wr_flags;

    batch->own.wr_start(qp);
    for (struct entry *entry = batch->entries; entry < batch->entries + batch->count; entry++) {
        struct ibv_send_wr copy = entry->wr;

        entry->struck = real.strikes_work ? strike_send(&qp->qp_base, notes_of(&qp->qp_base), &copy,
                                                        batch->own.wr_rdma_write)
                                          : NULL;
        batch_give(&batch->own, qp, &copy);
    }

    int error = batch->own.wr_complete(qp);

    for (size_t i = 0; error && i < batch->count; i++)
        struck_cancel(batch->entries[i].struck);
    qp->wr_id = wr_id;
    qp->wr_flags = flags;
    return error;
}

static int wr_complete(struct ibv_qp_ex *qp)
{
    ENTER(ibv_post_send);
    struct batch *batch = companion_of(qp);
    struct ibv_send_wr *list = NULL;

    for (size_t i = batch->count; i--;) {
        batch->entries[i].wr.next = list;
        list = &batch->entries[i].wr;
    }

    int error = batch->error;

    for (const struct ibv_send_wr *wr = list; wr && !error; wr = wr->next)
        error = send_error(&qp->qp_base, wr);
    if (!error)
        error = simulated ? datapath_post_batch(&qp->qp_base, list) : post_on_device(qp, batch);

    if (!batch->error)
        record_sends(&qp->qp_base, list, NULL, error);
    lock_give(&batch->lock);
    return error;
}

/* clang-format off */
#define OPERATIONS(X) \
    X(wr_atomic_cmp_swp) X(wr_atomic_fetch_add) X(wr_atomic_write) X(wr_bind_mw) X(wr_local_inv) \
    X(wr_rdma_read) X(wr_rdma_write) X(wr_rdma_write_imm) X(wr_send) X(wr_send_imm) X(wr_send_inv) \
    X(wr_set_ud_addr) X(wr_set_inline_data) X(wr_set_inline_data_list) X(wr_set_sge) \
    X(wr_set_sge_list) X(wr_start) X(wr_complete) X(wr_abort)
/* clang-format on */

void batch_attach(struct ibv_qp *qp, uint64_t operations)
{
    const uint64_t known = (IBV_QP_EX_WITH_TSO - 1) | IBV_QP_EX_WITH_ATOMIC_WRITE;
    struct ibv_qp_ex *extended = REAL(ibv_qp_to_qp_ex)(qp);

    if (!extended)
        return;
    if (operations & ~known || qp->qp_type > IBV_QPT_UD) {
        if (simulated)
            give_up("the simulator does not support ibv_wr_* operations 0x%lx",
                    operations & ~known);
        warn(
            "QP 0x%x uses ibv_wr_* calls that the preload does not know, so it neither records nor "
            "strikes that QP's sends",
            qp->qp_num);
        return;
    }
    ((struct batch *)must_have(companion_create(qp, sizeof(struct batch))))->own = *extended;

#define X(operation)         \
    if (extended->operation) \
        extended->operation = operation;
    OPERATIONS(X)
#undef X
}

void batch_free(void *companion)
{
    struct batch *batch = companion;

    if (!batch)
        return;
    for (size_t i = 0; i < batch->capacity; i++)
        free(batch->entries[i].storage);
    free(batch->entries);
    free(batch);
}
