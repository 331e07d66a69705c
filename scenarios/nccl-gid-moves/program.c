/* Two ends that reconnect after an event on the port, or after three idle seconds. */
#include "common.h"

void serve(void)
{
    connect_qp();
    readable(context->async_fd, 3000);
    reset_qp();
    if (fixed)
        want.gid_index = find_gid();
    connect_qp();
}

void call(void)
{
    serve();
}
