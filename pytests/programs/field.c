/*
 * Failures as they come from the field, for recording on a device and replaying.
 *
 * usage: field CASE buggy|fixed [SERVER | @FILE]
 *
 * The variable MISHAP stands for what a machine does to a program by chance: with it a thread is
 * held up, or the process is killed, at the place that the case marks. A replay does not have it.
 */
#include <assert.h>
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define MUST(condition) ((condition) ? (void)0 : (perror(#condition), exit(9)))

enum { BUFFER_BYTES = 4096, RECEIVE_BYTES = 256, MISHAP_US = 1500000, DEADLINE_MS = 350 };

static struct rdma_cm_id *id;
static struct ibv_mr *mr;
static char buffer[BUFFER_BYTES];
static bool fixed, is_client;
static struct region {
    uint64_t addr, rkey;
} peer;

static void held_up(void)
{
    if (getenv("MISHAP"))
        usleep(MISHAP_US);
}

static struct rdma_cm_id *endpoint(const char *server)
{
    struct rdma_addrinfo hints = {.ai_flags = server ? 0 : RAI_PASSIVE,
                                  .ai_port_space = RDMA_PS_TCP},
                         *info;
    struct ibv_qp_init_attr qp = {.cap = {8, 8, 1, 1}, .qp_type = IBV_QPT_RC, .sq_sig_all = 1};
    struct rdma_cm_id *made;

    MUST(!rdma_getaddrinfo(server ?: "0.0.0.0", "7450", &hints, &info));
    MUST(!rdma_create_ep(&made, info, NULL, &qp));
    MUST(server || !rdma_listen(made, 1));
    return made;
}

static void link_up(const char *server)
{
    id = endpoint(server);
    MUST(server || !rdma_get_request(id, &id));
    MUST(mr = rdma_reg_write(id, buffer, sizeof(buffer)));
    for (int i = 0; i < 4; i++)
        MUST(!rdma_post_recv(id, NULL, buffer, RECEIVE_BYTES, mr));

    struct region own = {(uintptr_t)buffer, mr->rkey};
    struct rdma_conn_param param = {&own, sizeof(own), .retry_count = 1};

    MUST(!(server ? rdma_connect : rdma_accept)(id, &param));
    if (server)
        memcpy(&peer, id->event->param.conn.private_data, sizeof(peer));
}

/* False if nothing has come after that many tries, a millisecond apart. */
static bool await(struct ibv_cq *cq, unsigned tries)
{
    struct ibv_wc wc;

    for (; !ibv_poll_cq(cq, 1, &wc); usleep(1000))
        if (!--tries)
            return false;
    if (wc.status) {
        fprintf(stderr, "status %d\n", wc.status);
        exit(1);
    }
    return true;
}

static void send_bytes(size_t bytes)
{
    MUST(!rdma_post_send(id, NULL, buffer, bytes, mr, 0));
    await(id->send_cq, -1U);
}

static void receive(void)
{
    await(id->recv_cq, -1U);
}

static void write_at(uint64_t offset)
{
    MUST(!rdma_post_write(id, NULL, buffer, 64, mr, 0, peer.addr + offset, (uint32_t)peer.rkey));
    await(id->send_cq, -1U);
}

static void too_long(void)
{
    if (is_client)
        send_bytes(fixed ? RECEIVE_BYTES : RECEIVE_BYTES + 1);
    else
        receive();
}

static void assertion(void)
{
    if (!is_client) {
        receive();
        return;
    }
    MUST(!rdma_post_send(id, NULL, buffer, 8, mr, 0));
    assert(!getenv("MISHAP"));
    await(id->send_cq, -1U);
}

/* The server does not wait for the write, so that it also ends when the write fails. */
static void offset(void)
{
    uint64_t slot = strtoul(getenv("SLOT") ?: "0", NULL, 10);

    if (is_client)
        write_at(fixed ? slot % (BUFFER_BYTES - 64) : slot);
    else
        sleep(2);
}

static void early_dereg(void)
{
    if (is_client) {
        held_up();
        write_at(0);
        send_bytes(8);
        return;
    }
    await(id->recv_cq, fixed ? -1U : DEADLINE_MS);
    MUST(!ibv_dereg_mr(mr));
    sleep(3);
}

static void deadline(void)
{
    if (!is_client) {
        receive();
        held_up();
        MUST(!rdma_post_send(id, NULL, buffer, 8, mr, 0));
        usleep(100000);
        return;
    }
    send_bytes(8);
    if (!await(id->recv_cq, fixed ? -1U : DEADLINE_MS))
        exit(3);
}

/* As a user who gives up on a hang. */
static void kill_soon(void)
{
    timer_t timer;

    MUST(!timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_signo = SIGKILL}, &timer));
    MUST(!timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 500000000}, NULL));
}

static void lost_wakeup(void)
{
    struct ibv_cq *cq;
    void *context;

    if (is_client) {
        usleep(300000);
        send_bytes(8);
        return;
    }
    held_up();
    MUST(!ibv_req_notify_cq(id->recv_cq, 0));
    if (fixed && await(id->recv_cq, 1))
        return;
    if (getenv("MISHAP"))
        kill_soon();
    MUST(!ibv_get_cq_event(id->recv_cq_channel, &cq, &context));
}

static void killed(void)
{
    struct rdma_cm_event *event;

    if (!is_client) {
        receive();
        usleep(100000);
        if (getenv("MISHAP"))
            raise(SIGKILL);
        send_bytes(8);
        return;
    }
    send_bytes(8);
    while (!await(id->recv_cq, 2))
        if (poll(&(struct pollfd){id->channel->fd, POLLIN}, 1, 0) && !await(id->recv_cq, 2) &&
            !rdma_get_cm_event(id->channel, &event))
            exit(fixed ? 0 : 4);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"too-long", too_long},       {"daemon", too_long},
                 {"assertion", assertion},     {"offset", offset},
                 {"early-dereg", early_dereg}, {"deadline", deadline},
                 {"lost-wakeup", lost_wakeup}, {"killed", killed}};
    char address[64];

    MUST(argc >= 3);

    const char *server = argv[3];

    fixed = strcmp(argv[2], "fixed") == 0;
    is_client = server;
    if (server && *server == '@') {
        FILE *file = fopen(server + 1, "r");

        MUST(file && fscanf(file, "%63s", address) == 1 && !fclose(file));
        server = address;
    }
    MUST(server || strcmp(argv[1], "daemon") != 0 || !daemon(true, true));
    link_up(server);
    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++)
        if (strcmp(argv[1], cases[i].name) == 0)
            cases[i].run();
    return 0;
}
