/* Two ends that swap their memory keys in the private data of the connection. */
#include "common.h"

enum { PATIENCE_SECONDS = 10 };

struct keys {
    uint64_t addr;
    uint32_t rkey;
};

static struct keys theirs;

static void take_keys(const struct rdma_cm_event *event)
{
    if (event->param.conn.private_data)
        memcpy(&theirs, event->param.conn.private_data, sizeof(theirs));
}

static void offer_keys(void)
{
    struct rdma_conn_param param = cm_param();
    struct keys own = {(uintptr_t)buffer, mr->rkey};

    param.private_data = &own;
    param.private_data_len = sizeof(own);
    MUST(!(server ? rdma_connect : rdma_accept)(id, &param));
}

void serve(void)
{
    cm_begin();
    offer_keys();
    cm_await(RDMA_CM_EVENT_ESTABLISHED);
    cm_await(RDMA_CM_EVENT_DISCONNECTED);
}

void call(void)
{
    cm_begin();
    offer_keys();

    struct rdma_cm_event *event = cm_expect(RDMA_CM_EVENT_ESTABLISHED);

    if (fixed)
        take_keys(event);
    rdma_ack_cm_event(event);
    if (!fixed)
        take_keys(event);
    for (int waited = 0; !theirs.rkey; sleep(1)) {
        if (waited++ == PATIENCE_SECONDS) {
            fputs("no metadata from the peer\n", stderr);
            abort();
        }
    }
    rdma_disconnect(id);
}
