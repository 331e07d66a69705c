/* A client that writes its buffer one word further on. */
#include "common.h"

void serve(void)
{
    connect_qp();
    meet();
    if (buffer[1] != 42)
        fail("the write did not take effect");
}

void call(void)
{
    struct request request;

    connect_qp();
    buffer[0] = 42;
    prepare(&request, IBV_WR_RDMA_WRITE, 0, BUFFER_BYTES - (fixed ? 8 : 0));
    request.wr.wr.rdma.remote_addr += 8;
    submit(&request);
    await_any(send_cq);
    meet();
}
