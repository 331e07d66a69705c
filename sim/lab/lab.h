/*
 * sim/lab runs commands on real devices: this machine's own, or Soft-RoCE with a device and an
 * address for each host. It uses sim/cluster and what lies below, and nothing of the simulator.
 *
 * Nothing is trapped, and time is real. Each process's preload matches the rules about its own
 * calls, and writes its own trace. The supervisor injects the faults on hosts and on packets, and
 * at the end merges the traces into the journal, so the checks and the result are the simulator's.
 *
 *   live     the supervisor's loop          spawn    starting a command under the preload
 *   spool    the preloads' files            switch   the wire between the hosts
 *   network  each host's tap and device     guest    QEMU, where the machine has no Soft-RoCE
 */
#ifndef SIM_LAB_LAB_H
#define SIM_LAB_LAB_H

#include "sim/core/config.h"

enum { MAX_LAB_HOSTS = 32 }; /* each takes a third of a second to set up under emulation */

int run_live(const struct run_config *config); /* returns the command's exit status */

#endif
