/*
 * Fault injection: which rules matched a WR, reporting that one fired, and faults in the data. The
 * caller matches the rules when it posts the WR. Each fault takes effect, and fires, in the step of
 * the transport that it concerns.
 */
#include "sim/fabric/transport.h"

/* Bytes that a stale or torn buffer receives after its CQE. They find their MR again by its lkey.
 */
struct late_write {
    struct timer timer;
    struct nic *nic;
    uint32_t lkey;
    uint64_t offset;
    size_t length;
    uint8_t bytes[]; /* the new ones, then those that they replace */
};

const struct rule *wqe_fault(const struct wqe *wqe, enum fault fault)
{
    return wqe && wqe->faults ? wqe->faults->rules[fault] : NULL;
}

const struct rule *wqe_data_fault(const struct wqe *wqe)
{
    return wqe->faults ? wr_data_fault(wqe->faults) : NULL;
}

const struct rule *wqe_failure_fault(const struct wqe *wqe, enum ibv_wc_status *status)
{
    *status = IBV_WC_SUCCESS;
    return wqe && wqe->faults ? wr_failure_fault(wqe->faults, status) : NULL;
}

bool wqe_must_fail_with(const struct wqe *wqe, enum ibv_wc_status status)
{
    enum ibv_wc_status planned;

    return wqe_failure_fault(wqe, &planned) && planned == status;
}

void wqe_fault_fired(const struct qp *qp, const struct wqe *wqe, const struct rule *rule)
{
    fabric_of(qp->nic)->hooks->fired(qp->nic, rule, qp->qpn, wqe->wr.wr_id, wqe->wr.serial);
}

void packet_fault_fired(const struct packet *packet)
{
    const struct nic *nic = packet->path.from->nic;

    fabric_of(nic)->hooks->fired(nic, packet->data_fault, packet->source_qpn, packet->wr_id,
                                 packet->serial);
}

/* A byte that has changed in the meantime is newer, and stays. */
static void write_late(struct timer *timer)
{
    struct late_write *late = CONTAINER_OF(timer, struct late_write, timer);
    struct mr_range range = {mr_with_lkey(late->nic, late->lkey), late->offset};

    if (range.mr) {
        uint8_t *present = xzalloc(late->length);

        mr_read(range, present, late->length);
        for (size_t i = 0; i < late->length; i++)
            if (present[i] == late->bytes[late->length + i])
                present[i] = late->bytes[i];
        mr_write(range, present, late->length);
        free(present);
    }
    free(late);
}

static void place_late(struct mr_range range, const uint8_t *bytes, size_t length,
                       uint64_t delay_ns)
{
    struct nic *nic = range.mr->pd->nic;
    struct timeline *timeline = fabric_of(nic)->timeline;
    struct late_write *late = xzalloc(sizeof(*late) + 2 * length);

    *late = (struct late_write){{.fire = write_late}, nic, range.mr->lkey, range.offset, length};
    memcpy(late->bytes, bytes, length);
    mr_read(range, late->bytes + length, length);
    timer_arm(timeline, &late->timer, timeline->now_ns + delay_ns);
}

/* Writes the part of the message that the rule lets through now. The rest comes later, or never. */
void inject_data_fault(struct mr_range range, const uint8_t *bytes, size_t length,
                       struct data_fault fault)
{
    uint64_t through = bytes_in_time(fault.rule, fault.total);
    size_t in_time = MIN(length, through - MIN(through, fault.offset));

    if (in_time)
        mr_write(range, bytes, in_time);
    if (in_time && !fault.offset && fault.rule->fault == FAULT_CORRUPT_BUFFER)
        mr_write(range, &(uint8_t){(uint8_t)~bytes[0]}, 1);
    range.offset += in_time;
    if (in_time < length && fault.rule->for_ns != NEVER)
        place_late(range, bytes + in_time, length - in_time, fault.rule->for_ns);
}
