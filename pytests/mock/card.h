/*
 * A mock of a ConnectX and its kernel driver, beneath the real mlx5 provider. It is a preload:
 * kernel.c answers the uverbs commands, and card.c is a thread that carries out WQEs.
 *
 * It has RC SEND, RDMA WRITE and RDMA READ, checks keys, and flushes a QP after an error. SENDs
 * also reach other processes with the same $SYSFS_PATH, through Unix sockets. WRITEs and READs to
 * those only complete.
 *
 * With $MOCK_FLUSH_FIRST, a failing send behaves as on Soft-RoCE on a busy machine: the receives
 * are flushed first, and some time later the send completes as flushed too.
 */
#ifndef PYTESTS_MOCK_CARD_H
#define PYTESTS_MOCK_CARD_H

#include <infiniband/mlx5dv.h>
#include <pthread.h>
#include <stdbool.h>

#pragma GCC visibility push(hidden)

enum { MAX_HANDLES = 256, KEY_SHIFT = 8 }; /* a key is a handle and a version */

struct mock_cq {
    struct mlx5_cqe64 *ring;
    uint32_t size, made;
};

struct mock_mr {
    uint32_t key;
    char *bytes; /* NULL: only the device has them */
    uint64_t iova, length;
};

struct mock_qp {
    uint32_t qpn, dest_qpn; /* 0: the entry is free */
    char *sends, *receives;
    uint32_t send_count, receive_count, receive_shift;
    uint16_t sends_done, receives_done;
    volatile uint32_t *doorbell;
    struct mock_cq *send_cq, *recv_cq;
    bool failed;
    int socket;
};

extern struct mock_cq cqs[MAX_HANDLES];
extern struct mock_mr mrs[MAX_HANDLES];
extern struct mock_qp qps[MAX_HANDLES];
extern pthread_mutex_t card_lock;

int card_listen(uint32_t qpn); /* returns the QP's socket */
int card_start(void);

#pragma GCC visibility pop

#endif
