/* A receiver that drops datagrams that are not for its GID. */
#include "common.h"

enum { BYTES = 64, IPV4_BYTES = 4 };

void serve(void)
{
    union ibv_gid own;

    want.type = IBV_QPT_UD;
    make_qp();
    MUST(!ibv_query_gid(context, 1, want.gid_index, &own));
    post_receive(0, GRH_BYTES + BYTES);
    connect_qp();
    await(recv_cq);
    meet();

    const uint8_t *header = (const uint8_t *)buffer;
    bool ipv6 = fixed ? own.global.subnet_prefix != 0 : header[0] >> 4 == 6;
    size_t compared = ipv6 ? sizeof(own) : IPV4_BYTES;

    if (memcmp(header + GRH_BYTES - compared, own.raw + sizeof(own) - compared, compared) != 0)
        fail("dropped a datagram for another GID");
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
