/* The RDMA devices as the kernel presents them: uverbs, ucma, and the memory that they pin. */
#ifndef SIM_RDMA_DEVICE_H
#define SIM_RDMA_DEVICE_H

#include <rdma/ib_user_verbs.h>
#include <sys/sysmacros.h>

#include "sim/fabric/cm.h"
#include "sim/fabric/qp.h"
#include "sim/kernel/file.h"

enum { RXE_ABI = 2, UCMA_ABI = 4, UVERBS_MAJOR = 231, FIRST_UVERBS_MINOR = 192 };

#define UCMA_NUMBER makedev(10, 122)

/* What a command to the kernel takes; real ones take longer. */
#define COMMAND_NS (10 * MICROSECOND)

static inline dev_t uverbs_number(const struct nic *nic)
{
    return makedev(UVERBS_MAJOR, FIRST_UVERBS_MINOR + nic->index);
}

static inline struct host *host_of_nic(const struct nic *nic)
{
    return &the_run->hosts[nic->node->number - 1];
}

/* device.c: the fabric, and its hooks. */
void devices_start(void);

/* leeway.c */
uint64_t leeway_of(const struct qp *qp, enum jitter what, uint64_t index, uint32_t sort);
void leeway_on_wire(const struct packet *packet, const struct port *end,
                    struct packet_verdict *verdict);

/* describe.c */
void describe_port(const struct port *port);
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

/* pins.c: the pages of a registered range, wherever they have gone since. */
struct pin;

int pin_create(struct process *process, uint64_t start, uint64_t length, bool writable,
               struct pin **pin);
void pin_destroy(struct pin *pin);

/* Whether the entry's addresses still lead to the pin's pages, and the device has not written there
 * since. */
bool pin_is_untouched(const struct pin *pin, uint64_t iova, const struct ibv_sge *sge,
                      uint64_t dma_writes);
void pin_read(void *pin, uint64_t offset, void *bytes, size_t length);
void pin_write(void *pin, uint64_t offset, const void *bytes, size_t length);
void pins_orphan(
    struct process *process); /* its memory has gone, though a child may keep the region */

#endif
