/*
 * Four messages between two QPs of one process, on the mlx5 provider. It prints each completion,
 * and then what arrived. The words of its command line choose the calls:
 *
 *   dv-open                                the device, by mlx5dv_open_device
 *   wr | dv-qp | dv-builders               ibv_wr_* calls, and how the QP is made
 *   ex-cq | dv-cq | stamps                 an extended CQ with no optional field, or with
 * timestamps two-cqs                                receives have a CQ of their own iova | dmabuf |
 * gpu | rereg | import   the MR write | read                           in place of SEND small,
 * inline, reset, bad-rkey, init-obj, arm
 */
#include <error.h>
#include <infiniband/mlx5dv.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define MUST(x)                                \
    ({                                         \
        __auto_type result = (x);              \
        if (!result)                           \
            error(3, errno, "failed: %s", #x); \
        result;                                \
    })

enum { MESSAGES = 4, SLOT_BYTES = 48, SMALL_BYTES = 8, MR_BYTES = 4096, TARGET = MR_BYTES / 2 };
enum { RECEIVE_IDS = 10, IDLE_RECEIVE_ID = 99, IOVA = 0x10000, LIMIT_SECONDS = 100, POLL_US = 100 };

static char **words;
static char *memory;
static uint64_t base; /* what the device calls it */
static struct ibv_mr *mr;

static bool has(const char *word)
{
    for (char **each = words; *each; each++)
        if (strcmp(*each, word) == 0)
            return true;
    return false;
}

static bool has_extended_cq(void)
{
    return has("ex-cq") || has("dv-cq") || has("stamps");
}

static bool has_batches(void)
{
    return has("wr") || has("dv-qp") || has("dv-builders");
}

static void register_memory(struct ibv_pd *pd)
{
    const int access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
    char *gpu = mmap(NULL, MR_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    memory = mmap(NULL, MR_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    base = has("iova") || has("dmabuf") ? IOVA : (uintptr_t)(has("gpu") ? gpu : memory);
    if (has("dmabuf"))
        mr = MUST(ibv_reg_dmabuf_mr(pd, 0, MR_BYTES, base, 0, access));
    else if (has("iova"))
        mr = MUST(ibv_reg_mr_iova2(pd, memory, MR_BYTES, base, access));
    else
        mr = MUST(ibv_reg_mr(pd, has("gpu") || has("rereg") ? gpu : memory, MR_BYTES, access));
    if (has("rereg"))
        MUST(!ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, memory, MR_BYTES, 0));
    if (has("import"))
        mr = MUST(ibv_import_mr(pd, mr->handle));
    for (size_t i = 0; i < MESSAGES; i++) {
        memset(memory + i * SLOT_BYTES, (int)('a' + i), SLOT_BYTES);
        memset(memory + TARGET + i * SLOT_BYTES, '.', SLOT_BYTES);
    }
}

static struct ibv_cq *create_cq(struct ibv_context *context)
{
    struct ibv_cq_init_attr_ex attr = {
        .cqe = 20, .wc_flags = has("stamps") ? IBV_WC_EX_WITH_COMPLETION_TIMESTAMP : 0};

    if (!has_extended_cq())
        return MUST(ibv_create_cq(context, (int)attr.cqe, NULL, NULL, 0));

    struct ibv_cq_ex *cq = MUST(has("dv-cq") ? mlx5dv_create_cq(context, &attr, NULL)
                                             : ibv_create_cq_ex(context, &attr));

    MUST(!cq->read_qp_num);
    return ibv_cq_ex_to_cq(cq);
}

static struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_cq **cqs)
{
    struct ibv_qp_init_attr_ex attr = {
        .send_cq = cqs[0],
        .recv_cq = cqs[1],
        .cap = {10, 10, 1, 1, SLOT_BYTES},
        .qp_type = IBV_QPT_RC,
        .pd = pd,
        .comp_mask = IBV_QP_INIT_ATTR_PD | (has_batches() ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0),
        .send_ops_flags =
            IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ};
    struct mlx5dv_qp_init_attr own = {.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_SEND_OPS_FLAGS,
                                      .send_ops_flags = MLX5DV_QP_EX_WITH_RAW_WQE};

    if (has("dv-qp") || has("dv-builders"))
        return MUST(mlx5dv_create_qp(pd->context, &attr, has("dv-qp") ? NULL : &own));
    return MUST(ibv_create_qp_ex(pd->context, &attr));
}

static void connect_qp(struct ibv_qp *qp, const struct ibv_qp *peer)
{
    static const int masks[] = {
        [IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
        [IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                        IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
        [IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                        IBV_QP_MAX_QP_RD_ATOMIC};
    struct ibv_qp_attr attr = {.qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
                               .port_num = 1,
                               .path_mtu = IBV_MTU_1024,
                               .dest_qp_num = peer->qp_num,
                               .timeout = 14,
                               .retry_cnt = 7,
                               .rnr_retry = 7,
                               .max_rd_atomic = 1,
                               .max_dest_rd_atomic = 1,
                               .ah_attr = {.dlid = 1, .port_num = 1}};

    for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
        MUST(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[attr.qp_state]));
}

static void post_receive(struct ibv_qp *qp, uint64_t id, uint64_t slot)
{
    struct ibv_sge sge = {base + TARGET + slot * SLOT_BYTES, SLOT_BYTES, mr->lkey};
    struct ibv_recv_wr wr = {id, NULL, &sge, 1}, *bad;

    MUST(!ibv_post_recv(qp, &wr, &bad));
}

static int post_batch(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
    ibv_wr_start(qp);
    qp->wr_id = wr->wr_id;
    qp->wr_flags = wr->send_flags;
    if (wr->opcode == IBV_WR_SEND)
        ibv_wr_send(qp);
    else if (wr->opcode == IBV_WR_RDMA_WRITE)
        ibv_wr_rdma_write(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
    else
        ibv_wr_rdma_read(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
    if (has("inline"))
        ibv_wr_set_inline_data(qp, (void *)wr->sg_list->addr, wr->sg_list->length);
    else
        ibv_wr_set_sge(qp, wr->sg_list->lkey, wr->sg_list->addr, wr->sg_list->length);
    return ibv_wr_complete(qp);
}

static int post_message(struct ibv_qp *qp, uint64_t slot)
{
    uint64_t from = base + slot * SLOT_BYTES, to = from + TARGET;
    struct ibv_sge sge = {has("read") ? to : from, has("small") ? SMALL_BYTES : SLOT_BYTES,
                          mr->lkey};
    struct ibv_send_wr *bad,
        wr = {slot + 1,
              NULL,
              &sge,
              1,
              IBV_WR_SEND,
              IBV_SEND_SIGNALED | (has("inline") ? IBV_SEND_INLINE : 0),
              .wr.rdma = {has("read") ? from : to, mr->rkey + has("bad-rkey")}};

    if (has("write") || has("read"))
        wr.opcode = has("read") ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE;
    return has_batches() ? post_batch(ibv_qp_to_qp_ex(qp), &wr) : ibv_post_send(qp, &wr, &bad);
}

static bool poll_one(struct ibv_cq *cq, struct ibv_wc *wc)
{
    struct ibv_cq_ex *extended = (struct ibv_cq_ex *)cq;
    int error = has_extended_cq() ? ibv_start_poll(extended, &(struct ibv_poll_cq_attr){0})
                                  : (ibv_poll_cq(cq, 1, wc) > 0 ? 0 : ENOENT);

    if (error && error != ENOENT)
        printf("poll=%d\n", error);
    if (error || !has_extended_cq())
        return !error;
    *wc = (struct ibv_wc){extended->wr_id, extended->status};
    if (has("stamps") && !wc->status)
        printf("stamp%lu=%lu\n", wc->wr_id, ibv_wc_read_completion_ts(extended));
    ibv_end_poll(extended);
    return true;
}

/* Until the last send has completed, and then the last receive, or after an error the idle one. */
static void print_completions(struct ibv_cq **cqs, bool sends)
{
    bool seen[IDLE_RECEIVE_ID + 1] = {0}, failed = false;
    struct ibv_wc wc = {0};

    while (!seen[MESSAGES] ||
           (failed ? !seen[IDLE_RECEIVE_ID] : sends && !seen[RECEIVE_IDS + MESSAGES])) {
        if (!poll_one(cqs[1], &wc) && !poll_one(cqs[0], &wc)) {
            usleep(POLL_US);
            continue;
        }
        printf("wc %lu %d\n", wc.wr_id, wc.status);
        MUST(wc.wr_id <= IDLE_RECEIVE_ID);
        seen[wc.wr_id] = true;
        failed |= wc.wr_id <= MESSAGES && wc.status;
    }
}

int main(int argc, char **argv)
{
    words = argv;
    alarm(LIMIT_SECONDS);

    struct ibv_device *device = MUST(ibv_get_device_list(NULL)[0]);
    struct ibv_context *context =
        MUST(has("dv-open") ? mlx5dv_open_device(device, NULL) : ibv_open_device(device));
    struct ibv_pd *pd = MUST(ibv_alloc_pd(context));
    struct ibv_cq *cqs[2] = {create_cq(context)};

    cqs[1] = has("two-cqs") ? create_cq(context) : cqs[0];
    register_memory(pd);

    struct ibv_qp *qp = create_qp(pd, cqs), *peer = create_qp(pd, cqs);
    bool sends = !has("write") && !has("read");

    connect_qp(qp, peer);
    connect_qp(peer, qp);
    if (has("reset")) {
        MUST(!ibv_modify_qp(qp, &(struct ibv_qp_attr){IBV_QPS_RESET}, IBV_QP_STATE));
        printf("early=%d\n", post_message(qp, 0));
        connect_qp(qp, peer);
    }
    if (has("init-obj"))
        MUST(!mlx5dv_init_obj(&(struct mlx5dv_obj){.qp = {qp, &(struct mlx5dv_qp){0}}},
                              MLX5DV_OBJ_QP));
    if (has("arm"))
        MUST(!ibv_req_notify_cq(cqs[0], 0));
    for (uint64_t i = 0; sends && i < MESSAGES; i++)
        post_receive(peer, RECEIVE_IDS + i + 1, i);
    post_receive(qp, IDLE_RECEIVE_ID, MESSAGES);
    for (uint64_t i = 0; i < MESSAGES; i++)
        for (int error; (error = post_message(qp, i));)
            printf("refused%lu=%d\n", i + 1, error);
    print_completions(cqs, sends);
    printf("data=");
    for (const char *slot = memory + TARGET; slot < memory + TARGET + (size_t)MESSAGES * SLOT_BYTES;
         slot += SLOT_BYTES)
        printf("%c%c", slot[0] & 0x80 ? '!' : slot[0], slot[SLOT_BYTES - 1]);
    putchar('\n');
    MUST(!ibv_destroy_qp(qp) && !ibv_destroy_qp(peer));
    return 0;
}
