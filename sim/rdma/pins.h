/*
 * Pinned memory: the pages of a registered range, wherever they have gone since.
 *
 * DMA goes by address, so nothing is copied at registration. As in Linux, a pin keeps its pages
 * when the program unmaps them: they move into the supervisor as orphaned pages, and the MR goes on
 * using them there. After an mremap() the pin follows its pages.
 *
 * Other kinds of registered memory have a pin too, which leaves the DMA to a source and locks
 * nothing.
 *
 * - A pin's extents cover its pages in order, with no gap.
 * - Pins that overlapped go on sharing their orphaned pages.
 * - Each pin counts in full against RLIMIT_MEMLOCK until it is destroyed.
 */
#ifndef SIM_RDMA_PINS_H
#define SIM_RDMA_PINS_H

#include <infiniband/verbs.h>

#include "sim/sched/task.h"

struct pin;

/* Returns 0, or the negative errno that ibv_reg_mr() would give. */
int pin_create(struct process *process, uint64_t start, uint64_t length, bool writable,
               struct pin **pin);
void pin_destroy(struct pin *pin);

/* The first member of what stands behind an on-demand MR, or one of a dma-buf or device memory. */
struct memory_source {
    /* `process` is NULL once it has gone. */
    void (*transfer)(struct memory_source *source, const struct process *process, uint64_t offset,
                     void *bytes, size_t length, bool writing);
    void (*release)(struct memory_source *source);
    /*
     * Only a source that goes by the process's addresses has this. The pages of the range are no
     * longer what they were. Returns whether that concerns the source.
     */
    bool (*invalidate)(struct memory_source *source, uint64_t start, uint64_t length);
};

/* `start` is where the process would see the memory. The pin takes the source over. */
struct pin *pin_adopt(struct process *process, uint64_t start, uint64_t length,
                      struct memory_source *source);
struct memory_source *pin_source(const struct pin *pin); /* or NULL */
struct process *pin_process(const struct pin *pin);      /* NULL once it has gone */
uint64_t pin_start(const struct pin *pin);

/* How far from `start` the process has memory with that right. It may be beyond `end`. */
uint64_t mapped_until(const struct process *process, uint64_t start, uint64_t end, bool writable);

/* DMA. The offset counts from `start`, and the range must be within the pin. */
void pin_read(void *pin, uint64_t offset, void *bytes, size_t length);
void pin_write(void *pin, uint64_t offset, const void *bytes, size_t length);

/* The process in which that byte is mapped, and its address there. NULL if there is none. */
struct process *pin_locate(const struct pin *pin, uint64_t offset, uint64_t *address);

/*
 * Whether the SGE's addresses still lead to the pin's pages, and the device has not written there
 * since the process's count of DMA writes was `dma_writes`.
 */
bool pin_is_untouched(const struct pin *pin, uint64_t iova, const struct ibv_sge *sge,
                      uint64_t dma_writes);

/* The process's memory has gone. A child that holds the device open may keep the MRs alive. */
void pins_orphan(struct process *process);

#endif
