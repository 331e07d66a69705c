/* One datagram, to a host in another subnet. */
#include "common.h"

enum { BYTES = 64 };

void serve(void)
{
    want.type = IBV_QPT_UD;
    make_qp();
    post_receive(0, GRH_BYTES + BYTES);
    connect_qp();
    await(recv_cq);
    meet();
}

void call(void)
{
    struct request request;

    want.type = IBV_QPT_UD;
    connect_qp();

    struct ibv_ah_attr address = peer_address();

    address.grh.hop_limit = fixed ? 64 : 1;
    prepare(&request, IBV_WR_SEND, 0, BYTES);
    MUST(request.wr.wr.ud.ah = ibv_create_ah(pd, &address));
    submit(&request);
    await(send_cq);
    meet();
}
