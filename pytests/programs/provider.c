/*
 * Prints what a provider decides by itself: sizes, errnos of posts, and which fields of a CQE it
 * writes. It needs an InfiniBand port. The simulated ConnectX must print what libmlx5 does.
 */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "loopback.h"
#include "traces/base/basics.h"

enum { RANDOM_QPS = 600, UNTOUCHED = 0xee };

static char memory[8192];
static uint64_t draws;

#define PICK(...) \
    ((const uint32_t[]){__VA_ARGS__})[hash64(1, draws++) % COUNT(((const uint32_t[]){__VA_ARGS__}))]

static void show_qp(enum ibv_qp_type type, uint64_t ops, struct ibv_qp_cap cap, struct ibv_srq *srq)
{
    struct ibv_qp_init_attr_ex attr = {.send_cq = cq,
                                       .recv_cq = cq,
                                       .srq = srq,
                                       .cap = cap,
                                       .qp_type = type,
                                       .pd = pd,
                                       .comp_mask = IBV_QP_INIT_ATTR_PD |
                                                    (ops ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0),
                                       .send_ops_flags = ops};
    struct ibv_qp *qp = ibv_create_qp_ex(pd->context, &attr);
    int error = errno;

    printf("qp %d ops 0x%lx srq %d asks %u %u %u %u %u=", type, ops, !!srq, cap.max_send_wr,
           cap.max_recv_wr, cap.max_send_sge, cap.max_recv_sge, cap.max_inline_data);
    if (!qp) {
        printf("%s\n", strerrorname_np(error));
        return;
    }
    printf("%u %u %u %u %u\n", attr.cap.max_send_wr, attr.cap.max_recv_wr, attr.cap.max_send_sge,
           attr.cap.max_recv_sge, MAX((int)attr.cap.max_inline_data, 0));
    MUST(!ibv_destroy_qp(qp));
}

static struct ibv_srq *new_srq(struct ibv_srq_attr *sizes)
{
    struct ibv_srq_init_attr attr = {.attr = *sizes};
    struct ibv_srq *srq = ibv_create_srq(pd, &attr);

    *sizes = attr.attr;
    return srq;
}

static void show_sizes(void)
{
    static const uint32_t entries[] = {0, 1, 2, 3, 4, 100, 127, 128, 4096, 16384, 32767, 32769};
    struct ibv_srq *shared = new_srq(&(struct ibv_srq_attr){1, 1});

    MUST(shared);
    for (int i = 0; i < RANDOM_QPS; i++) {
        enum ibv_qp_type type = PICK(IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD);
        uint64_t ops = PICK(0, 0, 0, IBV_QP_EX_WITH_SEND, IBV_QP_EX_WITH_RDMA_WRITE,
                            IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD, IBV_QP_EX_WITH_LOCAL_INV,
                            IBV_QP_EX_WITH_ATOMIC_WRITE);
        struct ibv_qp_cap cap;

        cap.max_send_wr = PICK(0, 1, 3, 10, 100, 2048, 2978, 4097, 8192, 8193, 16384, 32768);
        cap.max_recv_wr = PICK(0, 1, 2, 3, 10, 100, 1000, 1025, 32768, 32769);
        cap.max_send_sge = PICK(0, 1, 1, 2, 4, 5, 30, 52, 53, 60, 63, 64);
        cap.max_recv_sge = PICK(0, 1, 1, 2, 3, 5, 30, 32, 33);
        cap.max_inline_data = PICK(0, 0, 0, 1, 28, 60, 61, 256, 828, 829, 956, 988, 1004, 1005);
        /* The rxe provider, which runs above the simulated card, refuses this itself. */
        if (type == IBV_QPT_UC && ops == IBV_QP_EX_WITH_LOCAL_INV)
            ops = IBV_QP_EX_WITH_BIND_MW;
        show_qp(type, ops, cap, type == IBV_QPT_RC && PICK(0, 0, 0, 1) ? shared : NULL);
    }
    for (size_t i = 0; i < COUNT(entries); i++) {
        struct ibv_cq *other = ibv_create_cq(pd->context, (int)entries[i], NULL, NULL, 0);
        struct ibv_srq_attr sizes = {entries[i], (uint32_t)(i * 31 / (COUNT(entries) - 2))};
        struct ibv_srq *srq = new_srq(&sizes);

        printf("cq %u=%d\n", entries[i], other ? other->cqe : -1);
        printf("srq %u=%d %d\n", entries[i], srq ? (int)sizes.max_wr : -1,
               srq ? (int)sizes.max_sge : -1);
    }
}

static void move_to(struct ibv_qp *qp, enum ibv_qp_state state)
{
    static const int masks[IBV_QPS_ERR + 1] = {
        [IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
        [IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                        IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
        [IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                        IBV_QP_MAX_QP_RD_ATOMIC};
    struct ibv_qp_attr attr = {.qp_state = state,
                               .port_num = 1,
                               .qp_access_flags = RIGHTS,
                               .path_mtu = IBV_MTU_1024,
                               .dest_qp_num = qp->qp_num,
                               .timeout = 14,
                               .rnr_retry = 7,
                               .max_rd_atomic = 1,
                               .max_dest_rd_atomic = 1,
                               .ah_attr = {.dlid = 1, .port_num = 1}};

    MUST(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[state]));
}

static struct ibv_qp *new_qp(struct ibv_srq *srq, enum ibv_qp_state state)
{
    struct ibv_qp_init_attr_ex attr = {
        .send_cq = cq,
        .recv_cq = cq,
        .srq = srq,
        .cap = {4, 4, 1, 1},
        .qp_type = IBV_QPT_RC,
        .pd = pd,
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
        .send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_LOCAL_INV};
    struct ibv_qp *qp = ibv_create_qp_ex(pd->context, &attr);

    MUST(qp);
    for (enum ibv_qp_state next = IBV_QPS_INIT; next <= state; next++)
        move_to(qp, next);
    return qp;
}

static struct ibv_sge *sges(uint32_t length)
{
    static struct ibv_sge list[4];

    for (size_t i = 0; i < COUNT(list); i++)
        list[i] = (struct ibv_sge){(uintptr_t)memory, length, mr->lkey};
    return list;
}

static int try_send(struct ibv_qp *qp, enum ibv_wr_opcode opcode, unsigned flags, int count,
                    uint32_t length)
{
    struct ibv_send_wr wr = {.sg_list = sges(length),
                             .num_sge = count,
                             .opcode = opcode,
                             .send_flags = flags,
                             .wr.rdma = {(uintptr_t)memory + 4096, mr->rkey}},
                       *bad = NULL;
    int error = ibv_post_send(qp, &wr, &bad);

    MUST(!error || bad == &wr);
    return error;
}

static int try_recv(struct ibv_qp *qp, struct ibv_srq *srq, int count)
{
    struct ibv_recv_wr wr = {.sg_list = sges(64), .num_sge = count}, *bad;

    return qp ? ibv_post_recv(qp, &wr, &bad) : ibv_post_srq_recv(srq, &wr, &bad);
}

static int try_batch(struct ibv_qp *qp, int writes, size_t count, size_t inline_bytes)
{
    struct ibv_qp_ex *extended = ibv_qp_to_qp_ex(qp);

    ibv_wr_start(extended);
    for (int i = 0; i < writes; i++) {
        extended->wr_flags = 0;
        ibv_wr_rdma_write(extended, mr->rkey, (uintptr_t)memory + 4096);
        if (inline_bytes)
            ibv_wr_set_inline_data(extended, memory, inline_bytes);
        else
            ibv_wr_set_sge_list(extended, count, sges(8));
    }
    return ibv_wr_complete(extended);
}

#define SHOW(call) printf("%s at %d=%d\n", #call, __LINE__, call)

static void show_errnos(void)
{
    struct ibv_srq *srq = new_srq(&(struct ibv_srq_attr){1, 1});
    struct ibv_qp *qp;
    struct ibv_send_wr *bad;

    for (enum ibv_qp_state state = IBV_QPS_RESET; state <= IBV_QPS_RTS; state++) {
        qp = new_qp(NULL, state);
        printf("state %d=%d", state, try_recv(qp, NULL, 1));
        printf(" %d", try_send(qp, IBV_WR_RDMA_WRITE, 0, 1, 8));
        printf(" %d\n", try_batch(qp, 1, 1, 0));
        MUST(!ibv_destroy_qp(qp));
    }
    move_to(qp = new_qp(NULL, IBV_QPS_INIT), IBV_QPS_ERR);
    SHOW(try_send(qp, IBV_WR_SEND, 0, 0, 0));
    qp = new_qp(NULL, IBV_QPS_RTS);
    SHOW(ibv_post_send(qp, NULL, &bad));
    SHOW(try_send(qp, IBV_WR_RDMA_WRITE, 0, 2, 8));
    SHOW(try_send(qp, IBV_WR_RDMA_WRITE, IBV_SEND_INLINE, 1, 61));
    SHOW(try_send(qp, IBV_WR_RDMA_READ, IBV_SEND_INLINE, 1, 61));
    SHOW(try_send(qp, IBV_WR_ATOMIC_WRITE, 0, 1, 8));
    SHOW(try_send(qp, 99, 0, 1, 8));
    SHOW(try_batch(qp, 1, 2, 0));
    SHOW(try_batch(qp, 1, 0, 61));
    SHOW(try_batch(qp, 5, 1, 0));
    SHOW(try_recv(qp, NULL, 2));
    for (int i = 0; i < 5; i++) {
        printf("fill %d=%d", i, try_send(qp, IBV_WR_RDMA_WRITE, IBV_SEND_INLINE, 1, 60));
        printf(" %d\n", try_recv(qp, NULL, 1));
    }
    SHOW(try_recv(qp, NULL, 2));
    SHOW(try_recv(new_qp(srq, IBV_QPS_INIT), NULL, 1));
    SHOW(try_recv(NULL, srq, 1));
    SHOW(try_recv(NULL, srq, 1));
    SHOW(try_recv(NULL, srq, 2));
}

#define WRITTEN(field) (*(const uint8_t *)&wc.field == UNTOUCHED ? "" : " " #field)

static void show_completion(const char *name, struct ibv_cq *from)
{
    struct ibv_wc wc;

    memset(&wc, UNTOUCHED, sizeof(wc));
    while (!ibv_poll_cq(from, 1, &wc))
        continue;
    printf("%s=%d 0x%x%s%s%s%s%s%s%s\n", name, wc.status, wc.wc_flags, WRITTEN(opcode),
           WRITTEN(vendor_err), WRITTEN(byte_len), WRITTEN(imm_data), WRITTEN(pkey_index),
           WRITTEN(slid), WRITTEN(dlid_path_bits));
}

static void show_fields(void)
{
    struct ibv_qp *qp = new_qp(NULL, IBV_QPS_RTS);

    MUST(!try_send(qp, IBV_WR_RDMA_WRITE, IBV_SEND_SIGNALED, 1, 64));
    show_completion("write", cq);
    MUST(!try_send(qp, IBV_WR_RDMA_READ, IBV_SEND_SIGNALED, 1, 64));
    show_completion("read", cq);
    MUST(!try_recv(qp, NULL, 1) && !try_send(qp, IBV_WR_SEND, 0, 1, 64));
    show_completion("receive", cq);
    MUST(!try_send(qp, IBV_WR_RDMA_WRITE, 0, 1, sizeof(memory) + 1));
    show_completion("out of range", cq);
}

int main(void)
{
    open_device(64, memory, sizeof(memory));
    show_fields();
    show_errnos();
    show_sizes();
}
