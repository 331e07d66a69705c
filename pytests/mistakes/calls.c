/* Calls that fail. */
#include "mistakes.h"

static struct ibv_qp_attr attr;

static int ready_for(enum ibv_qp_state state)
{
    pair(IBV_QPT_RC);
    if (state > IBV_QPS_INIT)
        bring_to(&a, state - 1);
    return step_attr(&a, state, &attr);
}

MISTAKE(bad_transition)
{
    ready_for(IBV_QPS_RTR);
    step(&a, wrong ? IBV_QPS_RTS : IBV_QPS_RTR); /* here */
}

MISTAKE(missing_attribute)
{
    int mask = ready_for(IBV_QPS_RTR);

    ibv_modify_qp(a.qp, &attr, wrong ? mask & ~IBV_QP_MIN_RNR_TIMER : mask); /* here */
}

MISTAKE(forbidden_attribute)
{
    int mask = ready_for(IBV_QPS_RTR);

    ibv_modify_qp(a.qp, &attr, mask | (wrong ? IBV_QP_TIMEOUT : IBV_QP_PKEY_INDEX)); /* here */
}

MISTAKE(bad_value)
{
    int mask = ready_for(IBV_QPS_RTR);

    attr.path_mtu = wrong ? 1024 >> 4 : IBV_MTU_1024;
    ibv_modify_qp(a.qp, &attr, mask); /* here */
}

MISTAKE(bad_value__port)
{
    int mask = ready_for(IBV_QPS_INIT);

    attr.port_num = !wrong;
    ibv_modify_qp(a.qp, &attr, mask); /* here */
}

MISTAKE(missing_grh)
{
    int mask = ready_for(IBV_QPS_RTR);

    attr.ah_attr.is_global = !wrong;
    ibv_modify_qp(a.qp, &attr, mask); /* here */
}

MISTAKE(iwarp_manual_connect)
{
    ready_for(IBV_QPS_RTS);
    step(&a, wrong ? IBV_QPS_RTS : IBV_QPS_ERR); /* here */
}

MISTAKE(bad_gid_index)
{
    struct ibv_ah_attr address = own_address();

    address.grh.sgid_index += wrong;
    ibv_create_ah(dev.pd, &address); /* here */
}

MISTAKE(unreachable_gid)
{
    struct ibv_ah_attr address = own_address();

    address.grh.sgid_index = wrong ? 1 : 2;
    ibv_create_ah(dev.pd, &address); /* here */
}

MISTAKE(memlock_limit)
{
    char *memory = aligned_alloc(4096, 1 << 17);

    MUST(ibv_reg_mr(dev.pd, memory, 1 << 15, 0));
    ibv_reg_mr(dev.pd, memory, (1 << 15) + wrong, 0); /* here */
}

MISTAKE(device_limit)
{
    ibv_create_cq(dev.ctx, dev.attr.max_cqe + wrong, NULL, NULL, 0); /* here */
}

MISTAKE(device_limit__count)
{
    for (int made = 1; made < dev.attr.max_pd + wrong; made++)
        ibv_alloc_pd(dev.ctx); /* here */
}

MISTAKE(bad_registration)
{
    ibv_reg_mr(dev.pd, &attr, 8, IBV_ACCESS_REMOTE_WRITE | !wrong); /* here */
}

MISTAKE(object_busy)
{
    pair(IBV_QPT_RC);
    ibv_destroy_qp(wrong ? b.qp : a.qp);
    ibv_destroy_cq(a.send_cq); /* here */
}

MISTAKE(qp_not_ready)
{
    pair(IBV_QPT_RC);
    bring_to(&a, wrong ? IBV_QPS_RTR : IBV_QPS_RTS);
    prepare(&r, &a, &b, IBV_WR_SEND, 1, 8);
    post(&a, &r); /* here */
}

MISTAKE(queue_full)
{
    started_pair(IBV_QPT_RC);
    prepare(&r, &a, &b, IBV_WR_RDMA_WRITE, 1, 8);
    for (uint32_t i = 0; i < a.cfg.cap.max_send_wr + wrong; i++)
        post(&a, &r); /* here */
}

MISTAKE(request_too_large)
{
    started_pair(IBV_QPT_RC);
    prepare(&r, &a, &b, IBV_WR_RDMA_WRITE, 1, a.cfg.cap.max_inline_data + wrong);
    r.wr.send_flags |= IBV_SEND_INLINE;
    post(&a, &r); /* here */
}

MISTAKE(private_data_too_long)
{
    struct rdma_conn_param param = {.private_data = &attr, .private_data_len = 56 + wrong};

    prepare_client();
    rdma_connect(client, &param); /* here */
}

MISTAKE(cm_address)
{
    struct rdma_cm_id *other;

    prepare_client();
    listen_on(PORT_NUMBER);
    MUST(!rdma_create_id(channel, &other, NULL, RDMA_PS_TCP));
    rdma_bind_addr(other, address_of(NULL, PORT_NUMBER + !wrong)); /* here */
}

MISTAKE(cm_address__resolving)
{
    MUST((channel = rdma_create_event_channel()) &&
         !rdma_create_id(channel, &client, NULL, RDMA_PS_TCP));
    rdma_resolve_addr(client, NULL, address_of(wrong ? "198.18.0.77" : NULL, 1), 100); /* here */
    next_event();
}

MISTAKE(failed_call)
{
    uint16_t pkey;

    ibv_query_pkey(dev.ctx, PORT, wrong ? dev.port.pkey_tbl_len : 0, &pkey); /* here */
}

MISTAKE(no_listener)
{
    prepare_client();
    listen_on(PORT_NUMBER + wrong);
    rdma_connect(client, NULL); /* here */
    next_event();
}

MISTAKE(connect_failed)
{
    struct ibv_qp_init_attr init = {.cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC};

    prepare_client();
    listen_on(PORT_NUMBER);
    rdma_connect(client, NULL); /* here */

    struct rdma_cm_id *id = next_event()->id;

    MUST(!(wrong ? rdma_reject(id, NULL, 0)
                 : rdma_create_qp(id, NULL, &init) || rdma_accept(id, NULL)));
    next_event();
}
