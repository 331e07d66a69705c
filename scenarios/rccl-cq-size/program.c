/* A receiver whose requests each come in three parts. */
#include "common.h"

enum { REQUESTS = 15, PARTS = 3 };

void serve(void)
{
    want.cq_entries = REQUESTS * (fixed ? PARTS : 2);
    make_qp();
    for (size_t i = 0; i < (size_t)REQUESTS * PARTS; i++)
        post_receive(i, 8);
    connect_qp();
    for (int i = 0; i < REQUESTS * PARTS; i++)
        await(recv_cq);
    meet();
}

void call(void)
{
    connect_qp();
    for (int i = 0; i < REQUESTS * PARTS; i++) {
        post(IBV_WR_SEND, 0, 8);
        await(send_cq);
    }
    meet();
}
