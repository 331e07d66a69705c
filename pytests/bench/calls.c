/* Prints the nanoseconds that a post and an empty poll take, on null_verbs.c. */
#include <infiniband/verbs.h>
#include <stdio.h>
#include <time.h>

enum { POSTS = 2000000, POLLS = 50000000 };

static double now_ns(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

int main(void)
{
    struct ibv_context *context = ibv_open_device(ibv_get_device_list(NULL)[0]);
    struct ibv_qp qp = {.context = context, .qp_num = 17, .qp_type = IBV_QPT_RC};
    struct ibv_cq cq = {.context = context};
    struct ibv_sge sge = {.length = 64, .lkey = 1};
    struct ibv_send_wr wr = {.sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND}, *bad;
    struct ibv_wc wc;
    double start = now_ns();

    for (wr.wr_id = 0; wr.wr_id < POSTS; wr.wr_id++) {
        sge.addr = wr.wr_id % 512 * sge.length;
        ibv_post_send(&qp, &wr, &bad);
    }

    double middle = now_ns();

    for (int i = 0; i < POLLS; i++)
        ibv_poll_cq(&cq, 1, &wc);
    printf("%f %f\n", (middle - start) / POSTS, (now_ns() - middle) / POLLS);
    return 0;
}
