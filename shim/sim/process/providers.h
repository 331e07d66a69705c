/*
 * libibverbs loads every provider that has a file in its configuration folder. That takes longer
 * than all else in a short run, and only rxe can drive a simulated device. So the other providers'
 * files read as empty.
 */
#ifndef SHIM_SIM_PROCESS_PROVIDERS_H
#define SHIM_SIM_PROCESS_PROVIDERS_H

struct trapped_call;

/* Changes the path, if this is libibverbs opening such a file. */
void providers_hide_others(struct trapped_call *call);

#endif
