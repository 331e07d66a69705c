/* A receiver that validates a datagram. */
#include "common.h"

enum { BYTES = 64 };

void serve(void)
{
    want.type = IBV_QPT_UD;
    make_qp();
    post_receive(0, GRH_BYTES + BYTES);
    connect_qp();
    printf("byte_len %u\n", await(recv_cq).byte_len);
    meet();
    if (((char *)buffer)[fixed ? GRH_BYTES : 0] != 'x')
        fail("invalid data");
}

void call(void)
{
    want.type = IBV_QPT_UD;
    connect_qp();
    memset(buffer, 'x', BYTES);
    post(IBV_WR_SEND, 0, BYTES);
    await(send_cq);
    meet();
}
