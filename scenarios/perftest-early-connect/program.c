/* Two ends that meet over TCP, and then connect by rdma_cm. */
#include "common.h"

static bool try_connect(void)
{
    struct rdma_conn_param param = cm_param();

    cm_begin();
    MUST(!rdma_connect(id, &param));

    struct rdma_cm_event *event = cm_next();
    bool established = event->event == RDMA_CM_EVENT_ESTABLISHED;

    if (!established && !fixed)
        fail("%s, status %d", rdma_event_str(event->event), event->status);
    rdma_ack_cm_event(event);
    return established;
}

void serve(void)
{
    meet();
    cm_begin();
    cm_connect();
    cm_await(RDMA_CM_EVENT_DISCONNECTED);
}

void call(void)
{
    meet();
    for (int tries = 1; !try_connect(); tries++) {
        MUST(tries < 100);
        rdma_destroy_qp(id);
        rdma_destroy_id(id);
        usleep(20000);
    }
    rdma_disconnect(id);
}
