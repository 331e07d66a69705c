/* What the files of sim/rdma share: their state, the devices' identity, and the fabric's hooks. */
#ifndef SIM_RDMA_DEVICE_H
#define SIM_RDMA_DEVICE_H

#include <rdma/ib_user_verbs.h>
#include <sys/sysmacros.h>

#include "sim/fabric/cm.h"
#include "sim/fabric/qp.h"
#include "sim/kernel/file.h"
#include "sim/rdma/pins.h"
#include "sim/rdma/rdma.h"

/* These numbers are Linux's. */
enum { RXE_ABI = 2, UCMA_ABI = 4, UVERBS_MAJOR = 231, FIRST_UVERBS_MINOR = 192 };

#define UCMA_NUMBER makedev(10, 122)

/* The virtual time that a uverbs command takes. Real ones take longer. */
#define COMMAND_NS (10 * MICROSECOND)

struct rdma {
    TAILQ_HEAD(, context) contexts; /* every open device, in order of opening */
    uint64_t loss_spent_ns;         /* see LOSS_ALLOWANCE_NS in jitter.c */
    struct races *races;            /* NULL unless the run looks for them */
};

struct rdma_host {
    bool described;                 /* its devices are in the journal */
    struct port_counters *counters; /* by the index of the port */
    uint32_t last_resource_id;

    /* librdmacm indexes a table by the numbers of ucma's handles, so they are reused. */
    struct ucma_handle **handles;
    uint32_t *spare_numbers;
    size_t handle_count, spare_count;
};

struct rdma_process {
    TAILQ_HEAD(, pin) pins;
    uint64_t pinned_bytes;
    struct placements *placements; /* NULL until the device first writes */
    uint32_t timeouts_seen;        /* of its waits for descriptors */
};

static inline struct run *run_of_nic(const struct nic *nic)
{
    return fabric_of(nic)->owner;
}

static inline dev_t uverbs_number(const struct nic *nic)
{
    return makedev(UVERBS_MAJOR, FIRST_UVERBS_MINOR + nic->index);
}

static inline struct host *host_of_nic(const struct nic *nic)
{
    return run_host(run_of_nic(nic), nic->node->number);
}

/* A flap loses only what can be retried (jitter.c), so the fabric's port stays up meanwhile. */
static inline bool port_is_active(const struct port *port)
{
    return port->up && !timer_armed(&port->flap);
}

/* sysfs.c and nldev.c */
void rdma_add_files(struct vfs_tree *tree, const struct host *host);
int rdma_netlink(struct netlink_exchange *exchange);
struct nlmsghdr *nldev_reply_about(struct netlink_exchange *exchange, const struct nic *nic);

/* resources.c. The second returns 0 or a negative errno. */
void resources_send_summary(struct netlink_exchange *exchange, const struct nic *nic);
int resources_send(struct netlink_exchange *exchange, const struct nic *nic, unsigned command);

/* jitter.c */
uint64_t jitter_delay(const struct qp *qp, enum jitter what, uint64_t index, uint32_t variant);
void jitter_on_wire(const struct packet *packet, const struct port *end,
                    struct packet_verdict *verdict);

/* events.c */
void events_cq_armed(struct cq *cq);

/* describe.c */
void describe_devices(const struct host *host);
void describe_change(const struct qp *qp, const struct wqe *wqe);

/* uverbs_query.c: what a device says about itself. */
struct link_rate {
    unsigned lanes, lane_megabits;
    uint8_t width_code, speed_code;
    const char *name;
};

struct link_rate link_rate_of(const struct host_setup *setup);
enum ibv_node_type node_type_of(const struct nic *nic);
uint8_t physical_state_of(const struct port *port);
uint32_t port_capabilities(const struct host_setup *setup);
unsigned pkey_slots(const struct host_setup *setup);

/* uverbs.c and ucma.c */
long uverbs_open(struct thread *thread, struct nic *nic, int flags);
long ucma_open(struct thread *thread, int flags);
bool ucma_event(struct cm_id *id, const struct cm_event *event);

#endif
