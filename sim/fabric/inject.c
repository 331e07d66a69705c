/* What the transport needs to carry out the faults that struck a request. */
#include "sim/fabric/transport.h"

/* Bytes that reach memory after their completion. */
struct late_write {
    struct timer timer;
    struct nic *nic;
    uint32_t lkey;
    uint64_t offset;
    size_t length;
    uint8_t bytes[]; /* the new ones, then those that they replace */
};

const struct rule *struck_by(const struct wqe *wqe, enum fault fault)
{
    return wqe && wqe->effects ? wqe->effects->rules[fault] : NULL;
}

const struct rule *spoiler_of(const struct wqe *wqe)
{
    return struck_by(wqe, FAULT_STALE_BUFFER);
}

void fault_fired(const struct qp *qp, const struct wqe *wqe, const struct rule *rule)
{
    fabric_of(qp->nic)->hooks->fired(rule, qp->nic->node->number, qp->qpn, wqe->work.wr_id);
}

void spoiler_fired(const struct packet *packet)
{
    const struct nic *nic = packet->path.from->nic;

    fabric_of(nic)->hooks->fired(packet->spoiler, nic->node->number, packet->source_qpn,
                                 packet->wr_id);
}

/* Whatever has been written there since is newer, and stays. */
static void write_late(struct timer *timer)
{
    struct late_write *late = CONTAINER_OF(timer, struct late_write, timer);
    struct span span = {region_with_lkey(late->nic, late->lkey), late->offset};

    if (span.region) {
        uint8_t *present = allocate(late->length);

        span_read(span, present, late->length);
        for (size_t i = 0; i < late->length; i++)
            if (present[i] == late->bytes[late->length + i])
                present[i] = late->bytes[i];
        span_write(span, present, late->length);
        free(present);
    }
    free(late);
}

void place_spoiled(struct span span, const uint8_t *bytes, size_t length, const struct rule *rule)
{
    struct nic *nic = span.region->pd->nic;
    struct timeline *timeline = fabric_of(nic)->timeline;

    if (rule->for_ns == NEVER)
        return;

    struct late_write *late = allocate(sizeof(*late) + 2 * length);

    *late = (struct late_write){{.fire = write_late}, nic, span.region->lkey, span.offset, length};
    memcpy(late->bytes, bytes, length);
    span_read(span, late->bytes + length, length);
    timer_arm(timeline, &late->timer, timeline->now_ns + rule->for_ns);
}
