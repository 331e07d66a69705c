/*
 * A port's counters, for sysfs and `rdma statistic`. They only observe, and nothing in a run
 * depends on them.
 *
 * A packet counts as received when it leaves for a port that is up, unless a fault or a choice
 * loses it.
 */
#ifndef SIM_RDMA_COUNTERS_H
#define SIM_RDMA_COUNTERS_H

#include "sim/fabric/packet.h"
#include "sim/rdma/device.h"

struct hardware_counter {
    const char *name;
    const uint64_t *value;
};

struct port_counters *counters_new(const struct node *node); /* one for each of its ports */
void counters_on_wire(const struct packet *packet, const struct port *end, bool lost);
void counters_on_event(const struct nic *nic, const struct event *event);
void counters_on_port_error(const struct port *port);

void counters_add_files(struct vfs_tree *tree, const char *in, const struct port *port);
bool hardware_counter_at(const struct port *port, size_t index, struct hardware_counter *counter);

void counters_on_cqe(const struct cqe *cqe);

#endif
