/* What becomes of a struck request when it is posted. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "shim/device/work.h"
#include "shim/verbs/verbs.h"

/* No program's ids look like this: it is no address, no count and no mask. */
#define MARK (UINT64_C(0xd1a5f417) << 32)
#define BAD_LKEY 0x7ffffe01U

/* Some devices fail the QP at once, so the work before a doomed request gets this long to finish.
 */
enum { SETTLE_US = 20000 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct struck **table;
static uint32_t table_size, first_free;

static uint64_t enter(struct struck *struck)
{
    pthread_mutex_lock(&mutex);
    while (first_free < table_size && table[first_free])
        first_free++;
    if (first_free == table_size) {
        table = must_have(
            reallocarray(table, table_size = 2 * table_size + 64, sizeof(struct struck *)));
        memset(table + first_free, 0, (table_size - first_free) * sizeof(struct struck *));
    }
    table[first_free] = struck;

    uint64_t id = struck->substitute_id = MARK | first_free;

    pthread_mutex_unlock(&mutex);
    return id;
}

struct struck *struck_take(uint64_t wr_id)
{
    uint32_t index = (uint32_t)wr_id;
    struct struck *struck = NULL;

    if (wr_id - index != MARK)
        return NULL;
    pthread_mutex_lock(&mutex);
    if (index < table_size && (struck = table[index])) {
        table[index] = NULL;
        first_free = MIN(first_free, index);
    }
    pthread_mutex_unlock(&mutex);
    return struck;
}

static void drop_scratch(struct struck *struck)
{
    void *bytes = struck->scratch ? struck->scratch->addr : NULL;

    if (struck->scratch)
        REAL(ibv_dereg_mr)(struck->scratch);
    struck->scratch = NULL;
    free(bytes);
}

void struck_free(struct struck *struck)
{
    drop_scratch(struck);
    free(struck);
}

void struck_cancel(struct struck *struck)
{
    if (struck)
        struck_free(struck_take(struck->substitute_id));
}

/* The records stay, for completions that are still in a CQ. The regions would keep the PD busy. */
void struck_forget_queue(const void *queue)
{
    pthread_mutex_lock(&mutex);
    for (uint32_t i = 0; i < table_size; i++)
        if (table[i] && table[i]->queue == queue)
            drop_scratch(table[i]);
    pthread_mutex_unlock(&mutex);
}

static struct struck *judge(const void *queue, struct match_context subject, uint64_t wr_id,
                            const struct ibv_sge *sges, int count)
{
    struct wr_faults effects;

    subject.size = sge_list_length(sges, count);
    if (count < 0 || !real_rules_on_work(subject, &effects))
        return NULL;

    struct struck *struck = must_have(calloc(1, sizeof(*struck) + (size_t)count * sizeof(*sges)));

    *struck = (struct struck){.wr_id = wr_id,
                              .queue = queue,
                              .effects = effects,
                              .length = subject.size,
                              .sge_count = count};
    if (count)
        memcpy(struck->sges, sges, (size_t)count * sizeof(*sges));
    return struck;
}

static uint8_t *give_scratch(struct struck *struck, struct ibv_pd *pd)
{
    uint8_t *bytes = must_have(calloc(1, struck->length));

    struck->scratch =
        REAL(ibv_reg_mr_iova2)(pd, bytes, struck->length, (uintptr_t)bytes, IBV_ACCESS_LOCAL_WRITE);
    if (!struck->scratch)
        give_up("cannot register %lu bytes for a buffer fault: %s", struck->length,
                strerror(errno));
    struck->substitute =
        (struct ibv_sge){(uintptr_t)bytes, (uint32_t)struck->length, struck->scratch->lkey};
    return bytes;
}

/* The device itself then fails the request in its turn, fails the QP and flushes the rest. */
static void doom(struct struck *struck)
{
    struck->substitute =
        (struct ibv_sge){(uintptr_t)struck, (uint32_t)MAX(struck->length, 1), BAD_LKEY};
}

static void spoil_outgoing(struct struck *struck, struct ibv_pd *pd, const struct rule *data_fault)
{
    uint8_t *bytes = give_scratch(struck, pd), *end = bytes;

    for (int i = 0; i < struck->sge_count; end += struck->sges[i++].length)
        if (struck->sges[i].addr)
            memcpy(end, (const void *)struck->sges[i].addr, struck->sges[i].length);
    if (data_fault->fault == FAULT_CORRUPT_BUFFER)
        bytes[0] = (uint8_t)~bytes[0];
    struck->substitute.length = (uint32_t)bytes_in_time(data_fault, struck->length);
}

struct struck *strike_send(struct ibv_qp *qp, const struct qp_notes *notes, struct ibv_send_wr *wr,
                           bool may_write)
{
    enum op op = opcode_op(wr->opcode);
    struct match_context subject = {.qp = notes->ordinal,
                                    .call = EVENT_ibv_post_send,
                                    .reliable = qp->qp_type == IBV_QPT_RC,
                                    .op = op};
    struct struck *struck = judge(qp, subject, wr->wr_id, wr->sg_list, wr->num_sge);
    enum ibv_wc_status status;

    if (!struck)
        return NULL;

    const struct rule *data_fault = struck->length ? wr_data_fault(&struck->effects) : NULL;

    if (wr_failure_fault(&struck->effects, &status)) {
        usleep(SETTLE_US);
        doom(struck);
        /* The peer would carry a fetch out before its buffer was found wanting. */
        if (may_write && (op == OP_READ || op == OP_ATOMIC))
            wr->opcode = IBV_WR_RDMA_WRITE;
    } else if (data_fault && (struck->incoming = op == OP_READ || op == OP_ATOMIC)) {
        give_scratch(struck, qp->pd);
    } else if (data_fault) {
        spoil_outgoing(struck, qp->pd, data_fault);
        real_fired(data_fault, qp->qp_num, wr->wr_id);
    }
    if (struck->substitute.addr) {
        wr->sg_list = &struck->substitute;
        wr->num_sge = struck->substitute.length != 0;
        wr->send_flags &= ~IBV_SEND_INLINE;
    }
    struck->unwanted = !notes->signal_all && !(wr->send_flags & IBV_SEND_SIGNALED);
    if (struck->unwanted && !struck->substitute.addr) {
        struck_free(struck);
        return NULL;
    }
    wr->send_flags |= IBV_SEND_SIGNALED;
    wr->wr_id = enter(struck);
    return struck;
}

struct struck *strike_receive(const void *queue, struct ibv_pd *pd, struct match_context subject,
                              bool has_grh, struct ibv_recv_wr *wr)
{
    struct struck *struck = judge(queue, subject, wr->wr_id, wr->sg_list, wr->num_sge);
    enum ibv_wc_status status;

    if (!struck)
        return NULL;
    struck->is_receive = true;
    struck->has_grh = has_grh;
    if (wr_failure_fault(&struck->effects, &status))
        doom(struck);
    else if ((struck->incoming = struck->length && wr_data_fault(&struck->effects)))
        give_scratch(struck, pd);
    if (struck->substitute.addr) {
        wr->sg_list = &struck->substitute;
        wr->num_sge = 1;
    }
    wr->wr_id = enter(struck);
    return struck;
}
