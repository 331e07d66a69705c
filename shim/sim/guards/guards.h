/*
 * Page protection in the service of the checks, under simulation only. A guard records what the
 * program touched and lets it go on; the checks judge the events. Guards take no virtual time.
 */
#ifndef SHIM_SIM_GUARDS_GUARDS_H
#define SHIM_SIM_GUARDS_GUARDS_H

#include "shim/abi/queues.h"
#include "shim/sim/process/process.h"

/* objects.c: rdma-core's objects each get a page, which is protected when they are freed. */
void objects_adopt_libraries(void);
void object_dying(const void *object, enum object_type thing, uint64_t id);
bool object_touched(uintptr_t address); /* false if no freed object lies there */

/* buffers.c: the buffers of posted work are protected while the program's own code runs. */
struct posting {
    int device_fd;
    uint32_t handle, qpn; /* the second is 0 for an SRQ */
    uint32_t index;
    bool receive;
};

extern size_t watched_buffers;

void buffers_posted(struct posting posting, const struct wr_desc *work);
void buffers_completed(int device_fd, const struct cq_entry *entry);
void buffers_release(uintptr_t start, uint64_t length);
void buffers_release_queue(int device_fd, uint32_t handle);
void buffers_protect(void);
void buffers_expose(void);
bool buffer_touched(uintptr_t address, ucontext_t *context); /* false if none was protected there */
bool buffers_step_done(ucontext_t *context);                 /* false if the trap is not theirs */

#endif
