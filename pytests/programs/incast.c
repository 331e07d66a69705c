/*
 * usage: incast TIMEOUT RETRIES write|read [bystander]
 * Each device of the host but the first moves 2 MiB to the first one. With `bystander`, the second
 * device also writes a few bytes to the third, once that is under way.
 */
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MAX_DEVICES = 16, BYTES = 64 << 10, MESSAGES = 32, GID_INDEX = 3, DEPTH = 16 };

#define MUST(condition) ((condition) ? (void)0 : (perror(#condition), exit(2)))

struct nic {
    struct ibv_context *context;
    struct ibv_cq *cq;
    struct ibv_mr *mr;
    struct ibv_ah_attr address;
};

static uint8_t timeout, retries;

static double now_us(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e6 + (double)time.tv_nsec / 1e3;
}

static struct nic open_nic(struct ibv_device *device)
{
    struct nic nic = {.context = ibv_open_device(device)};
    struct ibv_port_attr port;
    struct ibv_pd *pd;

    MUST(nic.context && (pd = ibv_alloc_pd(nic.context)) && !ibv_query_port(nic.context, 1, &port));
    MUST(nic.cq = ibv_create_cq(nic.context, MAX_DEVICES * MESSAGES, NULL, NULL, 0));
    MUST(nic.mr =
             ibv_reg_mr(pd, calloc(1, BYTES), BYTES,
                        IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ));
    nic.address = (struct ibv_ah_attr){
        .grh.sgid_index = GID_INDEX, .dlid = port.lid, .is_global = !port.lid, .port_num = 1};
    MUST(!ibv_query_gid(nic.context, 1, port.lid ? 0 : GID_INDEX, &nic.address.grh.dgid));
    return nic;
}

static struct ibv_qp *create_qp(const struct nic *nic)
{
    struct ibv_qp_init_attr init = {
        .send_cq = nic->cq, .recv_cq = nic->cq, .cap = {MESSAGES, 1, 1, 1}, .qp_type = IBV_QPT_RC};
    struct ibv_qp *qp = ibv_create_qp(nic->mr->pd, &init);

    MUST(qp);
    return qp;
}

static void start_qp(struct ibv_qp *qp, const struct nic *to, const struct ibv_qp *peer)
{
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT,
                               .path_mtu = IBV_MTU_1024,
                               .dest_qp_num = peer->qp_num,
                               .qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
                               .ah_attr = to->address,
                               .max_rd_atomic = DEPTH,
                               .max_dest_rd_atomic = DEPTH,
                               .port_num = 1,
                               .timeout = timeout,
                               .retry_cnt = retries};

    MUST(!ibv_modify_qp(qp, &attr,
                        IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
    attr.qp_state = IBV_QPS_RTR;
    MUST(!ibv_modify_qp(qp, &attr,
                        IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                            IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
    attr.qp_state = IBV_QPS_RTS;
    MUST(!ibv_modify_qp(qp, &attr,
                        IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                            IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC));
}

static struct ibv_qp *connect_nics(const struct nic *from, const struct nic *to)
{
    struct ibv_qp *own = create_qp(from), *peer = create_qp(to);

    start_qp(own, to, peer);
    start_qp(peer, from, own);
    return own;
}

static void post(struct ibv_qp *qp, const struct nic *from, const struct nic *to,
                 enum ibv_wr_opcode opcode, uint32_t bytes)
{
    struct ibv_sge sge = {(uintptr_t)from->mr->addr, bytes, from->mr->lkey};
    struct ibv_send_wr *bad, wr = {.sg_list = &sge,
                                   .num_sge = 1,
                                   .opcode = opcode,
                                   .send_flags = IBV_SEND_SIGNALED,
                                   .wr.rdma = {(uintptr_t)to->mr->addr, to->mr->rkey}};

    MUST(!(errno = ibv_post_send(qp, &wr, &bad)));
}

static uint32_t await(const struct nic *nic)
{
    struct ibv_wc wc;

    while (!ibv_poll_cq(nic->cq, 1, &wc))
        continue;
    if (wc.status) {
        printf("status=%d\n", wc.status);
        exit(1);
    }
    return wc.qp_num;
}

/* Returns how many other completions it took meanwhile. */
static int time_bystander(const struct nic *nics, struct ibv_qp *qp)
{
    int others = 0;

    for (; others < MESSAGES / 4; others++)
        await(&nics[1]);

    double start_us = now_us();

    post(qp, &nics[1], &nics[2], IBV_WR_RDMA_WRITE, 8);
    while (await(&nics[1]) != qp->qp_num)
        others++;
    printf("bystander_us=%.0f\n", now_us() - start_us);
    return others;
}

int main(int argc, char **argv)
{
    int count = 0, taken = 0;
    struct ibv_device **list = ibv_get_device_list(&count);
    struct nic nics[MAX_DEVICES];
    struct ibv_qp *qps[MAX_DEVICES];

    MUST(argc > 3 && count > 1 + (argc > 4) && count <= MAX_DEVICES);
    timeout = (uint8_t)strtol(argv[1], NULL, 10);
    retries = (uint8_t)strtol(argv[2], NULL, 10);

    int reads = strcmp(argv[3], "read") == 0;

    for (int i = 0; i < count; i++)
        nics[i] = open_nic(list[i]);
    for (int i = 1; i < count; i++)
        qps[i] = reads ? connect_nics(nics, &nics[i]) : connect_nics(&nics[i], nics);

    struct ibv_qp *bystander = argc > 4 ? connect_nics(&nics[1], &nics[2]) : NULL;
    double start_us = now_us();

    for (int n = 0; n < MESSAGES; n++)
        for (int i = 1; i < count; i++)
            post(qps[i], &nics[reads ? 0 : i], &nics[reads ? i : 0],
                 reads ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE, BYTES);
    if (bystander)
        taken = time_bystander(nics, bystander);
    for (int i = 1; i < count; i++)
        for (int n = i == 1 ? taken : 0; n < MESSAGES; n++)
            await(&nics[reads ? 0 : i]);
    printf("gigabits=%.2f\n", 8e-3 * (count - 1) * MESSAGES * BYTES / (now_us() - start_us));
    return 0;
}
