/* Writing to read-only pages of this process, as a debugger does, through /proc. */
#ifndef SHIM_SIM_PROCESS_PATCH_H
#define SHIM_SIM_PROCESS_PATCH_H

#include <stdbool.h>
#include <stddef.h>

bool patch_code(void *address, const void *bytes, size_t length);

#endif
