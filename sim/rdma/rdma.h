/*
 * sim/rdma is the simulated RDMA core of the kernel. It presents the fabric's devices to the stock
 * libibverbs and librdmacm as Linux would: uverbs, ucma, sysfs and netlink, speaking the rxe
 * provider's ABI. It also holds pinned memory, the supervisor's side of the data path, and the
 * devices' jitter.
 *
 * It uses sim/kernel and everything below that. This header is for sim/run; device.h is the
 * folder's own.
 *
 * - The program can write to every command, record and shared queue, so none of them is trusted.
 * - A device reaches only memory that is registered.
 * - Every free decision of a device or the wire is a choice (jitter.c).
 */
#ifndef SIM_RDMA_RDMA_H
#define SIM_RDMA_RDMA_H

#include "sim/kernel/kernel.h"

extern const struct kernel_driver rdma_driver;

/*
 * Makes the fabric, and sets run->rdma and each host's node. They last as long as the supervisor.
 */
void rdma_new(struct run *run);

void rdma_rules_changed(struct run *run); /* the configuration has gained a rule */

void rdma_process_started(struct process *process);
void rdma_process_execed(struct process *process);
void rdma_process_ended(struct process *process); /* after the kernel has closed its files */

/* Takes a posted WR from the outbox. False: the preload cannot have written it. */
bool uverbs_post(struct thread *thread, const struct record *record);

/* The errno that a rule injects into the call that the thread asks about, or 0. */
int faults_on_call(const struct thread *thread);

bool pins_hold(const struct process *process, uint64_t address);
/*
 * Before a range is unmapped; a length of 0 stands for a whole shared mapping, as in shmdt(2).
 * Returns the length of the range if any of it was registered, and else 0.
 */
uint64_t pins_detach(struct process *process, uint64_t start, uint64_t length);
/* After mremap(); or after mprotect(), with `to` the same as `start`. */
void pins_move(struct process *process, uint64_t start, uint64_t length, uint64_t to);

/* These journal the state of queues, from which the checks tell why a wait was in vain. */
void rdma_describe_queues(struct run *run);
void rdma_wait_timed_out(struct thread *thread);

#endif
