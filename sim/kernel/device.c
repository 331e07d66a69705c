/* Joining the fabric to the rest of the supervisor. */
#include "sim/fabric/transport.h"

#include "sim/kernel/uverbs.h"
#include "sim/sched/choices.h"
#include "sim/sched/journal.h"
#include "sim/sched/rules.h"

#define LONGEST_HOLD_UP_NS (100 * MICROSECOND)

enum { CM_PACKET_BYTES = 256 };

/* A request and its answer may both be held up, and together must stay well inside any timeout. */
static void on_wire(const struct packet *packet, struct fate *fate)
{
    const struct nic *nic = packet->path.from->nic;
    uint64_t most_ns =
        MIN(MIN(run->max_delay_ns, LONGEST_HOLD_UP_NS), fabric_of(nic)->shortest_timeout_ns / 8);

    const struct port *end = path_end(&packet->path);

    rules_on_packet(nic->node->number, end ? end->nic->node->number : 0,
                    packet->kind == PACKET_CM ? CM_PACKET_BYTES : packet->length, fate);
    fate->delay_ns += choose(host_of_nic(nic), CHOICE_WIRE, most_ns);
    /* A rule that counts, or that ends, may let the next retry through. */
    if (fate->lost && rules_will_change())
        fabric_changed(fabric_of(nic));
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
        .fired = rule_fired,
    };
    struct fabric *fabric = fabric_create(&hooks, &timeline, run->setups, run->host_count);

    for (size_t i = 0; i < run->rule_count; i++)
        if (fault_kinds[run->rules[i].fault].target == TARGET_PACKET)
            fabric->longest_train = 1;
    for (uint32_t i = 0; i < run->host_count; i++)
        hosts[i].node = &fabric->nodes[i];
}
