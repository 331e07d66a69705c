/*
 * Incoming writes that reach memory late. A write lands front to back and after those before it,
 * unless its region allows relaxed ordering. As on PCIe, nothing else that the host's devices do
 * passes it: no peer's read, no completion, and no other news from the network.
 */
#include "sim/fabric/transport.h"

enum { LINE_BYTES = 64 };

struct late_bytes {
    TAILQ_ENTRY(late_bytes) link;
    struct timer timer;
    struct span span;
    size_t length;
    bool overtaken;
    uint8_t bytes[];
};

static struct node *node_of(struct span span)
{
    return span.region->pd->nic->node;
}

static bool is_relaxed(struct span span)
{
    return span.region->access & IBV_ACCESS_RELAXED_ORDERING;
}

/* Passes all that is still late, up to `last`. */
static void put(struct span span, const uint8_t *bytes, size_t length,
                const struct late_bytes *last)
{
    struct node *node = node_of(span);

    for (struct late_bytes *late = TAILQ_FIRST(&node->late_bytes); late != last;
         late = TAILQ_NEXT(late, link)) {
        const struct region *region = late->span.region;

        if (!late->overtaken)
            nic_record(region->pd->nic,
                       EVENT(overtaken, NULL, .rkey = region->rkey,
                             .addr = region->iova + late->span.offset, .length = late->length));
        late->overtaken = true;
    }
    node->fabric->hooks->write(span.region->memory, span.offset, bytes, length);
}

static void land(struct timer *timer)
{
    struct late_bytes *late = CONTAINER_OF(timer, struct late_bytes, timer);
    struct node *node = node_of(late->span);

    timer_cancel(node->fabric->timeline, timer);
    put(late->span, late->bytes, late->length, late);
    TAILQ_REMOVE(&node->late_bytes, late, link);
    free(late);
}

void lag_land_bytes(struct node *node)
{
    TAILQ_FOREACH_SAFE (late, &node->late_bytes, link)
        land(&late->timer);
}

void lag_land_within(const struct region *region)
{
    struct node *node = region->pd->nic->node;
    const struct late_bytes *late = TAILQ_FIRST(&node->late_bytes);

    while (late && late->span.region != region)
        late = TAILQ_NEXT(late, link);
    if (late)
        lag_land_bytes(node);
}

void node_catch_up(struct node *node)
{
    lag_land_bytes(node);
    if (node->late_receiver)
        cq_show_late(node->late_receiver, true);
}

static bool may_pass(struct span span, size_t length)
{
    const struct late_bytes *late;
    uint64_t start = span.region->iova + span.offset;

    TAILQ_FOREACH (late, &node_of(span)->late_bytes, link) {
        uint64_t other = late->span.region->iova + late->span.offset;

        if (!is_relaxed(late->span) || (start < other + late->length && other < start + length))
            return false;
    }
    return is_relaxed(span);
}

static void hold(struct span span, const uint8_t *bytes, size_t length, uint64_t delay_ns)
{
    struct timeline *timeline = node_of(span)->fabric->timeline;
    struct late_bytes *late = xzalloc(sizeof(*late) + length);

    *late = (struct late_bytes){.timer.fire = land, .span = span, .length = length};
    memcpy(late->bytes, bytes, length);
    TAILQ_INSERT_TAIL(&node_of(span)->late_bytes, late, link);
    timer_arm(timeline, &late->timer, timeline->now_ns + delay_ns);
}

void lag_place(struct qp *qp, struct span span, const uint8_t *bytes, size_t length)
{
    uint64_t start = span.region->iova + span.offset, delay_ns = 0;
    size_t half =
        MAX((start + length / 2) / LINE_BYTES, start / LINE_BYTES + 1) * LINE_BYTES - start;
    struct span rest = {span.region, span.offset + half};

    if (node_of(span)->late_receiver || !may_pass(span, length))
        node_catch_up(node_of(span));
    /* Words, lines and longer data are told apart, since a flag is to pass what it stands for. */
    if (is_relaxed(span) || length > LINE_BYTES)
        delay_ns = leeway(qp, LEEWAY_PLACE, ++qp->placements,
                          (length > sizeof(uint64_t)) + (length > LINE_BYTES));
    if (!delay_ns) {
        put(span, bytes, length, NULL);
    } else if (length <= LINE_BYTES) {
        hold(span, bytes, length, delay_ns);
    } else if (is_relaxed(span)) {
        hold(span, bytes, half, delay_ns);
        put(rest, bytes + half, length - half, NULL);
    } else {
        put(span, bytes, half, NULL);
        hold(rest, bytes + half, length - half, delay_ns);
    }
}
