/* Writing to read-only pages of this process, as a debugger does, through /proc. */
#ifndef SHIM_SIM_PROCESS_PATCH_H
#define SHIM_SIM_PROCESS_PATCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

bool patch_code(void *address, const void *bytes, size_t length);

/* For several bytes, with no system call of the program's in between. It starts zeroed. */
struct patcher {
    long fd;
    bool is_open;
};

bool patch_byte(struct patcher *patcher, uintptr_t address, uint8_t byte);
void patch_done(struct patcher *patcher);

#endif
