/* What a passing run hides. */
#include "mistakes.h"

enum { CONNECTIONS = 8 };

MISTAKE(growing_leak)
{
    struct ibv_cq *cq = NULL;

    for (int i = 0; i < CONNECTIONS; i++) {
        /* The right form has a pool that stops growing. */
        if (wrong || i < 3)
            MUST(cq = ibv_create_cq(dev.ctx, 4, NULL, NULL, 0)); /* here */

        struct ibv_qp_init_attr attr = {
            .send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC};

        MUST(!ibv_destroy_qp(ibv_create_qp(dev.pd, &attr)));
    }
}

MISTAKE(rnr_wait)
{
    pair(IBV_QPT_RC);
    b.cfg.min_rnr_timer = 0;
    start_pair(&a, &b);
    if (!wrong)
        give_recv(&b, 1, 8);
    issue(&a, &b, IBV_WR_SEND, 1, 8); /* here */
    pause_ms(1);
    give_recv(&b, 2, 8);
    must_complete(a.send_cq);
}

MISTAKE(retransmission)
{
    pair(IBV_QPT_RC);
    a.cfg.dest_qpn = b.qp->qp_num;
    b.cfg.dest_qpn = a.qp->qp_num;
    bring_to(&a, IBV_QPS_RTS);
    bring_to(&b, wrong ? IBV_QPS_INIT : IBV_QPS_RTR);
    issue(&a, &b, IBV_WR_RDMA_WRITE, 1, 8); /* here */
    pause_ms(1);
    bring_to(&b, IBV_QPS_RTS);
    must_complete(a.send_cq);
}

MISTAKE(connect_resent)
{
    for (int i = 0; i < (wrong ? 2 : 1); i++) {
        prepare_client();
        if (!i)
            listen_on(PORT_NUMBER);
        MUST(!rdma_connect(client, NULL)); /* here */
    }
    pause_ms(1);
}

MISTAKE(no_retries)
{
    pair(IBV_QPT_RC);
    a.cfg.retry_cnt = wrong ? 0 : 1;
    start_pair(&a, &b); /* here */
    deliver(&a, &b, 1);
}
