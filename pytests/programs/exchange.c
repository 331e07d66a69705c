/*
 * usage: exchange rc|ud COUNT [SERVER]
 * A client sends numbered messages at a slow pace. Both sides say what they see, and end at the
 * first trouble.
 */
#include <fcntl.h>
#include <rdma/rdma_verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define MUST(condition) ((condition) ? (void)0 : (perror(#condition), exit(1)))

enum { SLOTS = 16, MESSAGE_BYTES = 1000, GRH_BYTES = 40, RETRIES = 3, ACK_TIMEOUT = 16 };
enum { PACE_MS = 50, LINGER_MS = 1500, SILENCE_MS = 4000, STANDSTILL_MS = 1500 };

static uint8_t slots[SLOTS][GRH_BYTES + MESSAGE_BYTES];
static struct rdma_cm_id *id;
static struct ibv_mr *mr;
static const char *side;
static bool datagrams, done;

static long now_ms(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

static void tell(const char *key, const char *value, bool last)
{
    printf("%s.%s=%s\n", side, key, value);
    done |= last;
}

static void nap_and_look(int ms)
{
    static long looked; /* a pause may also begin between two naps */
    long before = looked ?: now_ms();
    struct ibv_async_event async;
    struct rdma_cm_event *event;

    usleep(1000 * ms);
    looked = now_ms();
    if (looked - before > STANDSTILL_MS)
        tell("stood_still", "yes", true);
    while (!ibv_get_async_event(id->verbs, &async)) {
        tell("async", ibv_event_type_str(async.event_type),
             async.event_type == IBV_EVENT_GID_CHANGE);
        ibv_ack_async_event(&async);
    }
    if (!datagrams && !rdma_get_cm_event(id->channel, &event))
        tell("cm", rdma_event_str(event->event), true);
}

static void stop_blocking(void)
{
    MUST(!fcntl(id->verbs->async_fd, F_SETFL, O_NONBLOCK));
    MUST(!fcntl(id->channel->fd, F_SETFL, O_NONBLOCK));
}

static void serve(int count)
{
    struct rdma_cm_id *listener = id;
    char order[256] = "";
    struct ibv_wc wc;

    MUST(!rdma_listen(listener, 1) && !rdma_get_request(listener, &id));
    MUST(mr = rdma_reg_msgs(id, slots, sizeof(slots)));
    for (int i = 0; i < SLOTS; i++)
        MUST(!rdma_post_recv(id, slots[i], slots[i], sizeof(slots[i]), mr));
    MUST(!rdma_accept(id, NULL));
    stop_blocking();
    for (long end = now_ms() + SILENCE_MS; !done; nap_and_look(5)) {
        while (ibv_poll_cq(id->recv_cq, 1, &wc) == 1 && !wc.status) {
            uint8_t *slot = (uint8_t *)wc.wr_id;
            int number = slot[datagrams ? GRH_BYTES : 0];

            snprintf(order + strlen(order), sizeof(order) - strlen(order), "%d,", number);
            end = now_ms() + (number == count ? LINGER_MS : SILENCE_MS);
            rdma_post_recv(id, slot, slot, sizeof(slots[0]), mr);
        }
        if (now_ms() > end)
            tell("silence", "yes", true);
    }
    tell("got", order, true);
}

static void send_all(int count)
{
    struct rdma_conn_param param = {.retry_count = RETRIES, .rnr_retry_count = 7};
    struct ibv_ah *ah = NULL;
    struct ibv_wc wc = {0};
    uint32_t peer = 0;
    long slowest = 0;

    MUST(mr = rdma_reg_msgs(id, slots, sizeof(slots)));
    MUST(datagrams || !rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT,
                                       &(uint8_t){ACK_TIMEOUT}, 1));
    MUST(!rdma_connect(id, &param));
    if (datagrams) {
        MUST(ah = ibv_create_ah(id->pd, &id->event->param.ud.ah_attr));
        peer = id->event->param.ud.qp_num;
    }
    stop_blocking();
    for (int number = 1; number <= count && !done; number++, nap_and_look(PACE_MS)) {
        long began = now_ms();

        slots[0][0] = (uint8_t)number;
        MUST(!(ah ? rdma_post_ud_send(id, NULL, slots, MESSAGE_BYTES, mr, 0, ah, peer)
                  : rdma_post_send(id, NULL, slots, MESSAGE_BYTES, mr, 0)));
        while (!done && !ibv_poll_cq(id->send_cq, 1, &wc))
            nap_and_look(1);
        slowest = now_ms() - began > slowest ? now_ms() - began : slowest;
        if (wc.status)
            tell("status", ibv_wc_status_str(wc.status), true);
    }
    printf("client.slowest_ms=%ld\n", slowest);
}

int main(int argc, char **argv)
{
    MUST(argc == 3 || argc == 4);
    datagrams = strcmp(argv[1], "ud") == 0;
    side = argv[3] ? "client" : "server";
    setlinebuf(stdout);

    struct rdma_addrinfo *address, hints = {.ai_flags = argv[3] ? 0 : RAI_PASSIVE,
                                            .ai_family = AF_INET,
                                            .ai_qp_type = datagrams ? IBV_QPT_UD : IBV_QPT_RC,
                                            .ai_port_space = datagrams ? RDMA_PS_UDP : RDMA_PS_TCP};
    struct ibv_qp_init_attr attr = {.cap = {SLOTS, SLOTS, 1, 1}, .sq_sig_all = 1};

    MUST(!rdma_getaddrinfo(argv[3], "7471", &hints, &address));
    MUST(!rdma_create_ep(&id, address, NULL, &attr));
    (argv[3] ? send_all : serve)((int)strtol(argv[2], NULL, 10));
    return 0;
}
