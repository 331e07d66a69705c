/* Joining the fabric to the rest of the supervisor. */
#include "sim/fabric/transport.h"
#include "sim/kernel/faults.h"
#include "sim/kernel/uverbs.h"
#include "sim/sched/choices.h"
#include "sim/sched/journal.h"

#define LONGEST_HOLD_UP_NS (100 * MICROSECOND)

/* A request and its answer may both be held up, and together must stay well inside any timeout. */
static void on_wire(const struct packet *packet, struct fate *fate)
{
    const struct nic *nic = packet->path.from->nic;
    uint64_t most_ns =
        MIN(MIN(run->max_delay_ns, LONGEST_HOLD_UP_NS), fabric_of(nic)->shortest_timeout_ns / 8);

    fate->delay_ns = choose(host_of_nic(nic), CHOICE_WIRE, most_ns);
}

void devices_start(void)
{
    static const struct fabric_hooks hooks = {
        .read = pin_read,
        .write = pin_write,
        .complete = ring_push,
        .notify = events_notify,
        .qp_changed = qp_publish,
        .srq_changed = srq_publish,
        .async = events_async,
        .cm_event = ucma_event,
        .wire = on_wire,
        .record = journal,
        .fired = faults_note_fired,
    };
    struct fabric *fabric = fabric_create(&hooks, &timeline, run->setups, run->host_count);

    for (uint32_t i = 0; i < run->host_count; i++)
        hosts[i].node = &fabric->nodes[i];
}
