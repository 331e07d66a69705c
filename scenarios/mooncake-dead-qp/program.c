/* A client that writes ten times a second, and waits for its port after a failure. */
#include "common.h"

enum { WRITES = 30, GO_ON = 'g', RECONNECT = 'r' };

static void await_port(void)
{
    while (!ibv_query_port(context, 1, &port) && port.state != IBV_PORT_ACTIVE)
        usleep(100000);
}

void serve(void)
{
    char order = RECONNECT;

    for (make_qp(); order == RECONNECT; reset_qp()) {
        connect_qp();
        swap("", &order, 1);
    }
}

void call(void)
{
    int failures = 0;

    connect_qp();
    for (int i = 0; i < WRITES; i++, usleep(100000)) {
        post(IBV_WR_RDMA_WRITE, 0, 8);
        if (!await_any(send_cq).status)
            continue;
        failures++;
        await_port();
        if (fixed) {
            swap(&(char){RECONNECT}, &(char){0}, 1);
            reset_qp();
            connect_qp();
        }
    }
    swap(&(char){GO_ON}, &(char){0}, 1);
    if (failures > 1)
        fail("%d writes failed", failures);
}
