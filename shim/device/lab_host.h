/*
 * In the lab all hosts share one kernel, so the preload keeps each to its own device and address.
 * Outside the lab these functions change nothing.
 */
#ifndef SHIM_DEVICE_LAB_HOST_H
#define SHIM_DEVICE_LAB_HOST_H

#include <infiniband/verbs.h>
#include <netinet/in.h>

/* Leaves only the host's device in the list, under the name rxe0. Returns how many are left. */
int lab_keep_own_device(struct ibv_device **list, int count);

/* The source address to use in place of `given`, which may be NULL if there is a `peer`. */
struct sockaddr *lab_source_address(struct sockaddr *given, const struct sockaddr *peer,
                                    struct sockaddr_in *spare);

#endif
