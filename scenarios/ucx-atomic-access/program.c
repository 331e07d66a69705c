/* A counter in a region that was registered for reads and writes. */
#include "common.h"

void serve(void)
{
    if (!fixed)
        want.access &= ~IBV_ACCESS_REMOTE_ATOMIC;
    connect_qp();
    meet();
}

void call(void)
{
    connect_qp();
    post(IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 8);
    await(send_cq);
    meet();
}
