/* Two ends that each take the MTU of their own port. */
#include "common.h"

static void join(void)
{
    open_device();
    want.mtu = fixed ? 0 : port.active_mtu;
    connect_qp();
}

void serve(void)
{
    join();
    meet();
}

void call(void)
{
    join();
    post(IBV_WR_RDMA_WRITE, 0, 8192);
    await(send_cq);
    meet();
}
