/*
 * Page protection for the checks, under simulation only.
 *
 * A guard records what the program touched, and lets it go on; the checks judge the events. Guards
 * take no virtual time, so a run is the same with and without them. Their state belongs to the
 * process, because the SIGSEGV handler needs it.
 */
#ifndef SHIM_SIM_GUARDS_GUARDS_H
#define SHIM_SIM_GUARDS_GUARDS_H

#include "shim/abi/queues.h"
#include "shim/sim/process/process.h"
#include "shim/sim/sim.h"

/*
 * objects.c: each of rdma-core's objects gets a page, which is protected when the object is freed.
 */
void objects_adopt_libraries(void); /* replaces the allocator in those that are newly loaded */
void object_dying(const void *object, enum object_type type, uint64_t id);
bool object_touched(uintptr_t address); /* false if no freed object lies there */

/* buffers.c: the buffers of posted WRs are watched while the program's own code runs. */
struct wr_position {
    int device_fd;
    uint32_t handle; /* of the QP or SRQ */
    uint32_t qpn;    /* 0 for an SRQ */
    uint32_t index;  /* among the queue's WRs, from 1 */
    bool receive;
};

extern size_t watched_buffers; /* how many; the child of a fork sets it to 0 */

/* A watch begins with the post, and ends with a completion or when the buffer is released. */
void buffers_posted(struct wr_position position, const struct wr_desc *wr);
void buffers_completed(int device_fd, const struct cq_entry *cqe);
void buffers_release(uintptr_t start, uint64_t length);
void buffers_release_queue(int device_fd, uint32_t handle);

/* Expose the pages before the kernel or the supervisor may use them. Both calls may be repeated. */
void buffers_protect(void);
void buffers_expose(void);

bool buffer_touched(uintptr_t address, ucontext_t *context); /* SIGSEGV; false if not a watch's */
bool buffers_step_done(ucontext_t *context);                 /* SIGTRAP; likewise */

#endif
