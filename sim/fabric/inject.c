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
    return wqe->effects ? wr_data_fault(wqe->effects) : NULL;
}

const struct rule *failure_of(const struct wqe *wqe, enum ibv_wc_status *status)
{
    *status = IBV_WC_SUCCESS;
    return wqe && wqe->effects ? wr_failure_fault(wqe->effects, status) : NULL;
}

bool is_to_end_in(const struct wqe *wqe, enum ibv_wc_status status)
{
    enum ibv_wc_status planned;

    return failure_of(wqe, &planned) && planned == status;
}

void fault_fired(const struct qp *qp, const struct wqe *wqe, const struct rule *rule)
{
    fabric_of(qp->nic)->hooks->fired(qp->nic, rule, qp->qpn, wqe->work.wr_id, wqe->work.serial);
}

void spoiler_fired(const struct packet *packet)
{
    const struct nic *nic = packet->path.from->nic;

    fabric_of(nic)->hooks->fired(nic, packet->data_fault, packet->source_qpn, packet->wr_id,
                                 packet->serial);
}

/* Whatever has been written there since is newer, and stays. */
static void write_late(struct timer *timer)
{
    struct late_write *late = CONTAINER_OF(timer, struct late_write, timer);
    struct span span = {region_with_lkey(late->nic, late->lkey), late->offset};

    if (span.region) {
        uint8_t *present = xzalloc(late->length);

        span_read(span, present, late->length);
        for (size_t i = 0; i < late->length; i++)
            if (present[i] == late->bytes[late->length + i])
                present[i] = late->bytes[i];
        span_write(span, present, late->length);
        free(present);
    }
    free(late);
}

static void place_late(struct span span, const uint8_t *bytes, size_t length, uint64_t delay_ns)
{
    struct nic *nic = span.region->pd->nic;
    struct timeline *timeline = fabric_of(nic)->timeline;
    struct late_write *late = xzalloc(sizeof(*late) + 2 * length);

    *late = (struct late_write){{.fire = write_late}, nic, span.region->lkey, span.offset, length};
    memcpy(late->bytes, bytes, length);
    span_read(span, late->bytes + length, length);
    timer_arm(timeline, &late->timer, timeline->now_ns + delay_ns);
}

void place_spoiled(struct span span, const uint8_t *bytes, size_t length, struct spoil spoil)
{
    uint64_t through = bytes_in_time(spoil.rule, spoil.total);
    size_t prompt = MIN(length, through - MIN(through, spoil.offset));

    if (prompt)
        span_write(span, bytes, prompt);
    if (prompt && !spoil.offset && spoil.rule->fault == FAULT_CORRUPT_BUFFER)
        span_write(span, &(uint8_t){(uint8_t)~bytes[0]}, 1);
    span.offset += prompt;
    if (prompt < length && spoil.rule->for_ns != NEVER)
        place_late(span, bytes + prompt, length - prompt, spoil.rule->for_ns);
}
