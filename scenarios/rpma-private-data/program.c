/* A client that takes a descriptor from the reply, if there is one. */
#include "common.h"

struct descriptor {
    uint32_t magic, rkey;
};

void serve(void)
{
    cm_begin();
    cm_connect();
    cm_await(RDMA_CM_EVENT_DISCONNECTED);
}

void call(void)
{
    struct rdma_conn_param param = cm_param();

    cm_begin();
    MUST(!rdma_connect(id, &param));
    param = cm_expect(RDMA_CM_EVENT_ESTABLISHED)->param.conn;

    const struct descriptor *descriptor = param.private_data;
    bool present = param.private_data_len && (!fixed || descriptor->magic);

    rdma_disconnect(id);
    if (present && !descriptor->magic)
        fail("a bad descriptor of %u bytes", param.private_data_len);
}
