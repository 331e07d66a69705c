/*
 * Pinned pages that no process maps any more. Pins that overlapped go on sharing them.
 *
 * Libraries unmap whole pools of buffers just before they deregister them. Such pages are mostly
 * zeros, and are seldom used again. So only the rest is kept, and it is laid out at the first use.
 */
#ifndef SIM_RDMA_ORPHANS_H
#define SIM_RDMA_ORPHANS_H

#include "sim/os/memory.h"

struct orphaned_pages;

/* They are all zeros, and have one reference. */
struct orphaned_pages *orphans_new(uint64_t bytes);
struct orphaned_pages *orphans_get(struct orphaned_pages *pages);
void orphans_put(struct orphaned_pages *pages); /* may be NULL */

/* Before their first use: takes a range of the process, and puts it at `offset`. */
void orphans_fill(struct orphaned_pages *pages, uint64_t offset, const struct process *process,
                  uint64_t address, uint64_t length);

uint8_t *orphans_bytes(struct orphaned_pages *pages);

#endif
