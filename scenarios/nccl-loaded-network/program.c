/* Each of the caller's cards writes at full speed to the server's one card. */
#include "common.h"

enum { MAX_SENDERS = 4, WRITES = 16, BYTES = 64 << 10 };

void serve(void)
{
    int senders = 0;

    swap(&(int){0}, &senders, sizeof(senders));
    for (int i = 0; i < senders; i++) {
        make_qp();
        connect_qp();
    }
    meet();
}

void call(void)
{
    struct {
        struct ibv_qp *qp;
        struct request write;
    } senders[MAX_SENDERS] = {0};
    int count = 0;
    struct ibv_device **list = ibv_get_device_list(&count);

    count = count < MAX_SENDERS ? count : MAX_SENDERS;
    swap(&count, &(int){0}, sizeof(count));
    want.timeout = fixed ? 14 : 6;
    want.retries = fixed ? 7 : 0;
    for (int i = 0; i < count; i++) {
        MUST((context = ibv_open_device(list[i])) && !ibv_query_port(context, 1, &port));
        want.gid_index = find_gid();
        pd = NULL;
        make_queues();
        make_qp();
        connect_qp();
        senders[i].qp = qp;
        prepare(&senders[i].write, IBV_WR_RDMA_WRITE, 0, BYTES);
    }
    for (int i = 0; i < count * WRITES; i++) {
        qp = senders[i % count].qp;
        submit(&senders[i % count].write);
    }
    for (int i = 0; i < count * WRITES; i++)
        await(senders[i % count].qp->send_cq);
    ibv_free_device_list(list);
    meet();
}
