#include "pytests/mock/card.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "traces/base/basics.h"

enum {
    MAX_MESSAGE_BYTES = 1 << 16,
    SEGMENT_BYTES = 16,
    MAX_WQE_BYTES = 1024,
    CQE_DATA_BYTES = 32, /* a message up to this long arrives in its CQE */
    IDLE_US = 200,
    LATE_ERROR_US = 50000,
    FIRST_TIMESTAMP = 1000,
    NOT_YET = -1, /* in place of a syndrome: try the WQE again */
};

struct mock_cq cqs[MAX_HANDLES];
struct mock_mr mrs[MAX_HANDLES];
struct mock_qp qps[MAX_HANDLES];
pthread_mutex_t card_lock = PTHREAD_MUTEX_INITIALIZER;

static char message[MAX_MESSAGE_BYTES];

static struct sockaddr_un address_of(uint32_t qpn)
{
    struct sockaddr_un address = {AF_UNIX};
    struct stat fabric = {0};

    stat(getenv("SYSFS_PATH") ?: "", &fabric);
    snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "mock-mlx5-%lu-%u", fabric.st_ino,
             qpn);
    return address;
}

int card_listen(uint32_t qpn)
{
    struct sockaddr_un address = address_of(qpn);
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (bind(fd, (struct sockaddr *)&address, sizeof(address)))
        abort();
    return fd;
}

static void complete(struct mock_cq *cq, struct mlx5_cqe64 cqe, uint8_t op_own, uint8_t syndrome)
{
    struct mlx5_cqe64 *slot = &cq->ring[cq->made % cq->size];

    cqe.timestamp = htobe64(FIRST_TIMESTAMP + cq->made);
    if (syndrome) {
        ((struct mlx5_err_cqe *)&cqe)->syndrome = syndrome;
        ((struct mlx5_err_cqe *)&cqe)->vendor_err_synd = 0;
    }
    memcpy(slot, &cqe, offsetof(struct mlx5_cqe64, op_own));
    __atomic_store_n(&slot->op_own, op_own | (cq->made++ / cq->size & 1), __ATOMIC_RELEASE);
}

/* Copies between an MR and `bytes`. False: the key does not cover the range. */
static bool dma(uint32_t key, uint64_t addr, char *bytes, uint64_t length, bool into_mr)
{
    const struct mock_mr *mr = &mrs[(key >> KEY_SHIFT) % MAX_HANDLES];

    if (mr->key != key || length > mr->length || addr - mr->iova > mr->length - length)
        return false;
    if (mr->bytes && into_mr)
        memcpy(mr->bytes + (addr - mr->iova), bytes, length);
    else if (mr->bytes)
        memcpy(bytes, mr->bytes + (addr - mr->iova), length);
    return true;
}

static void run_receives(struct mock_qp *qp)
{
    while (qp->receives_done != (uint16_t)be32toh(qp->doorbell[MLX5_RCV_DBR])) {
        const struct mlx5_wqe_data_seg *sge =
            (void *)(qp->receives + (qp->receives_done % qp->receive_count << qp->receive_shift));
        ssize_t length = qp->failed ? 0 : recv(qp->socket, message, sizeof(message), 0);
        struct mlx5_cqe64 cqe = {.byte_cnt = htobe32((uint32_t)length),
                                 .sop_drop_qpn = htobe32(qp->qpn),
                                 .wqe_counter = htobe16(qp->receives_done)};
        uint8_t op_own = MLX5_CQE_RESP_SEND << 4, syndrome = 0;

        if (length < 0)
            return;
        if (qp->failed) {
            syndrome = MLX5_CQE_SYNDROME_WR_FLUSH_ERR;
        } else if (length <= CQE_DATA_BYTES) {
            memcpy(&cqe, message, (size_t)length);
            op_own |= MLX5_INLINE_SCATTER_32;
        } else if (!dma(be32toh(sge->lkey), be64toh(sge->addr), message, (uint64_t)length, true)) {
            syndrome = MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
        }
        qp->failed = syndrome;
        qp->receives_done++;
        complete(qp->recv_cq, cqe, syndrome ? MLX5_CQE_RESP_ERR << 4 : op_own, syndrome);
    }
}

static bool is_local(uint32_t qpn)
{
    return qps[qpn % MAX_HANDLES].qpn == qpn;
}

/* Returns the syndrome, or 0. A WQE has one SGE at most, or inline data. */
static int carry_out(const struct mock_qp *qp, const char *wqe, const char *end, uint32_t *length)
{
    uint8_t opcode = be32toh(((const struct mlx5_wqe_ctrl_seg *)wqe)->opmod_idx_opcode) & UINT8_MAX;
    const struct mlx5_wqe_raddr_seg *remote = (const void *)(wqe + SEGMENT_BYTES);
    const struct mlx5_wqe_data_seg *sge = (const void *)(remote + (opcode != MLX5_OPCODE_SEND));
    uint32_t count = (const char *)sge < end ? be32toh(sge->byte_count) : 0;
    bool reads = opcode == MLX5_OPCODE_RDMA_READ;

    *length = count & ~MLX5_INLINE_SEG;
    if (*length > sizeof(message))
        return MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR;
    if (count & MLX5_INLINE_SEG)
        memcpy(message, (const char *)sge + sizeof(count), *length);
    else if (count && !dma(be32toh(sge->lkey), be64toh(sge->addr), message, count, false))
        return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
    if (opcode == MLX5_OPCODE_SEND) {
        struct sockaddr_un to = address_of(qp->dest_qpn);

        if (sendto(qp->socket, message, *length, 0, (struct sockaddr *)&to, sizeof(to)) >= 0)
            return 0;
        return errno == EAGAIN ? NOT_YET : MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR;
    }
    if (!is_local(qp->dest_qpn) || !count)
        return 0;
    if (!dma(be32toh(remote->rkey), be64toh(remote->raddr), message, *length, !reads))
        return MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR;
    if (reads)
        dma(be32toh(sge->lkey), be64toh(sge->addr), message, count, true);
    return 0;
}

static void run_sends(struct mock_qp *qp)
{
    while (qp->sends_done != (uint16_t)be32toh(qp->doorbell[MLX5_SND_DBR])) {
        _Alignas(uint64_t) char wqe[MAX_WQE_BYTES];
        const struct mlx5_wqe_ctrl_seg *control = (const void *)wqe;
        size_t blocks = 0, bytes;
        uint32_t length = 0;

        do { /* it may wrap around the ring's end */
            memcpy(wqe + blocks * MLX5_SEND_WQE_BB,
                   qp->sends + (qp->sends_done + blocks) % qp->send_count * MLX5_SEND_WQE_BB,
                   MLX5_SEND_WQE_BB);
            bytes = (size_t)(be32toh(control->qpn_ds) & 0x3f) * SEGMENT_BYTES;
        } while (++blocks * MLX5_SEND_WQE_BB < bytes);

        int syndrome =
            qp->failed ? MLX5_CQE_SYNDROME_WR_FLUSH_ERR : carry_out(qp, wqe, wqe + bytes, &length);

        if (syndrome == NOT_YET)
            return;
        if (syndrome && !qp->failed && getenv("MOCK_FLUSH_FIRST")) {
            qp->failed = true;
            run_receives(qp);
            usleep(LATE_ERROR_US);
            syndrome = MLX5_CQE_SYNDROME_WR_FLUSH_ERR;
        }
        qp->failed = syndrome;
        if (syndrome || control->fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE)
            complete(qp->send_cq,
                     (struct mlx5_cqe64){.byte_cnt = htobe32(length),
                                         .sop_drop_qpn = htobe32(
                                             be32toh(control->opmod_idx_opcode) << 24 | qp->qpn),
                                         .wqe_counter = htobe16(qp->sends_done)},
                     (syndrome ? MLX5_CQE_REQ_ERR : MLX5_CQE_REQ) << 4, (uint8_t)syndrome);
        qp->sends_done += blocks;
    }
}

static void *run_card(void *unused)
{
    for (;; usleep(IDLE_US)) {
        pthread_mutex_lock(&card_lock);
        for (struct mock_qp *qp = qps; qp < qps + COUNT(qps); qp++) {
            if (qp->qpn) {
                run_sends(qp);
                run_receives(qp);
            }
        }
        pthread_mutex_unlock(&card_lock);
    }
    return NULL;
}

/* A card takes no signals. */
int card_start(void)
{
    pthread_t thread;
    sigset_t all, kept;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &kept);

    int error = pthread_create(&thread, NULL, run_card, NULL);

    pthread_sigmask(SIG_SETMASK, &kept, NULL);
    return error;
}
