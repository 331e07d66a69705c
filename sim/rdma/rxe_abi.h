/* The rxe provider's part of the kernel's ABI. That header needs libc's addresses to come first. */
#ifndef SIM_RDMA_RXE_ABI_H
#define SIM_RDMA_RXE_ABI_H

#include <netinet/in.h>

#include <rdma/rdma_user_rxe.h>

/* What the provider is told to map for each queue. */
#define UNUSED_QUEUE ((struct mminfo){.size = PAGE_BYTES})

#endif
