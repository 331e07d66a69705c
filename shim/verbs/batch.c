/*
 * The ibv_wr_* calls; see ibv_wr_post(3). They build a list of ordinary WRs, which the backend
 * posts at ibv_wr_complete(). The builders return nothing, so an error is kept until then.
 *
 * If the backend does not take lists, or the QP has calls that a list cannot hold, each call is
 * forwarded to the provider at once. The list is then only for the events.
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
    bool lock, forwards;
    const void *holder; /* names the thread that has the lock */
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

    /* A provider has copied the data by now, or has refused it unread. */
    bool forwards = ((const struct wr_batch *)side_data_of(qp))->forwards;
    struct ibv_send_wr *wr = reserve_sges(qp, 1, forwards ? 0 : length);

    if (!wr)
        return;

    char *data = forwards && count ? buffers->addr : (char *)(wr->sg_list + 1);

    wr->send_flags |= IBV_SEND_INLINE;
    wr->sg_list[0] = (struct ibv_sge){(uintptr_t)data, (uint32_t)length, 0};
    for (size_t i = 0; !forwards && i < count; i++)
        data = mempcpy(data, buffers[i].addr, buffers[i].length);
}

static void wr_set_inline_data(struct ibv_qp_ex *qp, void *addr, size_t length)
{
    wr_set_inline_data_list(qp, 1, &(struct ibv_data_buf){addr, length});
}

static void wr_set_ud_addr(struct ibv_qp_ex *qp, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey)
{
    struct ibv_send_wr *wr = &last_entry(side_data_of(qp))->wr;

    if (qp->qp_base.qp_type != IBV_QPT_UD) /* an SRD WR may have a remote address in this union */
        return;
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

static void wr_send_tso(struct ibv_qp_ex *qp, void *header, uint16_t header_bytes, uint16_t mss)
{
    add_wr(qp, IBV_WR_TSO);
}

static int wr_complete(struct ibv_qp_ex *qp);

/* mlx5 stores a new wr_complete when its QP reaches RTS or RESET. */
static void keep_wrapped(struct ibv_qp_ex *qp, struct wr_batch *batch)
{
    if (qp->wr_complete != wr_complete) {
        batch->provider.wr_complete = qp->wr_complete;
        qp->wr_complete = wr_complete;
    }
}

static void unlock(struct wr_batch *batch)
{
    batch->holder = NULL;
    lock_release(&batch->lock);
}

static void wr_start(struct ibv_qp_ex *qp)
{
    struct wr_batch *batch = side_data_of(qp);

    lock_acquire(&batch->lock);
    batch->holder = &current;
    batch->count = 0;
    batch->error = 0;
    keep_wrapped(qp, batch);
    if (batch->forwards)
        batch->provider.wr_start(qp);
}

static void wr_abort(struct ibv_qp_ex *qp)
{
    struct wr_batch *batch = side_data_of(qp);

    if (batch->forwards)
        batch->provider.wr_abort(qp);
    unlock(batch);
}

/* The lock keeps another thread's batch from ending in the provider's new call, past the wrapper.
 */
int batch_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
    struct wr_batch *batch = backend.real_device ? side_data_of(qp) : NULL;
    struct ibv_qp_ex *extended = batch ? REAL(ibv_qp_to_qp_ex)(qp) : NULL;

    if (!extended || extended->wr_start != wr_start || !(mask & IBV_QP_STATE) ||
        (attr->qp_state != IBV_QPS_RTS && attr->qp_state != IBV_QPS_RESET))
        return REAL(ibv_modify_qp)(qp, attr, mask);

    bool in_own_batch = __atomic_load_n(&batch->holder, __ATOMIC_RELAXED) == &current;

    if (!in_own_batch)
        lock_acquire(&batch->lock);

    int result = REAL(ibv_modify_qp)(qp, attr, mask);

    keep_wrapped(extended, batch);
    if (!in_own_batch)
        lock_release(&batch->lock);
    return result;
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
    int error = batch->forwards ? 0 : batch->error;

    for (const struct ibv_send_wr *wr = list; wr && !error; wr = wr->next)
        error = injected_send_error(&qp->qp_base, wr);
    if (batch->forwards && error)
        batch->provider.wr_abort(qp);
    else if (batch->forwards)
        error = batch->provider.wr_complete(qp);
    else if (!error)
        error = backend.post_batch(qp, &batch->provider, list, &serials);

    if (!batch->error)
        record_sends(&qp->qp_base, list, NULL, error, &serials);
    else if (!error)
        report_unseen(qp->qp_base.qp_num, "a batch of ibv_wr_* calls that made no list of WRs");
    serials_free(&serials);
    unlock(batch);
    return error;
}

/* clang-format off */
/* The builders and setters, each with its parameters after the QP, and their names. */
#define BUILDERS(X) \
    X(wr_atomic_cmp_swp, (, uint32_t rkey, uint64_t addr, uint64_t compare, uint64_t swap), \
      (, rkey, addr, compare, swap)) \
    X(wr_atomic_fetch_add, (, uint32_t rkey, uint64_t addr, uint64_t add), (, rkey, addr, add)) \
    X(wr_atomic_write, (, uint32_t rkey, uint64_t addr, const void *value), (, rkey, addr, value)) \
    X(wr_bind_mw, (, struct ibv_mw *mw, uint32_t rkey, const struct ibv_mw_bind_info *info), \
      (, mw, rkey, info)) \
    X(wr_local_inv, (, uint32_t rkey), (, rkey)) \
    X(wr_rdma_read, (, uint32_t rkey, uint64_t addr), (, rkey, addr)) \
    X(wr_rdma_write, (, uint32_t rkey, uint64_t addr), (, rkey, addr)) \
    X(wr_rdma_write_imm, (, uint32_t rkey, uint64_t addr, __be32 imm), (, rkey, addr, imm)) \
    X(wr_send, (), ()) \
    X(wr_send_imm, (, __be32 imm), (, imm)) \
    X(wr_send_inv, (, uint32_t rkey), (, rkey)) \
    X(wr_send_tso, (, void *header, uint16_t bytes, uint16_t mss), (, header, bytes, mss)) \
    X(wr_set_ud_addr, (, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey), (, ah, qpn, qkey)) \
    X(wr_set_inline_data, (, void *addr, size_t length), (, addr, length)) \
    X(wr_set_inline_data_list, (, size_t count, const struct ibv_data_buf *list), (, count, list)) \
    X(wr_set_sge, (, uint32_t lkey, uint64_t addr, uint32_t length), (, lkey, addr, length)) \
    X(wr_set_sge_list, (, size_t count, const struct ibv_sge *list), (, count, list))
/* clang-format on */

#define X(name, parameters, arguments)                                                   \
    static void forward_##name(struct ibv_qp_ex *qp SPREAD parameters)                   \
    {                                                                                    \
        ((const struct wr_batch *)side_data_of(qp))->provider.name(qp SPREAD arguments); \
        name(qp SPREAD arguments);                                                       \
    }
BUILDERS(X)
#undef X

void batch_attach(struct ibv_qp *qp, uint64_t operations, bool has_vendor_calls)
{
    /* Every operation below TSO, and one above it. */
    const uint64_t listed = (IBV_QP_EX_WITH_TSO - 1) | IBV_QP_EX_WITH_ATOMIC_WRITE;
    struct ibv_qp_ex *extended = REAL(ibv_qp_to_qp_ex)(qp);
    bool fits_list = !(operations & ~listed) && qp->qp_type <= IBV_QPT_UD && !has_vendor_calls;

    if (!extended)
        return;
    if (backend.post_batch && !fits_list)
        backend.unsupported_send_ops(qp, operations & ~listed);
    if (operations & ~(listed | IBV_QP_EX_WITH_TSO))
        report_unseen(qp->qp_num, "WRs of ibv_wr_flush, and of newer ibv_wr_* calls");

    struct wr_batch *batch = check_alloc(side_data_create(qp, sizeof(*batch)));

    batch->provider = *extended;
    batch->forwards = !backend.post_batch || !fits_list;
    extended->wr_start = wr_start;
    extended->wr_complete = wr_complete;
    extended->wr_abort = wr_abort;
#define X(name, parameters, arguments) \
    if (extended->name)                \
        extended->name = batch->forwards ? forward_##name : (name);
    BUILDERS(X)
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
