/* A client that only writes. */
#include "common.h"

void serve(void)
{
    connect_qp();
    meet();
}

void call(void)
{
    struct request request;

    want.cap.max_send_wr = 16;
    connect_qp();
    for (int i = 1; i <= 64; i++) {
        prepare(&request, IBV_WR_RDMA_WRITE, 0, 8);
        request.wr.send_flags = fixed && i % 8 == 0 ? IBV_SEND_SIGNALED : 0;
        submit(&request);
        if (request.wr.send_flags)
            await(send_cq);
    }
    meet();
}
