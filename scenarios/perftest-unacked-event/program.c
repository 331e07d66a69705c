/* A client that cleans up after finding no listener. */
#include "common.h"

void serve(void)
{
    open_device();
    meet();
}

void call(void)
{
    struct rdma_conn_param param = cm_param();

    cm_begin();
    MUST(!rdma_connect(id, &param));

    struct rdma_cm_event *event = cm_next();

    puts(rdma_event_str(event->event));
    fflush(stdout);
    if (fixed)
        rdma_ack_cm_event(event);
    rdma_destroy_qp(id);
    rdma_destroy_id(id);
    meet();
}
