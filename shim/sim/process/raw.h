/* The preload's own system calls. They reach the kernel untrapped, and leave errno alone. */
#ifndef SHIM_SIM_PROCESS_RAW_H
#define SHIM_SIM_PROCESS_RAW_H

#include <errno.h>
#include <stdbool.h>
#include <sys/syscall.h>

#include "shim/sim/process/x86_64/gate.h"

/* RAW(SYS_name, arguments...) returns the result, or a negative errno. */
#define RAW(...) RAW_(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define RAW_(number, a, b, c, d, e, f, ...) \
    gate_syscall(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

enum { KERNEL_MAX_ERRNO = 4095 };

/* For calls that return an address, which may look negative. */
static inline bool raw_failed(long result)
{
    return result < 0 && result >= -KERNEL_MAX_ERRNO;
}

#endif
