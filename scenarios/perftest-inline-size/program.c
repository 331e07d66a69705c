/* A program that asks for inline data. */
#include "common.h"

void serve(void)
{
    make_queues();
    for (want.cap.max_inline_data = 220; !qp; want.cap.max_inline_data /= 2) {
        struct ibv_qp_init_attr attr = qp_wanted();

        qp = ibv_create_qp(pd, &attr);
        if (!qp && (!fixed || !want.cap.max_inline_data))
            fail("unable to create the QP");
    }
}

void call(void)
{
    serve();
}
