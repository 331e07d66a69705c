/* A server that gives each connection a PD, a channel and a CQ of its own. */
#include "common.h"

enum { CONNECTIONS = 3 };

static void serve_one(void)
{
    cm_await(RDMA_CM_EVENT_CONNECT_REQUEST);

    struct ibv_pd *own_pd = ibv_alloc_pd(id->verbs);
    struct ibv_comp_channel *events = ibv_create_comp_channel(id->verbs);
    struct ibv_cq *cq = ibv_create_cq(id->verbs, 4, NULL, events, 0);
    struct ibv_qp_init_attr attr = {
        .send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC};

    MUST(cq && !rdma_create_qp(id, own_pd, &attr));
    cm_connect();
    meet();
    cm_await(RDMA_CM_EVENT_DISCONNECTED);
    if (fixed)
        rdma_destroy_qp(id);
    ibv_destroy_cq(cq);
    ibv_destroy_comp_channel(events);
    ibv_dealloc_pd(own_pd);
    if (!fixed)
        rdma_destroy_qp(id);
    rdma_destroy_id(id);
}

void serve(void)
{
    cm_listen();
    for (int i = 0; i < CONNECTIONS; i++) {
        meet();
        serve_one();
    }
}

void call(void)
{
    for (int i = 0; i < CONNECTIONS; i++) {
        meet();
        cm_begin();
        cm_connect();
        meet();
        rdma_disconnect(id);
        rdma_destroy_qp(id);
        rdma_destroy_id(id);
    }
}
