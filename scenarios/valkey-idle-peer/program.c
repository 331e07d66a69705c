/* A server that keeps a connection until the idle client has gone. */
#include "common.h"

void serve(void)
{
    cm_begin();
    cm_connect();
    while (fixed && !readable(cm_channel->fd, 500)) {
        post(IBV_WR_RDMA_WRITE, 0, 0);
        if (await_any(send_cq).status)
            return;
    }
    cm_await(RDMA_CM_EVENT_DISCONNECTED);
}

void call(void)
{
    cm_begin();
    cm_connect();
    sleep(3);
    rdma_disconnect(id);
}
