/* A stream of messages to a server that has two receives posted. */
#include "common.h"

enum { MESSAGES = 20 };

void serve(void)
{
    make_qp();
    post_receive(0, 8);
    post_receive(1, 8);
    connect_qp();
    for (int i = 0; i < MESSAGES; i++)
        post_receive(await(recv_cq).wr_id, 8);
    meet();
}

void call(void)
{
    struct ibv_wc wc = {0};

    want.rnr_retries = fixed ? 7 : 0;
    connect_qp();
    for (int i = 0; i < MESSAGES && !wc.status; i++) {
        post(IBV_WR_SEND, 0, 8);
        wc = await_any(send_cq);
    }
    print_status(&wc);
    meet();
}
