/* Two sessions, one after the other, on the same QP numbers. */
#include "common.h"

static void begin(uint64_t session)
{
    if (qp)
        reset_qp();
    else
        make_qp();
    want.psn = qp->qp_num + (fixed ? (uint32_t)session << 16 : 0);
    if (!server)
        post_receive(0, 8);
    connect_qp();
}

void serve(void)
{
    for (uint64_t session = 1; session <= 2; session++) {
        begin(session);
        await(recv_cq);
        meet();
        if (buffer[0] != session)
            fail("session %lu got the message of session %lu", session, buffer[0]);
    }
}

void call(void)
{
    for (uint64_t session = 1; session <= 2; session++) {
        begin(session);
        buffer[0] = session;
        post(IBV_WR_SEND, 0, 8);
        await(send_cq);
        meet();
    }
}
