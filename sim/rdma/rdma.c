/* Joins the fabric and the kernel to the rest of this folder. */
#include "sim/rdma/rdma.h"

#include <linux/netlink.h>

#include "sim/core/choices.h"
#include "sim/core/journal.h"
#include "sim/core/rules.h"
#include "sim/fabric/packet.h"
#include "sim/rdma/counters.h"
#include "sim/rdma/faults.h"
#include "sim/rdma/features.h"

static void add_files(struct vfs_tree *tree, const struct host *host)
{
    rdma_add_files(tree, host);
    dmabuf_add_files(tree);
}

const struct kernel_driver rdma_driver = {
    .add_files = add_files, .netlink_protocol = NETLINK_RDMA, .serve_netlink = rdma_netlink};

static void on_wire(const struct packet *packet, struct packet_verdict *verdict)
{
    const struct nic *nic = packet->path.from->nic;
    struct run *run = run_of_nic(nic);
    const struct port *end = path_destination(&packet->path);

    faults_on_packet(packet, end, verdict);
    if (choices_are_made(run))
        jitter_on_wire(packet, end, verdict);
    counters_on_wire(packet, end, verdict->lost);
    /* A rule that counts, or that ends, may let the next retry through. */
    if (verdict->lost && (verdict->recoverable || rules_loss_may_end(run)))
        fabric_changed(fabric_of(nic));
}

static void on_record(const struct nic *nic, struct event *event)
{
    counters_on_event(nic, event);
    journal(run_of_nic(nic), event);
}

static void on_fired(const struct nic *nic, const struct rule *rule, uint32_t qpn, uint64_t wr_id,
                     uint64_t serial)
{
    rule_fired(host_of_nic(nic), rule, qpn, wr_id, serial);
}

void rdma_new(struct run *run)
{
    static const struct fabric_hooks hooks = {
        .read = pin_read,
        .write = pin_write,
        .post_cqe = ring_push,
        .notify = events_notify,
        .qp_changed = qp_publish,
        .srq_changed = srq_publish,
        .async = events_async,
        .cm_event = ucma_event,
        .wire = on_wire,
        .record = on_record,
        .fired = on_fired,
        .buffer_changed = describe_change,
        .jitter = jitter_delay,
    };
    struct fabric *fabric =
        fabric_create(&hooks, &run->timeline, run->config->setups, run->config->host_count);

    run->rdma = NEW(struct rdma);
    TAILQ_INIT(&run->rdma->contexts);
    fabric->owner = run;
    fabric->has_jitter = choices_are_made(run);
    fabric->records_steps = run->config->device_steps;
    EACH_HOST (host, run) {
        host->node = &fabric->nodes[host->number - 1];
        host->cpus = (unsigned)host->node->setup.cpus;
        host->numa_nodes = (unsigned)host->node->setup.network.numa_nodes;
        host->huge_pages = (unsigned)host->node->setup.huge_pages;
        host->rdma = NEW(struct rdma_host);
        host->rdma->counters = counters_new(host->node);
    }
    rdma_rules_changed(run);
}

void rdma_rules_changed(struct run *run)
{
    /* A rule about packets must see each one. */
    for (size_t i = 0; i < run->config->rule_count; i++)
        if (fault_kinds[run->config->rules[i].fault].target == TARGET_PACKET)
            run->hosts->node->fabric->max_burst_packets = 1;
    faults_mark_calls(run);
}

void rdma_process_started(struct process *process)
{
    struct host *host = process->host;

    if (!host->rdma->described)
        describe_devices(host);
    host->rdma->described = true;
    process->rdma = NEW(struct rdma_process);
    TAILQ_INIT(&process->rdma->pins);
}

void rdma_process_execed(struct process *process)
{
    pins_orphan(process);
}

void rdma_process_ended(struct process *process)
{
    pins_orphan(process);
    free(process->rdma->placements);
    free(process->rdma);
    process->rdma = NULL;
}
