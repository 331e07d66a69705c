/*
 * Huge pages: MAP_HUGETLB, SHM_HUGETLB, MFD_HUGETLB, and files in HUGE_FOLDER. Reserving real ones
 * takes root, so they are ordinary memory with a huge page's size and alignment. A request for more
 * than the host has fails, but pages in use are not counted.
 */
#ifndef SHIM_SIM_PROCESS_HUGE_PAGES_H
#define SHIM_SIM_PROCESS_HUGE_PAGES_H

#include <limits.h>
#include <sys/statfs.h>

#include "shim/sim/process/syscalls.h"

/* Turns an mmap of huge pages into an ordinary one, for huge_mmap(). Returns 0 or an error. */
long huge_prepare_mmap(struct trapped_call *call, bool *is_huge);
long huge_mmap(struct trapped_call *call);

/* If the call has a path in HUGE_FOLDER, points it at the real one, which it writes to `buffer`. */
void huge_redirect_path(struct trapped_call *call, char buffer[PATH_MAX]);

/* Makes the status of HUGE_FOLDER's file system that of a hugetlbfs. False for any other. */
bool huge_describe(struct statfs *status);

#endif
