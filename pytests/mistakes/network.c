/* Mistakes that show only on a host with two devices, which OPTIONS in test_checks.py sets up. */
#include "mistakes.h"

/* Makes `dev` the first or the second device, and an end on it. */
static struct device end_on(int index, struct end *e, const char *name, struct config cfg)
{
    struct ibv_device **list = ibv_get_device_list(NULL);

    MUST(list && list[0] && list[1] && (dev.ctx = ibv_open_device(list[index])));
    MUST((dev.pd = ibv_alloc_pd(dev.ctx)) &&
         !ibv_query_gid(dev.ctx, PORT, dev.gid_index, &dev.gid));
    ibv_free_device_list(list);
    create_end(e, name, cfg);
    return dev;
}

/* An address from the second device to the first or the second. */
static struct ibv_ah_attr address_from_second(int index)
{
    struct ibv_ah_attr attr;

    end_on(index, &b, "b", defaults(IBV_QPT_UD));
    attr = own_address();
    end_on(1, &a, "a", defaults(IBV_QPT_UD));
    return attr;
}

MISTAKE(no_route)
{
    struct ibv_ah_attr attr = address_from_second(wrong ? 0 : 1);

    ibv_create_ah(dev.pd, &attr); /* here */
}

MISTAKE(port_not_active)
{
    struct ibv_ah_attr attr = address_from_second(wrong ? 0 : 1);

    ibv_create_ah(dev.pd, &attr); /* here */
}

/* From the second device to the first, with `b` ready to receive. */
static struct ibv_ah_attr far_pair(struct config cfg)
{
    struct device first = end_on(0, &b, "b", cfg);
    struct ibv_ah_attr to_b = own_address();
    struct device second = end_on(1, &a, "a", cfg);

    a.cfg.dest_qpn = b.qp->qp_num;
    b.cfg.dest_qpn = a.qp->qp_num;
    bring_to(&b, IBV_QPS_RTS); /* each takes the address of `dev` for its peer's */
    dev = first;
    bring_to(&a, IBV_QPS_RTS);
    dev = second;
    return to_b;
}

MISTAKE(hop_limit)
{
    struct ibv_ah_attr attr = far_pair(defaults(IBV_QPT_UD));

    attr.grh.hop_limit = wrong ? 1 : 2;
    give_recv(&b, 1, 100);
    prepare(&r, &a, &b, IBV_WR_SEND, 1, 8);
    MUST(r.wr.wr.ud.ah = ibv_create_ah(dev.pd, &attr));
    post(&a, &r); /* here */
    settle(a.send_cq);
    pause_ms(1);
}

MISTAKE(congestion)
{
    enum { WRITES = 8 };
    struct config cfg = defaults(IBV_QPT_RC);

    cfg.retry_cnt = wrong ? 0 : 1;
    far_pair(cfg);
    for (int i = 0; i < WRITES; i++)
        issue(&a, &b, IBV_WR_RDMA_WRITE, 1, BUF_SIZE); /* here */
    for (int i = 0; i < WRITES; i++)
        settle(a.send_cq);
}
