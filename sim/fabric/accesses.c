#include "sim/fabric/accesses.h"

#include "sim/fabric/transport.h"
#include "traces/memory_uses.h"

/* A request may meet several delays, here and on the wire, and their sum must cause no retry. */
enum { TIMEOUT_SHARE = 8 };

uint64_t choose_freedom(const struct qp *qp, enum freedom what, uint64_t index,
                        const struct packet *request, uint64_t max)
{
    const struct fabric *fabric = fabric_of(qp->nic);

    if (!fabric->dma_hooks)
        return 0;
    if (what != FREEDOM_LINES)
        max = MIN(max, fabric->shortest_timeout_ns / TIMEOUT_SHARE);
    return fabric->dma_hooks->choose(qp, what, index, origin_of(request), max);
}

static bool is_reported(const struct qp *qp)
{
    const struct dma_hooks *hooks = fabric_of(qp->nic)->dma_hooks;

    return hooks && hooks->access;
}

void report_access(const struct dma_access *access)
{
    if (is_reported(access->qp))
        fabric_of(access->qp->nic)->dma_hooks->access(access);
}

/* One report for each SGE that `whole` reaches, or one with no memory if it reaches none. */
static void report_sges(struct dma_access whole, const struct wr_desc *wr)
{
    uint64_t start = 0, end = whole.offset + whole.length;
    bool reported = false;

    for (const struct ibv_sge *sge = wr->sges; sge < wr->sges + wr->sge_count;
         start += sge++->length) {
        uint64_t from = MAX(start, whole.offset), to = MIN(start + sge->length, end);
        struct mr *mr = from < to ? mr_with_lkey(whole.qp->nic, sge->lkey) : NULL;
        struct dma_access part = whole;

        if (!mr || sge->length > mr->length || sge->addr - mr->iova > mr->length - sge->length)
            continue;
        part.range = (struct mr_range){mr, sge->addr - mr->iova + from - start};
        part.offset = from;
        part.length = to - from;
        part.bytes = whole.bytes ? whole.bytes + (from - whole.offset) : NULL;
        report_access(&part);
        reported = true;
    }
    if (!reported)
        report_access(&whole);
}

static struct wr_origin origin_of_wqe(const struct qp *qp, const struct wqe *wqe)
{
    return (struct wr_origin){qp->nic,    qp->qpn,        wqe->wr.opcode,
                              wqe->index, wqe->wr.serial, wqe->wr.length};
}

void report_gather(const struct qp *qp, const struct wqe *wqe, uint64_t offset, uint64_t length)
{
    if (is_reported(qp))
        report_sges((struct dma_access){DMA_GATHER, qp, origin_of_wqe(qp, wqe), .offset = offset,
                                        .length = length},
                    &wqe->wr);
}

void report_request(const struct qp *qp, const struct packet *request, struct mr_range range,
                    const struct wqe *receive, uint64_t offset)
{
    if (fabric_of(qp->nic)->records_steps && request->last)
        nic_record(qp->nic, EVENT(device_step, STEP_CARRIES_OUT,
                                  .posted_on = request->path.from->nic->node->number,
                                  .qpn = request->source_qpn, .index = request->wr_index));
    if (!is_reported(qp))
        return;

    enum op op = opcode_op(request->opcode);
    struct dma_access access = {DMA_EXECUTE, qp, origin_of(request), .offset = offset};

    if (opcode_has(request->opcode, OPCODE_CONSUMES_RECV))
        access.receive = receive;
    if (op == OP_SEND || op == OP_WRITE) {
        access.length = request->length;
        access.bytes = request->data;
    } else if (op == OP_ATOMIC) {
        access.length = ATOMIC_BYTES;
    }
    if (op == OP_SEND) {
        report_sges(access, &receive->wr);
        return;
    }
    if (access.length)
        access.range = (struct mr_range){range.mr, range.offset + offset};
    report_access(&access);
}

void report_response(const struct qp *qp, const struct wqe *wqe, const struct packet *response,
                     uint64_t offset)
{
    if (is_reported(qp))
        report_sges((struct dma_access){DMA_SCATTER, qp, origin_of_wqe(qp, wqe), .offset = offset,
                                        .length = response->length, .bytes = response->data},
                    &wqe->wr);
}
