/* Sends one packet, and prints the port's state after each of the next two asynchronous events. */
#include <stdio.h>

#include "loopback.h"

int main(void)
{
    static char memory[8];
    struct ibv_send_wr wr = {.opcode = IBV_WR_RDMA_WRITE}, *bad;
    struct address own;

    open_device(4, memory, sizeof(memory));

    struct ibv_qp *qp = make_qp(4, &own);

    connect_qp(qp, &own);
    MUST(!ibv_post_send(qp, &wr, &bad));
    for (int i = 0; i < 2; i++) {
        struct ibv_async_event event;
        struct ibv_port_attr port;

        MUST(!ibv_get_async_event(pd->context, &event) && !ibv_query_port(pd->context, 1, &port));
        printf("%s: %s\n", ibv_event_type_str(event.event_type), ibv_port_state_str(port.state));
        ibv_ack_async_event(&event);
    }
    return 0;
}
