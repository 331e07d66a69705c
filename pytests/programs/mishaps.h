/* The rdma_cm connections of mishaps.c. */
#ifndef MISHAPS_H
#define MISHAPS_H

#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MUST(condition) ((condition) ? (void)0 : (perror(#condition), exit(9)))

enum { BUFFER_BYTES = 4096, RECEIVE_BYTES = 256, QUEUE_DEPTH = 64, FOR_EVER = -1 };

struct region {
    uint64_t addr, rkey;
};

struct link {
    struct rdma_cm_id *id;
    struct ibv_mr *mr;
    struct region peer;
    char buffer[BUFFER_BYTES];
};

static const char *server; /* NULL in the server */

static inline struct rdma_cm_id *endpoint(void)
{
    struct rdma_addrinfo hints = {.ai_flags = server ? 0 : RAI_PASSIVE,
                                  .ai_port_space = RDMA_PS_TCP},
                         *info;
    struct ibv_qp_init_attr qp = {
        .cap = {QUEUE_DEPTH, QUEUE_DEPTH, 1, 1}, .qp_type = IBV_QPT_RC, .sq_sig_all = 1};
    struct rdma_cm_id *made;

    MUST(!rdma_getaddrinfo(server ?: "0.0.0.0", "7450", &hints, &info));
    MUST(!rdma_create_ep(&made, info, NULL, &qp));
    MUST(server || !rdma_listen(made, 8));
    return made;
}

static inline void post_receives(struct link *link, int count)
{
    for (int i = 0; i < count; i++)
        MUST(!rdma_post_recv(link->id, NULL, link->buffer, RECEIVE_BYTES, link->mr));
}

static inline struct link *link_up(int receives)
{
    static struct rdma_cm_id *listener;
    struct link *link = calloc(1, sizeof(*link));

    MUST(link);
    if (server)
        link->id = endpoint();
    else
        MUST(!rdma_get_request(listener = listener ?: endpoint(), &link->id));
    MUST(link->mr = rdma_reg_write(link->id, link->buffer, BUFFER_BYTES));
    post_receives(link, receives);

    struct region own = {(uintptr_t)link->buffer, link->mr->rkey};
    struct rdma_conn_param param = {&own, sizeof(own), .retry_count = 1};

    MUST(!(server ? rdma_connect : rdma_accept)(link->id, &param));
    if (server)
        memcpy(&link->peer, link->id->event->param.conn.private_data, sizeof(link->peer));
    return link;
}

/* Returns the WR's id plus 1; or 0 if nothing has come after that many tries, 1 ms apart. */
static inline uint64_t await(struct ibv_cq *cq, int tries)
{
    struct ibv_wc wc;

    for (; !ibv_poll_cq(cq, 1, &wc); usleep(1000))
        if (tries != FOR_EVER && !--tries)
            return 0;
    if (wc.status) {
        fprintf(stderr, "status %d\n", wc.status);
        exit(1);
    }
    return wc.wr_id + 1;
}

static inline void send_bytes(struct link *link, size_t bytes)
{
    MUST(!rdma_post_send(link->id, NULL, link->buffer, bytes, link->mr, 0));
    await(link->id->send_cq, FOR_EVER);
}

static inline void receive(struct link *link)
{
    await(link->id->recv_cq, FOR_EVER);
}

static inline void write_at(struct link *link, uint64_t offset)
{
    MUST(!rdma_post_write(link->id, NULL, link->buffer, 64, link->mr, 0, link->peer.addr + offset,
                          (uint32_t)link->peer.rkey));
    await(link->id->send_cq, FOR_EVER);
}

#endif
