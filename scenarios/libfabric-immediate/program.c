/* A receiver that widens the immediate value. */
#include "common.h"

#define VALUE 0x89abcdefU

void serve(void)
{
    make_qp();
    post_receive(0, 8);
    connect_qp();

    uint32_t immediate = be32toh(await(recv_cq).imm_data);
    uint64_t wide = fixed ? immediate : (uint64_t)(int32_t)immediate;

    meet();
    if (wide != VALUE)
        fail("received 0x%lx", wide);
}

void call(void)
{
    struct request request;

    connect_qp();
    prepare(&request, IBV_WR_RDMA_WRITE_WITH_IMM, 8, 8);
    request.wr.imm_data = htobe32(VALUE);
    submit(&request);
    await(send_cq);
    meet();
}
