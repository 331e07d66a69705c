/* mmap() of a virtual descriptor, which may be a dma-buf. */
#ifndef SHIM_SIM_PROCESS_DMABUF_H
#define SHIM_SIM_PROCESS_DMABUF_H

#include "shim/sim/process/syscalls.h"

syscall_handler dmabuf_mmap;

#endif
