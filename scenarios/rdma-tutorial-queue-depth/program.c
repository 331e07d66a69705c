/* Two ends that take the depth of their send queues from the device. */
#include <sys/param.h>

#include "common.h"

enum { DEEPEST = 1 << 15 }; /* Soft-RoCE reports a million, which costs too much memory */

static bool fits(void)
{
    struct ibv_qp_init_attr attr = qp_wanted();
    struct ibv_qp *trial = ibv_create_qp(pd, &attr);

    return trial && !ibv_destroy_qp(trial);
}

static void set_up(void)
{
    struct ibv_device_attr device;

    open_device();
    make_queues();
    MUST(!ibv_query_device(context, &device));
    want.cap.max_send_wr = MIN(device.max_qp_wr, DEEPEST);
    while (fixed && want.cap.max_send_wr > 1 && !fits())
        want.cap.max_send_wr /= 2;
    connect_qp();
}

void serve(void)
{
    set_up();
    meet();
}

void call(void)
{
    set_up();
    post(IBV_WR_RDMA_WRITE, 0, 64);
    await(send_cq);
    meet();
}
