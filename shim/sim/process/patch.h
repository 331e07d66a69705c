/* Writing to read-only pages of this process, as a debugger does, through /proc. */
#ifndef SHIM_SIM_PROCESS_PATCH_H
#define SHIM_SIM_PROCESS_PATCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

bool patch_code(void *address, const void *bytes, size_t length);
bool patch_byte(uintptr_t address, uint8_t byte);

/*
 * Opening the file costs more than a patch, so those between these two calls share a descriptor.
 * The program must make no system call meanwhile, and no other thread may run. Batches may nest.
 */
void patch_begin_batch(void);
void patch_end_batch(void);

#endif
