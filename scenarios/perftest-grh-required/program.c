/* Two ends that use a GRH on Ethernet alone. */
#include "common.h"

void serve(void)
{
    open_device();
    want.global =
        port.link_layer == IBV_LINK_LAYER_ETHERNET || (fixed && port.flags & IBV_QPF_GRH_REQUIRED);
    connect_qp();
}

void call(void)
{
    serve();
}
