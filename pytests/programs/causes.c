/* usage: causes CASE [again]. Small programs for test_causes.py. */
#include <assert.h>
#include <infiniband/verbs.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

static volatile int flag, *volatile nowhere;

static __attribute__((noinline)) int crash_by(const char *how)
{
    if (strcmp(how, "trap") == 0)
        __builtin_trap();
    return strcmp(how, "null") == 0 ? *nowhere : 7 / flag;
}

static void *set_flag(void *unused)
{
    sleep(2);
    flag = 1;
    return NULL;
}

static void *wait_for_work(void *unused)
{
    pause();
    return NULL;
}

static void start_idle_threads(void)
{
    for (int i = 0; i < 6; i++) {
        pthread_t thread;
        char name[16];

        snprintf(name, sizeof(name), "worker-%d", i);
        assert(!pthread_create(&thread, NULL, wait_for_work, NULL));
        assert(!pthread_setname_np(thread, name));
    }
}

static struct ibv_qp *make_qp(void)
{
    struct ibv_context *context = ibv_open_device(ibv_get_device_list(NULL)[0]);
    struct ibv_cq *cq = ibv_create_cq(context, 4, NULL, ibv_create_comp_channel(context), 0);
    struct ibv_qp_init_attr attr = {
        .send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_UD};

    return ibv_create_qp(ibv_alloc_pd(context), &attr);
}

/* A flush is the shortest way to a completion. */
static void wait_with_timeouts(struct ibv_qp *qp)
{
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT, .port_num = 1};
    struct ibv_recv_wr *bad;
    int timeouts = 0;

    assert(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY));
    assert(!ibv_post_recv(qp, &(struct ibv_recv_wr){0}, &bad) &&
           !ibv_req_notify_cq(qp->recv_cq, 0));
    attr.qp_state = IBV_QPS_ERR;
    assert(!ibv_modify_qp(qp, &attr, IBV_QP_STATE));
    while (poll(&(struct pollfd){qp->recv_cq->channel->fd, POLLIN}, 1, 10) < 1)
        timeouts++;
    assert(timeouts);
}

static void destroy_too_soon(struct ibv_qp *qp, int again)
{
    struct ibv_cq *cq = qp->send_cq;

    assert(ibv_destroy_cq(cq) && !ibv_destroy_qp(qp));
    assert(!again || !ibv_destroy_cq(cq));
}

int main(int argc, char **argv)
{
    const char *name = argc > 1 ? argv[1] : "";
    unsigned char chance = 0;
    pthread_t thread;

    if (strcmp(name, "spin") == 0) {
        assert(!pthread_create(&thread, NULL, set_flag, NULL));
        while (!flag)
            continue;
    } else if (strcmp(name, "idle") == 0) {
        start_idle_threads();
        pause();
    } else if (strcmp(name, "late-event") == 0) {
        wait_with_timeouts(make_qp());
    } else if (strcmp(name, "busy") == 0) {
        destroy_too_soon(make_qp(), argc > 2);
    } else if (strcmp(name, "by-chance") == 0) {
        assert(getrandom(&chance, 1, 0) == 1 && chance % 2);
    } else {
        return crash_by(name);
    }
    return 0;
}
