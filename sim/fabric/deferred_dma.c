/*
 * Deferred DMA: incoming RDMA WRITEs that jitter keeps from memory for a while, like posted writes
 * on PCIe.
 *
 * A write is placed front to back and after the earlier ones, unless its MR allows relaxed
 * ordering. Nothing else that the host's devices do overtakes it: no READ by a peer, no CQE, and no
 * other message from the network. So only a program that polls the memory itself can see the delay.
 */
#include "sim/fabric/transport.h"

/* A write of up to a cache line is placed whole. A longer one is split at the edge of a line. */
enum { CACHE_LINE_BYTES = 64 };

struct deferred_write {
    TAILQ_ENTRY(deferred_write) link;
    struct timer timer;
    struct mr_range range;
    size_t length;
    bool overtaken; /* that has been recorded */
    uint8_t bytes[];
};

static struct node *node_of(struct mr_range range)
{
    return range.mr->pd->nic->node;
}

static bool is_relaxed(struct mr_range range)
{
    return range.mr->access & IBV_ACCESS_RELAXED_ORDERING;
}

/* Writes to memory now, and records that this overtakes the deferred writes before `last`. */
static void write_now(struct mr_range range, const uint8_t *bytes, size_t length,
                      const struct deferred_write *last)
{
    struct node *node = node_of(range);

    for (struct deferred_write *deferred = TAILQ_FIRST(&node->deferred_writes); deferred != last;
         deferred = TAILQ_NEXT(deferred, link)) {
        const struct mr *mr = deferred->range.mr;

        if (!deferred->overtaken)
            nic_record(mr->pd->nic, EVENT(overtaken, NULL, .rkey = mr->rkey,
                                          .addr = mr->iova + deferred->range.offset,
                                          .length = deferred->length));
        deferred->overtaken = true;
    }
    node->fabric->hooks->write(range.mr->memory, range.offset, bytes, length);
}

static void complete_write(struct timer *timer)
{
    struct deferred_write *deferred = CONTAINER_OF(timer, struct deferred_write, timer);
    struct node *node = node_of(deferred->range);

    timer_cancel(node->fabric->timeline, timer);
    write_now(deferred->range, deferred->bytes, deferred->length, deferred);
    TAILQ_REMOVE(&node->deferred_writes, deferred, link);
    free(deferred);
}

void deferred_dma_flush(struct node *node)
{
    TAILQ_FOREACH_SAFE (deferred, &node->deferred_writes, link)
        complete_write(&deferred->timer);
}

void deferred_dma_flush_mr(const struct mr *mr)
{
    struct node *node = mr->pd->nic->node;
    const struct deferred_write *deferred = TAILQ_FIRST(&node->deferred_writes);

    while (deferred && deferred->range.mr != mr)
        deferred = TAILQ_NEXT(deferred, link);
    if (deferred)
        deferred_dma_flush(node);
}

void node_flush_deferred(struct node *node)
{
    deferred_dma_flush(node);
    if (node->deferred_recv_qp)
        qp_flush_deferred_cqes(node->deferred_recv_qp, true);
}

/* A write may overtake the deferred ones if all are relaxed and it overlaps none. */
static bool may_overtake(struct mr_range range, size_t length)
{
    const struct deferred_write *deferred;
    uint64_t start = range.mr->iova + range.offset;

    TAILQ_FOREACH (deferred, &node_of(range)->deferred_writes, link) {
        uint64_t other = deferred->range.mr->iova + deferred->range.offset;

        if (!is_relaxed(deferred->range) ||
            (start < other + deferred->length && other < start + length))
            return false;
    }
    return is_relaxed(range);
}

static void defer_write(struct mr_range range, const uint8_t *bytes, size_t length,
                        uint64_t delay_ns)
{
    struct timeline *timeline = node_of(range)->fabric->timeline;
    struct deferred_write *deferred = xzalloc(sizeof(*deferred) + length);

    *deferred =
        (struct deferred_write){.timer.fire = complete_write, .range = range, .length = length};
    memcpy(deferred->bytes, bytes, length);
    TAILQ_INSERT_TAIL(&node_of(range)->deferred_writes, deferred, link);
    timer_arm(timeline, &deferred->timer, timeline->now_ns + delay_ns);
}

void deferred_dma_write(struct qp *qp, struct mr_range range, const uint8_t *bytes, size_t length)
{
    uint64_t start = range.mr->iova + range.offset, delay_ns = 0;
    size_t half = MAX((start + length / 2) / CACHE_LINE_BYTES, start / CACHE_LINE_BYTES + 1) *
                      CACHE_LINE_BYTES -
                  start;
    struct mr_range rest = {range.mr, range.offset + half};

    if (node_of(range)->deferred_recv_qp || !may_overtake(range, length))
        node_flush_deferred(node_of(range));
    /* Words, lines and longer writes are separate variants, so a flag can overtake its data. */
    if (is_relaxed(range) || length > CACHE_LINE_BYTES)
        delay_ns = jitter_ns(qp, JITTER_PLACE, ++qp->placements,
                             (length > sizeof(uint64_t)) + (length > CACHE_LINE_BYTES));
    assert(length <= CACHE_LINE_BYTES || half < length);
    if (!delay_ns) {
        write_now(range, bytes, length, NULL);
    } else if (length <= CACHE_LINE_BYTES) {
        defer_write(range, bytes, length, delay_ns);
    } else if (is_relaxed(range)) { /* the end arrives before the start */
        defer_write(range, bytes, half, delay_ns);
        write_now(rest, bytes + half, length - half, NULL);
    } else {
        write_now(range, bytes, half, NULL);
        defer_write(rest, bytes + half, length - half, delay_ns);
    }
}
