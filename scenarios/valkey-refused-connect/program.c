/* A client whose server is not there, and whose command buffer comes with the connection. */
#include "common.h"

static uint64_t *command;

void serve(void)
{
    open_device();
    meet();
    MUST(read(side_socket(), &(char){0}, 1) == 0);
}

static bool connect_to_server(void)
{
    struct rdma_conn_param param = cm_param();

    cm_begin();
    MUST(!rdma_connect(id, &param));

    struct rdma_cm_event *event = cm_next();

    if (event->event == RDMA_CM_EVENT_ESTABLISHED)
        command = buffer;
    rdma_ack_cm_event(event);
    return command || !fixed;
}

static void send_command(void)
{
    *command = 1; /* NOLINT(clang-analyzer-core.NullDereference): the bug */
    post(IBV_WR_SEND, 0, 8);
}

void call(void)
{
    meet();
    if (connect_to_server())
        send_command();
    else
        puts("could not connect");
}
