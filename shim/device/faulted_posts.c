/* Injecting faults into a WR when it is posted. */
#include <assert.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "shim/abi/queues.h"
#include "shim/device/wr_faults.h"

#undef ibv_reg_mr

/*
 * A substitute wr_id is this plus an index. It looks like no address, count or mask of a program's.
 */
#define SUBSTITUTE_ID_TAG (UINT64_C(0xd1a5f417) << 32)
#define BAD_LKEY 0x7ffffe01U /* an index far beyond those that devices hand out */

enum { MIN_TABLE_SIZE = 64 };

/* The process's faulted WRs that have not completed, by the index in their substitute wr_id. */
static struct {
    pthread_mutex_t mutex;
    struct faulted_wr **wrs;
    uint32_t size;
    uint32_t first_free; /* none before it is */
} table = {PTHREAD_MUTEX_INITIALIZER};

/* Returns the substitute wr_id. */
static uint64_t add_to_table(struct faulted_wr *faulted)
{
    pthread_mutex_lock(&table.mutex);
    while (table.first_free < table.size && table.wrs[table.first_free])
        table.first_free++;
    if (table.first_free == table.size) {
        table.wrs = check_alloc(reallocarray(
            table.wrs, table.size = 2 * table.size + MIN_TABLE_SIZE, sizeof(struct faulted_wr *)));
        memset(table.wrs + table.first_free, 0,
               (table.size - table.first_free) * sizeof(struct faulted_wr *));
    }
    table.wrs[table.first_free] = faulted;

    uint64_t id = faulted->substitute_id = SUBSTITUTE_ID_TAG | table.first_free;

    pthread_mutex_unlock(&table.mutex);
    return id;
}

struct faulted_wr *faulted_wr_take(uint64_t wr_id)
{
    uint32_t index = (uint32_t)wr_id;
    struct faulted_wr *faulted = NULL;

    if (wr_id - index != SUBSTITUTE_ID_TAG)
        return NULL;
    pthread_mutex_lock(&table.mutex);
    if (index < table.size && (faulted = table.wrs[index])) {
        table.wrs[index] = NULL;
        table.first_free = MIN(table.first_free, index);
    }
    pthread_mutex_unlock(&table.mutex);
    return faulted;
}

static void drop_scratch(struct faulted_wr *faulted)
{
    void *bytes = faulted->scratch ? faulted->scratch->addr : NULL;

    if (faulted->scratch)
        REAL(ibv_dereg_mr)(faulted->scratch);
    faulted->scratch = NULL;
    free(bytes);
}

void faulted_wr_free(struct faulted_wr *faulted)
{
    /* The count starts anew at a RESET, and after a wait that timed out. */
    if (faulted->failing_on && faulted->failing_on->failing[faulted->is_receive] > 0)
        qp_count(&faulted->failing_on->failing[faulted->is_receive], -1);
    drop_scratch(faulted);
    free(faulted);
}

void faulted_wr_cancel(struct faulted_wr *faulted)
{
    if (faulted)
        faulted_wr_free(faulted_wr_take(faulted->substitute_id));
}

/* The scratch MRs would keep the PD busy. The records stay, for completions still in a CQ. */
void faulted_wrs_drop_scratch(const void *queue)
{
    pthread_mutex_lock(&table.mutex);
    for (uint32_t i = 0; i < table.size; i++)
        if (table.wrs[i] && table.wrs[i]->queue == queue)
            drop_scratch(table.wrs[i]);
    pthread_mutex_unlock(&table.mutex);
}

/* A record for the WR if any rule matches it, or NULL. */
static struct faulted_wr *match_rules(const void *queue, struct match_context context,
                                      uint64_t wr_id, uint64_t serial, const struct ibv_sge *sges,
                                      int count)
{
    struct wr_faults faults;

    context.size = sge_list_length(sges, count);
    if (count < 0 || !host_match_wr(context, &faults))
        return NULL;

    struct faulted_wr *faulted =
        check_alloc(calloc(1, sizeof(*faulted) + (size_t)count * sizeof(*sges)));

    *faulted = (struct faulted_wr){.wr_id = wr_id,
                                   .serial = serial,
                                   .queue = queue,
                                   .faults = faults,
                                   .length = context.size,
                                   .sge_count = count};
    if (count)
        memcpy(faulted->sges, sges, (size_t)count * sizeof(*sges));
    return faulted;
}

static uint8_t *use_scratch(struct faulted_wr *faulted, struct ibv_pd *pd)
{
    uint8_t *bytes = check_alloc(calloc(1, faulted->length));
    uint32_t call = current.call;

    current.call = EVENT_ibv_reg_mr; /* so that the wrappers let libibverbs' inner call pass */
    faulted->scratch = REAL(ibv_reg_mr)(pd, bytes, faulted->length, IBV_ACCESS_LOCAL_WRITE);
    current.call = call;
    if (!faulted->scratch)
        give_up("cannot register %lu bytes for a buffer fault: %s", faulted->length,
                strerror(errno));
    faulted->substitute =
        (struct ibv_sge){(uintptr_t)bytes, (uint32_t)faulted->length, faulted->scratch->lkey};
    return bytes;
}

/*
 * With a bad lkey the device itself fails the WR when it gets there, fails the QP and flushes the
 * rest.
 */
static void use_bad_lkey(struct faulted_wr *faulted, const struct ibv_qp *qp)
{
    faulted->substitute =
        (struct ibv_sge){(uintptr_t)faulted->cqe_data, (uint32_t)MAX(faulted->length, 1), BAD_LKEY};
    /* A UD or UC QP may flush its sends and go on receiving. An SRQ is never flushed. */
    if (qp && (!faulted->is_receive || qp->qp_type == IBV_QPT_RC)) {
        faulted->failing_on = qp_info_of(qp);
        qp_count(&faulted->failing_on->failing[faulted->is_receive], 1);
    }
}

/* The WR's data fault, if it has one that can be injected. Inline data needs no MR. */
static const struct rule *data_fault_of(struct faulted_wr *faulted,
                                        const struct ibv_context *context, uint32_t qpn,
                                        bool is_inline)
{
    const struct rule *rule = faulted->length ? wr_data_fault(&faulted->faults) : NULL;

    if (!rule || is_inline || host_locate(context, faulted->sges, faulted->sge_count))
        return rule;
    report_unseen(qpn, "the data of a WR that a buffer fault matched: the CPU cannot reach it "
                       "through a known MR, so the WR is left as it is");
    return NULL;
}

static void spoil_outgoing(struct faulted_wr *faulted, struct ibv_pd *pd,
                           const struct rule *data_fault)
{
    uint8_t *bytes = use_scratch(faulted, pd), *end = bytes;

    for (int i = 0; i < faulted->sge_count; end += faulted->sges[i++].length)
        host_copy(end, (const void *)faulted->sges[i].addr, faulted->sges[i].length);
    if (data_fault->fault == FAULT_CORRUPT_BUFFER)
        bytes[0] = (uint8_t)~bytes[0];
    faulted->substitute.length = (uint32_t)bytes_in_time(data_fault, faulted->length);
}

struct faulted_wr *inject_into_send(struct ibv_qp *qp, struct ibv_send_wr *wr, uint64_t serial,
                                    bool may_write)
{
    struct qp_info *info = qp_info_of(qp);
    bool rd_atomic = opcode_has(wr->opcode, OPCODE_RD_ATOMIC);
    struct match_context context = {.qp = info->ordinal,
                                    .call = EVENT_ibv_post_send,
                                    .reliable = qp->qp_type == IBV_QPT_RC,
                                    .op = opcode_op(wr->opcode)};
    struct faulted_wr *faulted =
        match_rules(qp, context, wr->wr_id, serial, wr->sg_list, wr->num_sge);
    enum ibv_wc_status status;

    if (!faulted)
        return NULL;

    bool fails = wr_failure_fault(&faulted->faults, &status);
    bool is_inline = wr->send_flags & IBV_SEND_INLINE && !rd_atomic;
    const struct rule *data_fault =
        fails ? NULL : data_fault_of(faulted, qp->context, qp->qp_num, is_inline);

    if (fails) {
        qp_await_earlier_sends(info);
        use_bad_lkey(faulted, qp);
        /* The peer would carry out a READ or atomic before the device noticed the bad lkey. */
        if (may_write && rd_atomic)
            wr->opcode = IBV_WR_RDMA_WRITE;
    } else if (data_fault && rd_atomic) {
        faulted->incoming = true;
        use_scratch(faulted, qp->pd);
    } else if (data_fault) {
        spoil_outgoing(faulted, qp->pd, data_fault);
        host_rule_fired(data_fault, qp->qp_num, wr->wr_id, serial);
    }
    if (faulted->substitute.addr) {
        wr->sg_list = &faulted->substitute;
        wr->num_sge = faulted->substitute.length != 0;
        wr->send_flags &= ~IBV_SEND_INLINE;
    }
    faulted->unsignaled = !info->signal_all && !(wr->send_flags & IBV_SEND_SIGNALED);
    if (faulted->unsignaled && !faulted->substitute.addr) {
        faulted_wr_free(faulted);
        return NULL;
    }
    wr->send_flags |= IBV_SEND_SIGNALED; /* or the record would never be freed */
    wr->wr_id = add_to_table(faulted);
    return faulted;
}

static struct faulted_wr *inject_into_recv(struct recv_target target, struct ibv_recv_wr *wr,
                                           uint64_t serial)
{
    const struct ibv_qp *qp = target.qp;
    const void *queue = qp ? (const void *)qp : target.srq;
    struct match_context context = {
        .qp = qp ? qp_info_of(qp)->ordinal : 0, .call = current.call, .op = OP_RECV};
    struct faulted_wr *faulted =
        match_rules(queue, context, wr->wr_id, serial, wr->sg_list, wr->num_sge);
    enum ibv_wc_status status;

    if (!faulted)
        return NULL;
    faulted->is_receive = true;
    faulted->has_grh = qp && qp->qp_type == IBV_QPT_UD;
    if (wr_failure_fault(&faulted->faults, &status))
        use_bad_lkey(faulted, qp);
    else if ((faulted->incoming = data_fault_of(faulted, qp ? qp->context : target.srq->context,
                                                qp ? qp->qp_num : 0, false)))
        use_scratch(faulted, qp ? qp->pd : target.srq->pd);
    if (faulted->substitute.addr) {
        wr->sg_list = &faulted->substitute;
        wr->num_sge = 1;
    }
    wr->wr_id = add_to_table(faulted);
    return faulted;
}

int post_send_with_faults(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad,
                          struct wr_serials *serials)
{
    bool is_copy = wr && bad;

    assert(!is_copy || !wr->next);

    struct faulted_wr *faulted =
        is_copy ? inject_into_send(qp, wr, serial_assign(serials), true) : NULL;
    int error = provider_of(qp->context)->ops.post_send(qp, wr, bad);
    struct qp_info *info = qp_info_of(qp);

    if (error)
        faulted_wr_cancel(faulted);
    else if (is_copy && (info->signal_all || wr->send_flags & IBV_SEND_SIGNALED))
        qp_count(&info->signaled, 1);
    return error;
}

int post_recv_with_faults(struct recv_target target, struct ibv_recv_wr *wr,
                          struct ibv_recv_wr **bad, struct wr_serials *serials)
{
    bool is_copy = wr && bad;

    assert(!is_copy || !wr->next);

    struct faulted_wr *faulted =
        is_copy ? inject_into_recv(target, wr, serial_assign(serials)) : NULL;
    int error = provider_post_recv(target, wr, bad);

    if (error)
        faulted_wr_cancel(faulted);
    return error;
}
