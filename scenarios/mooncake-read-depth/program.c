/* Two ends with two connections between them. */
#include <sys/param.h>

#include "common.h"

enum { CONNECTIONS = 2, DEPTH = 16 };

void serve(void)
{
    struct ibv_device_attr device;

    open_device();
    MUST(!ibv_query_device(context, &device));
    want.read_depth = fixed ? MIN(DEPTH, device.max_res_rd_atom / CONNECTIONS) : DEPTH;
    for (int i = 0; i < CONNECTIONS; i++) {
        make_qp();
        connect_qp();
        printf("QP %d is ready\n", i + 1);
    }
}

void call(void)
{
    serve();
}
