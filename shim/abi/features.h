/*
 * The optional features of a simulated device, which the rxe provider has no calls for. The preload
 * supplies those calls (shim/sim/features), and asks the supervisor by the commands below. Each is
 * a write() to the open device, behind a struct ib_uverbs_cmd_hdr, as the provider's own are.
 */
#ifndef SHIM_ABI_FEATURES_H
#define SHIM_ABI_FEATURES_H

#include "traces/base/basics.h"

enum feature {
    FEATURE_ODP = 1 << 0,
    FEATURE_IMPLICIT_ODP = 1 << 1,
    FEATURE_DMABUF = 1 << 2,
    FEATURE_REREG = 1 << 3,
    FEATURE_TIMESTAMPS = 1 << 4,
    FEATURE_DOMAINS = 1 << 5, /* thread domains and parent domains */
    FEATURE_DEVICE_MEMORY = 1 << 6,
    FEATURE_ECE = 1 << 7,
    /* The real device has XRC, flows and the like. The simulator does not, and says so. */
    FEATURE_UNMODELLED = 1 << 8,
    CARD_FEATURES = (FEATURE_UNMODELLED << 1) - 1,
};

/* The device's file has them here, beyond the part of its first page that the provider reads. */
static inline uint32_t *features_in(void *device_file)
{
    return (uint32_t *)((char *)device_file + PAGE_BYTES / 2);
}

/* These are a ConnectX-5's. */
enum { DEVICE_CLOCK_KHZ = 156250, DEVICE_MEMORY_BYTES = 128 << 10 };

/* Above all of Linux's commands. */
enum feature_command {
    COMMAND_ADVISE_MR = 0x70, /* struct advise_command */
    COMMAND_ALLOC_DM,         /* struct alloc_dm_command; the response is a handle */
    COMMAND_FREE_DM,          /* a handle */
    COMMAND_COPY_DM,          /* struct copy_dm_command */
    COMMAND_UNMODELLED,       /* struct unmodelled_command; it needs no context */
};

struct advise_command {
    uint64_t sges;
    uint32_t pd_handle, advice, flags, count;
};

struct alloc_dm_command {
    uint64_t response, length;
    uint32_t log_alignment, comp_mask;
};

struct copy_dm_command {
    uint64_t address, offset, length;
    uint32_t handle, to_device;
};

struct unmodelled_command {
    uint64_t what; /* a string */
    uint64_t error;
};

/*
 * An MR of a dma-buf or of device memory is made by the provider's own registration, so that it has
 * the provider's private members. That call has this access flag, which no program may give, and
 * the address of a struct off_host_mr in place of the memory's.
 */
enum { ACCESS_OFF_HOST = 1 << 19 };

struct off_host_mr {
    uint64_t offset;
    uint32_t is_dmabuf;
    int32_t source; /* a descriptor, or the handle of device memory */
};

/*
 * An ioctl of a dma-buf, for mmap(). It returns a new descriptor of the memfd that holds the first
 * byte of the range, and changes the range to the part that lies there, as an offset in the memfd.
 */
enum { DMABUF_GET_PIECE = 0x5a40 };

struct dmabuf_piece {
    uint64_t offset, length;
};

#endif
