/* A target that takes a login and then a command, with one CQ for its sends and receives. */
#include "common.h"

enum { LOGIN, REPLY, COMMAND };

void serve(void)
{
    bool logged_in = false;

    want.one_cq = true;
    cm_begin();
    post_receive(LOGIN, 8);
    post_receive(COMMAND, 8);
    cm_connect();
    for (int completions = 0; completions < 3; completions++) {
        struct ibv_wc wc = await(send_cq);

        if (wc.wr_id == LOGIN)
            post(IBV_WR_SEND, REPLY, 8);
        if (wc.wr_id == (fixed ? LOGIN : REPLY))
            logged_in = true;
        if (wc.wr_id == COMMAND && !logged_in)
            fail("login failed: a command came during the login");
    }
    cm_await(RDMA_CM_EVENT_DISCONNECTED);
}

void call(void)
{
    cm_begin();
    post_receive(REPLY, 8);
    cm_connect();
    post(IBV_WR_SEND, LOGIN, 8);
    await(recv_cq);
    post(IBV_WR_SEND, COMMAND, 8);
    await(send_cq);
    await(send_cq);
    rdma_disconnect(id);
}
