/* Waits that never end. */
#include <signal.h>

#include "mistakes.h"

static struct ibv_comp_channel *completions;

static void pair_with_channel(void)
{
    struct config config = defaults(IBV_QPT_RC);

    MUST(config.recv_channel = completions = ibv_create_comp_channel(dev.ctx));
    create_pair(&a, &b, config);
    start_pair(&a, &b);
}

static void await_event(void)
{
    struct ibv_cq *cq;
    void *context;

    MUST(!ibv_get_cq_event(completions, &cq, &context));
}

static void spin_for_completion(struct ibv_cq *cq)
{
    struct ibv_wc wc;

    while (!ibv_poll_cq(cq, 1, &wc))
        continue;
}

MISTAKE(missed_completion)
{
    pair_with_channel();
    if (!wrong)
        ibv_req_notify_cq(b.recv_cq, 0);
    deliver(&a, &b, 1);
    ibv_req_notify_cq(b.recv_cq, 0);
    await_event(); /* here */
}

MISTAKE(cq_not_armed)
{
    pair_with_channel();
    for (uint64_t id = 0; id < 2; id++) {
        if (!id || !wrong)
            ibv_req_notify_cq(b.recv_cq, 0);
        deliver(&a, &b, id);
        await_event(); /* here */
        must_complete(b.recv_cq);
    }
}

MISTAKE(unacked_event)
{
    pair_with_channel();
    ibv_req_notify_cq(b.recv_cq, 0);
    deliver(&a, &b, 1);
    await_event();
    ibv_ack_cq_events(wrong ? a.recv_cq : b.recv_cq, 1);
    ibv_destroy_qp(b.qp);
    ibv_destroy_cq(b.recv_cq); /* here */
}

MISTAKE(unacked_event__cm)
{
    prepare_client();
    MUST(!rdma_connect(client, NULL));

    struct rdma_cm_event *event = next_event();

    if (!wrong)
        rdma_ack_cm_event(event);
    rdma_destroy_qp(client);
    rdma_destroy_id(client); /* here */
}

MISTAKE(endless_rnr)
{
    started_pair(IBV_QPT_RC);
    issue(&a, &b, IBV_WR_SEND, 1, 8); /* here */
    pause_ms(500);
    give_recv(wrong ? &a : &b, 2, 8);
    spin_for_completion(a.send_cq);
}

MISTAKE(nothing_signalled)
{
    struct config config = defaults(IBV_QPT_RC);

    config.signal_all = !wrong;
    create_pair(&a, &b, config);
    start_pair(&a, &b);
    prepare(&r, &a, &b, IBV_WR_RDMA_WRITE, 1, 8);
    r.wr.send_flags = 0;
    MUST(!post(&a, &r));
    spin_for_completion(a.send_cq); /* here */
}

MISTAKE(event_never_comes)
{
    struct config config = defaults(IBV_QPT_RC);
    struct ibv_async_event event;

    MUST(config.srq = ibv_create_srq(dev.pd, &(struct ibv_srq_init_attr){.attr = {4, 1}}));
    create_pair(&a, &b, config);
    start_pair(&a, &b);
    bring_to(&a, IBV_QPS_ERR);
    if (wrong || readable(dev.ctx->async_fd, SILENCE_MS))
        ibv_get_async_event(dev.ctx, &event); /* here */
}

MISTAKE(endless_spin)
{
    started_pair(IBV_QPT_RC);
    memset(a.buf, 1, 16);
    memset(b.buf, 0, 16);
    issue(&a, &b, IBV_WR_RDMA_WRITE, 1, wrong ? 8 : 9);
    /* clang-format off */
    while (!((volatile uint8_t *)b.buf)[8]) {} /* here */
    /* clang-format on */
}

static pthread_mutex_t locks[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};

static void *take_both(void *first)
{
    pthread_mutex_lock(&locks[first != NULL]);
    usleep(1000);
    pthread_mutex_lock(&locks[first == NULL]);
    pthread_mutex_unlock(&locks[0]);
    pthread_mutex_unlock(&locks[1]);
    return NULL;
}

MISTAKE(deadlock)
{
    pthread_t thread;

    MUST(!pthread_create(&thread, NULL, take_both, wrong ? locks : NULL));
    take_both(NULL); /* here */
    pthread_join(thread, NULL);
}

static void ignore(int number)
{
}

MISTAKE(hang)
{
    if (!wrong)
        alarm(1);
    signal(SIGALRM, ignore);
    pause(); /* here */
}

MISTAKE(timeout)
{
    sleep(wrong ? 11 : 9); /* here */
}
