/*
 * libibverbs loads every provider that has a file in its configuration folder. That takes longer
 * than all else in a short run, and only rxe can drive a simulated device. So libibverbs is not
 * shown the other providers' files.
 */
#ifndef SHIM_SIM_PROCESS_PROVIDERS_H
#define SHIM_SIM_PROCESS_PROVIDERS_H

#include <stddef.h>

/* Takes those out of what getdents64 has given a verbs call. Returns how many bytes are left. */
size_t providers_hide_others(char *entries, size_t bytes);

#endif
