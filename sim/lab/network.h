/* The two ways to lay the lab's hosts out. In both, host N has a tap and a device rdmasimN. */
#ifndef SIM_LAB_NETWORK_H
#define SIM_LAB_NETWORK_H

#include <stdio.h>

#include "sim/lab/lab.h"

#define TOOLS "PATH=$PATH:/usr/sbin:/sbin; "
#define PREFIX "198.18.0."

/* network.c. All act in the caller's network namespace, on the hosts from first to last. */
FILE *open_batch(const char *command); /* the command's input; pclose() ends it */
void plug_hosts(uint32_t first, uint32_t last);
void unplug_hosts(void);

/* namespaces.c: one for each host. False, with nothing left behind, if rxe does not work so. */
bool namespaces_open(void);

/* routing.c: all hosts in this one. */
void routing_open(void);
void routing_close(void);

#endif
