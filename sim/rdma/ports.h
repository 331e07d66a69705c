/* What a port says about its state, and what the checks are told of it. */
#ifndef SIM_RDMA_PORTS_H
#define SIM_RDMA_PORTS_H

#include "sim/rdma/device.h"

enum ibv_port_state port_state(const struct port *port);

/* The cable is good. An InfiniBand port with no subnet manager has that, and is not active. */
static inline bool port_has_link(const struct port *port)
{
    return port_state(port) != IBV_PORT_DOWN;
}

void port_describe(const struct port *port); /* as events */

#endif
