/*
 * The tutorial's program: a client sends numbers, and a server returns their squares.
 * It has a race on purpose. docs/tutorial.md finds it and fixes it.
 *
 *   server: square          client: square SERVER
 */
#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>
#include <stdio.h>
#include <stdlib.h>

#define PORT "7471"
#define REQUESTS 3

static struct rdma_cm_id *listener, *id;
static struct ibv_mr *mr;
static struct {
    int in, out;
} buffer;

static void check(int failed, const char *what)
{
    if (failed) {
        fprintf(stderr, "%s failed\n", what);
        exit(1);
    }
}

/* Takes one completion from the CQ, and sleeps on the channel while there is none. */
static void await_completion(struct ibv_cq *cq)
{
    struct ibv_wc wc;
    void *context;

    while (ibv_poll_cq(cq, 1, &wc) == 0) {
        check(ibv_req_notify_cq(cq, 0), "ibv_req_notify_cq");
        check(ibv_get_cq_event(cq->channel, &cq, &context), "ibv_get_cq_event");
        ibv_ack_cq_events(cq, 1);
    }
    check(wc.status != IBV_WC_SUCCESS, "a work request");
}

static void post_receive(void)
{
    check(rdma_post_recv(id, NULL, &buffer.in, sizeof buffer.in, mr), "rdma_post_recv");
}

static void send_number(int number)
{
    buffer.out = number;
    check(rdma_post_send(id, NULL, &buffer.out, sizeof buffer.out, mr, 0), "rdma_post_send");
    await_completion(id->send_cq);
}

static int receive_number(void)
{
    await_completion(id->recv_cq);

    int number = buffer.in;

    post_receive();
    return number;
}

/* Connects to `server`, or accepts one client if that is NULL. */
static void open_connection(const char *server)
{
    struct rdma_addrinfo hints = {.ai_flags = server ? 0 : RAI_PASSIVE,
                                  .ai_port_space = RDMA_PS_TCP};
    struct ibv_qp_init_attr attr = {
        .cap = {.max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1},
        .sq_sig_all = 1};
    struct rdma_addrinfo *address;

    check(rdma_getaddrinfo(server, PORT, &hints, &address), "rdma_getaddrinfo");
    check(rdma_create_ep(&id, address, NULL, &attr), "rdma_create_ep");
    rdma_freeaddrinfo(address);
    if (!server) {
        listener = id;
        check(rdma_listen(listener, 1), "rdma_listen");
        check(rdma_get_request(listener, &id), "rdma_get_request");
    }
    mr = rdma_reg_msgs(id, &buffer, sizeof buffer);
    check(!mr, "rdma_reg_msgs");
    post_receive();
    check(server ? rdma_connect(id, NULL) : rdma_accept(id, NULL), "connecting");
}

int main(int argc, char **argv)
{
    const char *server = argc > 1 ? argv[1] : NULL;

    open_connection(server);
    for (int i = 1; i <= REQUESTS; i++) {
        if (server) {
            send_number(i);
            printf("%d squared is %d\n", i, receive_number());
        } else {
            int number = receive_number();

            send_number(number * number);
        }
    }
    rdma_disconnect(id);
    rdma_dereg_mr(mr);
    rdma_destroy_ep(id);
    if (listener)
        rdma_destroy_ep(listener);
    return 0;
}
