/* A libibverbs whose one device does nothing, so that a call costs only what the wrappers add. */
#include <errno.h>
#include <infiniband/verbs.h>

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
    return 0;
}

static int poll_cq(struct ibv_cq *cq, int wanted, struct ibv_wc *wcs)
{
    return 0;
}

struct ibv_device **ibv_get_device_list(int *num_devices)
{
    static struct ibv_device device = {.name = "null0"}, *list[] = {&device, NULL};

    if (num_devices)
        *num_devices = 1;
    return list;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    static struct ibv_context context = {.ops = {.post_send = post_send, .poll_cq = poll_cq}};

    context.device = device;
    return &context;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
    return EOPNOTSUPP;
}
