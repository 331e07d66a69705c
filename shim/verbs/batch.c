/*
 * The ibv_wr_* calls; see ibv_wr_post(3). They build a list of ordinary WRs, which the backend
 * posts at ibv_wr_complete(). The builders return nothing, so an error is kept until then.
 */
#include <stdlib.h>
#include <string.h>

#include "shim/base/lock.h"
#include "shim/verbs/side_data.h"
#include "shim/verbs/wrappers.h"

enum {
    MIN_BATCH_CAPACITY = 8,
    MAX_WR_STORAGE = 1 << 20, /* SGEs or inline bytes; far more than a device takes */
};

/*
 * A WR, with the storage for its SGEs and inline data, which it keeps from one batch to the next.
 */
struct batch_entry {
    struct ibv_send_wr wr;
    void *storage;
    size_t storage_bytes;
};

/* A QP's side data. The lock is held from ibv_wr_start() until the batch completes or aborts. */
struct wr_batch {
    struct ibv_qp_ex provider; /* the provider's calls */
    bool lock;
    int error;
    struct batch_entry *entries, spare; /* the spare takes what comes after an error */
    size_t count, capacity;
};

static struct batch_entry *last_entry(struct wr_batch *batch)
{
    if (!batch->count && !batch->error)
        batch->error = EINVAL;
    return batch->error ? &batch->spare : &batch->entries[batch->count - 1];
}

static struct ibv_send_wr *add_wr(struct ibv_qp_ex *qp, enum ibv_wr_opcode opcode)
{
    struct wr_batch *batch = side_data_of(qp);

    if (batch->count == batch->capacity) {
        size_t capacity = MAX(MIN_BATCH_CAPACITY, 2 * batch->capacity);
        struct batch_entry *entries = reallocarray(batch->entries, capacity, sizeof(*entries));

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

    /* In this API only ibv_wr_set_inline_data() makes data inline, whatever the flags say. */
    *wr = (struct ibv_send_wr){
        .wr_id = qp->wr_id, .opcode = opcode, .send_flags = qp->wr_flags & ~IBV_SEND_INLINE};
    return wr;
}

static struct ibv_send_wr *add_remote(struct ibv_qp_ex *qp, enum ibv_wr_opcode opcode,
                                      uint32_t rkey, uint64_t remote_addr)
{
    struct ibv_send_wr *wr = add_wr(qp, opcode);

    wr->wr.rdma.remote_addr = remote_addr;
    wr->wr.rdma.rkey = rkey;
    return wr;
}

/* Gives the last WR room for `count` SGEs, with `extra` bytes behind them. NULL after an error. */
static struct ibv_send_wr *reserve_sges(struct ibv_qp_ex *qp, size_t count, size_t extra)
{
    struct wr_batch *batch = side_data_of(qp);
    struct batch_entry *entry = last_entry(batch);
    size_t bytes = count * sizeof(struct ibv_sge) + extra;

    if (count > MAX_WR_STORAGE || extra > MAX_WR_STORAGE)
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
    struct ibv_send_wr *wr = reserve_sges(qp, count, 0);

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

    struct ibv_send_wr *wr = reserve_sges(qp, 1, length);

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
    struct ibv_send_wr *wr = &last_entry(side_data_of(qp))->wr;

    wr->wr.ud.ah = ah;
    wr->wr.ud.remote_qpn = qpn;
    wr->wr.ud.remote_qkey = qkey;
}

static void add_atomic(struct ibv_qp_ex *qp, enum ibv_wr_opcode opcode, uint32_t rkey,
                       uint64_t remote_addr, uint64_t compare_add, uint64_t swap)
{
    struct ibv_send_wr *wr = add_wr(qp, opcode);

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

static void wr_bind_mw(struct ibv_qp_ex *qp, struct ibv_mw *mw, uint32_t rkey,
                       const struct ibv_mw_bind_info *info)
{
    struct ibv_send_wr *wr = add_wr(qp, IBV_WR_BIND_MW);

    wr->bind_mw = (__typeof__(wr->bind_mw)){mw, rkey, *info};
}

static void wr_local_inv(struct ibv_qp_ex *qp, uint32_t rkey)
{
    add_wr(qp, IBV_WR_LOCAL_INV)->invalidate_rkey = rkey;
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
    add_wr(qp, IBV_WR_SEND);
}

static void wr_send_imm(struct ibv_qp_ex *qp, __be32 imm)
{
    add_wr(qp, IBV_WR_SEND_WITH_IMM)->imm_data = imm;
}

static void wr_send_inv(struct ibv_qp_ex *qp, uint32_t rkey)
{
    add_wr(qp, IBV_WR_SEND_WITH_INV)->invalidate_rkey = rkey;
}

static void wr_start(struct ibv_qp_ex *qp)
{
    struct wr_batch *batch = side_data_of(qp);

    lock_acquire(&batch->lock);
    batch->count = 0;
    batch->error = 0;
}

static void wr_abort(struct ibv_qp_ex *qp)
{
    lock_release(&((struct wr_batch *)side_data_of(qp))->lock);
}

static int wr_complete(struct ibv_qp_ex *qp)
{
    ENTER(ibv_post_send);
    struct wr_batch *batch = side_data_of(qp);
    struct ibv_send_wr *list = NULL;

    for (size_t i = batch->count; i--;) {
        batch->entries[i].wr.next = list;
        list = &batch->entries[i].wr;
    }

    struct wr_serials serials = {0};
    int error = batch->error;

    for (const struct ibv_send_wr *wr = list; wr && !error; wr = wr->next)
        error = injected_send_error(&qp->qp_base, wr);
    if (!error)
        error = backend.post_batch(qp, &batch->provider, list, &serials);

    if (!batch->error)
        record_sends(&qp->qp_base, list, NULL, error, &serials);
    serials_free(&serials);
    lock_release(&batch->lock);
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
    /* Every operation below TSO, and one above it. */
    const uint64_t known = (IBV_QP_EX_WITH_TSO - 1) | IBV_QP_EX_WITH_ATOMIC_WRITE;
    struct ibv_qp_ex *extended = REAL(ibv_qp_to_qp_ex)(qp);

    if (!extended)
        return;
    if (operations & ~known || qp->qp_type > IBV_QPT_UD) {
        backend.unsupported_send_ops(qp, operations & ~known);
        return;
    }
    ((struct wr_batch *)check_alloc(side_data_create(qp, sizeof(struct wr_batch))))->provider =
        *extended;

#define X(operation)         \
    if (extended->operation) \
        extended->operation = operation;
    OPERATIONS(X)
#undef X
}

void batch_detach(const struct ibv_qp *destroyed)
{
    struct wr_batch *batch = side_data_take(destroyed);

    if (!batch)
        return;
    for (size_t i = 0; i < batch->capacity; i++)
        free(batch->entries[i].storage);
    free(batch->entries);
    free(batch);
}
