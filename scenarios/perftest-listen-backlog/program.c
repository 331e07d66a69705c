/* A client that connects all its QPs at once. */
#include "common.h"

enum { QPS = 4, CM_PORT = 18601 /* where cm_resolve() goes */ };

void serve(void)
{
    struct sockaddr_in any = {AF_INET, htons(CM_PORT)};

    MUST((cm_channel = rdma_create_event_channel()) &&
         !rdma_create_id(cm_channel, &listener, NULL, RDMA_PS_TCP) &&
         !rdma_bind_addr(listener, (struct sockaddr *)&any));
    MUST(!rdma_listen(listener, fixed ? QPS : 1));
    meet();
    for (int established = 0; established < QPS;) {
        struct rdma_cm_event *event = cm_next();
        struct rdma_conn_param param = cm_param();

        id = event->id;
        if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST) {
            cm_make_qp();
            MUST(!rdma_accept(id, &param));
        }
        established += event->event == RDMA_CM_EVENT_ESTABLISHED;
        rdma_ack_cm_event(event);
    }
    meet();
}

void call(void)
{
    struct rdma_conn_param param = cm_param();
    struct rdma_cm_id *ids[QPS];

    meet();
    for (int i = 0; i < QPS; i++) {
        cm_begin();
        ids[i] = id;
    }
    for (int i = 0; i < QPS; i++)
        MUST(!rdma_connect(ids[i], &param));
    for (int i = 0; i < QPS; i++)
        cm_await(RDMA_CM_EVENT_ESTABLISHED);
    meet();
}
