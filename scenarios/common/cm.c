/* A connection made by rdma_cm. */
#include <netdb.h>

#include "common.h"

struct rdma_event_channel *cm_channel;
struct rdma_cm_id *id, *listener;

static struct rdma_cm_id *new_id(struct sockaddr_in *address)
{
    struct addrinfo *found,
        hints = {.ai_flags = AI_PASSIVE, .ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
    struct rdma_cm_id *new;

    MUST(!getaddrinfo(server, "18601", &hints, &found));
    memcpy(address, found->ai_addr, sizeof(*address));
    freeaddrinfo(found);
    MUST((cm_channel = cm_channel ?: rdma_create_event_channel()) &&
         !rdma_create_id(cm_channel, &new, NULL, RDMA_PS_TCP));
    return new;
}

void cm_listen(void)
{
    struct sockaddr_in address;

    listener = new_id(&address);
    MUST(!rdma_bind_addr(listener, (struct sockaddr *)&address) && !rdma_listen(listener, 16));
}

struct rdma_cm_event *cm_next(void)
{
    struct rdma_cm_event *event;

    MUST(!rdma_get_cm_event(cm_channel, &event));
    return event;
}

struct rdma_cm_event *cm_expect(enum rdma_cm_event_type type)
{
    struct rdma_cm_event *event = cm_next();

    if (event->event != type)
        fail("%s, status %d", rdma_event_str(event->event), event->status);
    id = event->id;
    return event;
}

void cm_await(enum rdma_cm_event_type type)
{
    rdma_ack_cm_event(cm_expect(type));
}

void cm_resolve(void)
{
    struct sockaddr_in address;

    id = new_id(&address);
    MUST(!rdma_resolve_addr(id, NULL, (struct sockaddr *)&address, 5000));
    cm_await(RDMA_CM_EVENT_ADDR_RESOLVED);
    MUST(!rdma_resolve_route(id, 5000));
    cm_await(RDMA_CM_EVENT_ROUTE_RESOLVED);
}

void cm_make_qp(void)
{
    context = id->verbs;
    if (!send_cq)
        make_queues();

    struct ibv_qp_init_attr attr = qp_wanted();

    MUST(!rdma_create_qp(id, pd, &attr));
    qp = id->qp;
}

struct rdma_conn_param cm_param(void)
{
    return (struct rdma_conn_param){.responder_resources = want.read_depth,
                                    .initiator_depth = want.read_depth,
                                    .retry_count = want.retries,
                                    .rnr_retry_count = want.rnr_retries};
}

void cm_begin(void)
{
    if (server) {
        cm_resolve();
    } else {
        cm_listen();
        cm_await(RDMA_CM_EVENT_CONNECT_REQUEST);
    }
    cm_make_qp();
}

void cm_connect(void)
{
    struct rdma_conn_param param = cm_param();

    MUST(!(server ? rdma_connect : rdma_accept)(id, &param));
    cm_await(RDMA_CM_EVENT_ESTABLISHED);
}
