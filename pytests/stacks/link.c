#include "link.h"

#include <dlfcn.h>
#include <err.h>
#include <stdlib.h>

enum { GID_INDEX = 1, DEPTH = 2 };

struct link {
    struct ibv_qp *qp;
    struct ibv_mr *mr;
    uint64_t rounds, out, in[DEPTH];
};

static void *verb(const char *name)
{
    void *library = dlopen("libibverbs.so.1", RTLD_NOW);
    void *function = library ? dlvsym(library, name, "IBVERBS_1.1") : NULL;

    if (!function)
        errx(1, "%s", dlerror());
    return function;
}

#define VERB(name) ((__typeof__(&(name)))verb(#name))
#define MUST(good) ((good) ? (void)0 : err(1, "%s", #good))

static void post_receive(struct link *link, uint64_t slot)
{
    struct ibv_sge sge = {(uintptr_t)&link->in[slot], sizeof(uint64_t), link->mr->lkey};
    struct ibv_recv_wr wr = {.sg_list = &sge, .num_sge = 1}, *bad;

    MUST(!ibv_post_recv(link->qp, &wr, &bad));
}

struct link *link_open(struct link_address *own)
{
    struct ibv_device **devices = VERB(ibv_get_device_list)(NULL);
    struct link *link = calloc(1, sizeof(*link));
    struct ibv_qp_init_attr wanted = {
        .cap = {1, DEPTH, 1, 1}, .qp_type = IBV_QPT_RC, .sq_sig_all = 1};
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT, .port_num = 1};
    struct ibv_context *context;
    struct ibv_pd *pd;

    MUST(link && devices && devices[0] && (context = VERB(ibv_open_device)(devices[0])));
    MUST(pd = VERB(ibv_alloc_pd)(context));
    MUST(link->mr = VERB(ibv_reg_mr)(pd, link, sizeof(*link), IBV_ACCESS_LOCAL_WRITE));
    MUST(wanted.send_cq = VERB(ibv_create_cq)(context, 1, NULL, NULL, 0));
    MUST(wanted.recv_cq = VERB(ibv_create_cq)(context, DEPTH, NULL, NULL, 0));
    MUST(link->qp = VERB(ibv_create_qp)(pd, &wanted));
    MUST(!VERB(ibv_modify_qp)(
        link->qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
    MUST(!VERB(ibv_query_gid)(context, 1, GID_INDEX, &own->gid));
    own->qpn = link->qp->qp_num;
    for (int slot = 0; slot < DEPTH; slot++)
        post_receive(link, (uint64_t)slot);
    return link;
}

void link_connect(struct link *link, const struct link_address *peer)
{
    struct ibv_qp_attr attr = {
        .qp_state = IBV_QPS_RTR,
        .path_mtu = IBV_MTU_1024,
        .dest_qp_num = peer->qpn,
        .min_rnr_timer = 12,
        .timeout = 14,
        .retry_cnt = 7,
        .rnr_retry = 7,
        .ah_attr = {.grh = {.dgid = peer->gid, .sgid_index = GID_INDEX, .hop_limit = 1},
                    .is_global = 1,
                    .port_num = 1}};

    MUST(!VERB(ibv_modify_qp)(link->qp, &attr,
                              IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                                  IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
                                  IBV_QP_MIN_RNR_TIMER));
    attr.qp_state = IBV_QPS_RTS;
    MUST(!VERB(ibv_modify_qp)(link->qp, &attr,
                              IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                  IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC));
}

static enum ibv_wc_status await(struct ibv_cq *cq)
{
    struct ibv_wc wc;

    while (ibv_poll_cq(cq, 1, &wc) < 1)
        continue;
    return wc.status;
}

const char *link_swap(struct link *link, uint64_t *number)
{
    struct ibv_sge sge = {(uintptr_t)&link->out, sizeof(uint64_t), link->mr->lkey};
    struct ibv_send_wr wr = {.sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND}, *bad;
    uint64_t slot = link->rounds++ % DEPTH;

    link->out = *number;
    MUST(!ibv_post_send(link->qp, &wr, &bad));

    enum ibv_wc_status status = await(link->qp->send_cq) ?: await(link->qp->recv_cq);

    if (status)
        return VERB(ibv_wc_status_str)(status);
    *number = link->in[slot];
    post_receive(link, slot);
    return NULL;
}
