#include <arpa/inet.h>

#include "mistakes.h"

extern const struct mistake first_mistake[] __asm__("__start_mistakes"), end_of_mistakes[] __asm__(
                                                                             "__stop_mistakes");

struct end a, b;
struct request r;
struct rdma_event_channel *channel;
struct rdma_cm_id *client, *listener;

void pair(enum ibv_qp_type type)
{
    struct config config = defaults(type);

    config.timeout = 10;
    create_pair(&a, &b, config);
}

void started_pair(enum ibv_qp_type type)
{
    pair(type);
    start_pair(&a, &b);
}

void settle(struct ibv_cq *cq)
{
    struct ibv_wc wc;

    MUST(wait_wc(cq, &wc, WAIT_MS));
}

struct sockaddr *address_of(const char *ip, int port)
{
    static struct sockaddr_in address;

    address = (struct sockaddr_in){AF_INET, htons((uint16_t)port), dev.ip};
    if (ip)
        inet_pton(AF_INET, ip, &address.sin_addr);
    return (struct sockaddr *)&address;
}

struct rdma_cm_event *next_event(void)
{
    struct rdma_cm_event *event;

    MUST(!rdma_get_cm_event(channel, &event));
    return event;
}

void prepare_client(void)
{
    struct ibv_qp_init_attr attr = {.cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC};

    MUST(channel = rdma_create_event_channel());
    MUST(!rdma_create_id(channel, &client, NULL, RDMA_PS_TCP));
    MUST(!rdma_resolve_addr(client, NULL, address_of(NULL, PORT_NUMBER), 500));
    rdma_ack_cm_event(next_event());
    MUST(!rdma_resolve_route(client, 500));
    rdma_ack_cm_event(next_event());
    MUST(!rdma_create_qp(client, NULL, &attr));
}

void listen_on(int port)
{
    MUST(!rdma_create_id(channel, &listener, NULL, RDMA_PS_TCP));
    MUST(!rdma_bind_addr(listener, address_of(NULL, port)) && !rdma_listen(listener, 1));
}

int main(int argc, char **argv)
{
    for (const struct mistake *m = first_mistake; argc == 3 && m < end_of_mistakes; m++) {
        if (strcmp(m->name, argv[1]) == 0) {
            open_device();
            start_budget();
            m->run(strcmp(argv[2], "wrong") == 0);
            return 0;
        }
    }
    fputs("usage: mistakes CASE wrong|right\n", stderr);
    return 2;
}
