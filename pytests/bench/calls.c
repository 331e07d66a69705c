/*
 * Prints the nanoseconds of CPU time that a post and an empty poll take, on null_verbs.c. With an
 * argument, that many threads do so at once, each on a QP of its own.
 */
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { POSTS = 2000000, POLLS = 20000000, MAX_THREADS = 64 };

static struct ibv_context *context;
static struct worker {
    pthread_t thread;
    double post_ns, poll_ns;
} workers[MAX_THREADS];

static double cpu_ns(void)
{
    struct timespec time;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static void *work(void *data)
{
    struct worker *worker = data;
    struct ibv_qp qp = {
        .context = context, .qp_num = (uint32_t)(worker - workers) + 1, .qp_type = IBV_QPT_RC};
    struct ibv_cq cq = {.context = context};
    struct ibv_sge sge = {.length = 64, .lkey = 1};
    struct ibv_send_wr wr = {.sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND}, *bad;
    struct ibv_wc wc;
    double start = cpu_ns();

    for (wr.wr_id = 0; wr.wr_id < POSTS; wr.wr_id++) {
        sge.addr = wr.wr_id % 512 * sge.length;
        ibv_post_send(&qp, &wr, &bad);
    }

    double middle = cpu_ns();

    for (int i = 0; i < POLLS; i++)
        ibv_poll_cq(&cq, 1, &wc);
    worker->post_ns = (middle - start) / POSTS;
    worker->poll_ns = (cpu_ns() - middle) / POLLS;
    return NULL;
}

int main(int argc, char **argv)
{
    long count = argc > 1 ? strtol(argv[1], NULL, 10) : 1;
    double post_ns = 0, poll_ns = 0;

    if (count < 1 || count > MAX_THREADS)
        return 2;
    context = ibv_open_device(ibv_get_device_list(NULL)[0]);
    for (long i = 0; i < count; i++)
        pthread_create(&workers[i].thread, NULL, work, &workers[i]);
    for (long i = 0; i < count; i++) {
        pthread_join(workers[i].thread, NULL);
        post_ns += workers[i].post_ns / (double)count;
        poll_ns += workers[i].poll_ns / (double)count;
    }
    printf("%f %f\n", post_ns, poll_ns);
    return 0;
}
