/* Bugs that happen to work. */
#include "mistakes.h"

static volatile uint8_t sink;

MISTAKE(send_buffer_changed)
{
    started_pair(IBV_QPT_RC);
    give_recv(&b, 2, 64);
    prepare(&r, &a, &b, IBV_WR_SEND, 1, 64);
    r.wr.send_flags |= wrong ? 0 : IBV_SEND_INLINE;
    MUST(!post(&a, &r));
    a.buf[10]++; /* here */
    must_complete(a.send_cq);
}

MISTAKE(send_buffer_changed__late)
{
    started_pair(IBV_QPT_RC);
    issue(&a, &b, IBV_WR_SEND, 1, 64);
    usleep(1000);
    a.buf[wrong ? 63 : 64]++; /* here */
    give_recv(&b, 2, 64);
    must_complete(a.send_cq);
}

MISTAKE(buffer_written)
{
    started_pair(IBV_QPT_RC);
    give_recv(&b, 2, 64);
    b.buf[wrong ? 63 : 64] = 0; /* here */
}

/* The page is open by then, and no fault comes between the harmless accesses and the last. */
MISTAKE(buffer_written__after_its_neighbours)
{
    started_pair(IBV_QPT_RC);
    give_recv(&b, 2, 64);
    for (volatile uint8_t *byte = b.buf + 200; byte >= b.buf + (wrong ? 63 : 64); byte--)
        *byte = 0; /* here */
}

MISTAKE(send_buffer_changed__beside_a_receive)
{
    started_pair(IBV_QPT_RC);
    give_recv(&a, 2, 64);
    prepare(&r, &a, &b, IBV_WR_SEND, 1, 64);
    r.wr.sg_list->addr += 128;
    MUST(!post(&a, &r));
    a.buf[wrong ? 128 : 127]++; /* here */
}

MISTAKE(crash__beside_a_buffer)
{
    started_pair(IBV_QPT_RC);
    give_recv(&b, 2, 64);

    uint8_t *volatile *pointer = (uint8_t **)(b.buf + 128);

    *pointer = wrong ? (uint8_t *)8 : b.buf + 256;
    sink = **pointer; /* here */
}

MISTAKE(early_read)
{
    started_pair(IBV_QPT_RC);
    deliver(&a, &b, 1);
    if (!wrong)
        must_complete(b.recv_cq);
    sink = b.buf[0]; /* here */
}

MISTAKE(early_read__posted_twice)
{
    started_pair(IBV_QPT_RC);
    give_recv(&b, 2, 64);
    give_recv(&b, 3, 64);
    if (!wrong) {
        issue(&a, &b, IBV_WR_SEND, 1, 64);
        must_complete(b.recv_cq);
    }
    sink = b.buf[0]; /* here */
}

MISTAKE(buffer_deregistered__after_the_device)
{
    started_pair(IBV_QPT_RC);
    issue(&a, &b, IBV_WR_RDMA_WRITE, 1, 64);
    if (!wrong)
        pause_ms(1);
    ibv_dereg_mr(a.mr); /* here */
}

MISTAKE(early_read__fetched)
{
    started_pair(IBV_QPT_RC);
    prepare(&r, &a, &b, IBV_WR_RDMA_READ, 1, 64);
    r.wr.send_flags = 0;
    MUST(!post(&a, &r));
    issue(&a, &b, IBV_WR_RDMA_WRITE, 2, 0);
    if (!wrong)
        must_complete(a.send_cq);
    sink = a.buf[0]; /* here */
}

static void map_buffer(struct end *e, void *at)
{
    e->buf = mmap(at, BUF_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void give_mapping(struct end *e)
{
    map_buffer(e, NULL);
    e->mr = register_buffer(dev.pd, e, FULL_ACCESS);
}

MISTAKE(buffer_unmapped)
{
    started_pair(IBV_QPT_RC);
    give_mapping(&b);
    give_recv(&b, 1, 64);
    munmap(b.buf + (wrong ? 0 : 4096), 4096); /* here */
}

MISTAKE(buffer_deregistered)
{
    started_pair(IBV_QPT_RC);
    issue(&a, &b, IBV_WR_RDMA_READ, 1, 64);
    if (!wrong)
        must_complete(a.send_cq);
    ibv_dereg_mr(a.mr); /* here */
}

MISTAKE(stale_registration)
{
    started_pair(IBV_QPT_RC);
    give_mapping(&a);
    if (!wrong)
        ibv_dereg_mr(a.mr);
    munmap(a.buf, BUF_SIZE);
    map_buffer(&a, a.buf);
    if (!wrong)
        a.mr = register_buffer(dev.pd, &a, 0);
    issue(&a, &b, IBV_WR_RDMA_WRITE, 1, 64); /* here */
    must_complete(a.send_cq);
}

MISTAKE(cm_event_after_ack)
{
    uint8_t copy[4];

    prepare_client();
    listen_on(PORT_NUMBER);
    MUST(!rdma_connect(client,
                       &(struct rdma_conn_param){.private_data = "key", .private_data_len = 4}));

    struct rdma_cm_event *event = next_event();
    const uint8_t *data = event->param.conn.private_data;

    memcpy(copy, data, sizeof(copy));
    rdma_ack_cm_event(event);
    sink = (wrong ? data : copy)[1]; /* here */
    MUST(sink == 'e');
}

MISTAKE(use_after_destroy)
{
    started_pair(IBV_QPT_RC);
    ibv_destroy_qp(wrong ? a.qp : b.qp);
    give_recv(&a, 1, 64); /* here */
}

MISTAKE(use_after_destroy__region)
{
    pair(IBV_QPT_RC);
    ibv_dereg_mr(a.mr);
    sink = (uint8_t)(wrong ? a.mr : b.mr)->rkey; /* here */
}

static void write_with_signals(uint32_t period)
{
    started_pair(IBV_QPT_RC);
    prepare(&r, &a, &b, IBV_WR_RDMA_WRITE, 1, 8);
    for (uint32_t i = 1; i <= 40; i++) {
        r.wr.send_flags = i % period ? 0 : IBV_SEND_SIGNALED;
        if (!post(&a, &r) && r.wr.send_flags)
            must_complete(a.send_cq);
        usleep(100);
    }
}

MISTAKE(send_queue_only_fills)
{
    write_with_signals(wrong ? 16 : 15); /* here */
}

MISTAKE(send_queue_only_fills__lenient)
{
    write_with_signals(wrong ? 16 : 15); /* here */
}

MISTAKE(cq_overrun)
{
    struct config config = defaults(IBV_QPT_RC);

    config.cqe = 3;
    create_pair(&a, &b, config); /* here */
    start_pair(&a, &b);
    for (int i = 0; i < 3 + wrong; i++)
        issue(&a, &b, IBV_WR_RDMA_WRITE, 1, 8);
    pause_ms(1);
}

MISTAKE(post_after_error)
{
    started_pair(IBV_QPT_RC);
    prepare(&r, &a, &b, IBV_WR_RDMA_WRITE, 1, 8);
    r.wr.wr.rdma.rkey = 0;
    for (int i = 0; i < (wrong ? 10 : 2); i++) {
        MUST(!post(&a, &r)); /* here */
        settle(a.send_cq);
        if (!wrong)
            bring_to(&a, IBV_QPS_ERR);
    }
}

MISTAKE(work_discarded)
{
    started_pair(IBV_QPT_RC);
    issue(&a, &b, IBV_WR_SEND, 1, 8);
    if (!wrong) {
        bring_to(&a, IBV_QPS_ERR);
        settle(a.send_cq);
    }
    bring_to(&a, IBV_QPS_RESET); /* here */
}

MISTAKE(stale_message)
{
    started_pair(IBV_QPT_RC);
    issue(&a, &b, IBV_WR_SEND, 1, 8);
    usleep(10);
    bring_to(&a, IBV_QPS_RESET);
    bring_to(&b, IBV_QPS_RESET);
    a.cfg.sq_psn = b.cfg.rq_psn += wrong ? 0 : 500;
    start_pair(&a, &b); /* here */
    give_recv(&b, 2, 8);
    wait_wc(b.recv_cq, &(struct ibv_wc){0}, 20);
}

MISTAKE(relaxed_order)
{
    int access = FULL_ACCESS | (wrong ? IBV_ACCESS_RELAXED_ORDERING : 0);

    started_pair(IBV_QPT_RC);
    b.mr = register_buffer(dev.pd, &b, access); /* here */
    issue(&a, &b, IBV_WR_RDMA_WRITE, 1, 64);
    prepare(&r, &a, &b, IBV_WR_RDMA_WRITE, 2, 8);
    r.wr.wr.rdma.remote_addr += 128;
    MUST(!post(&a, &r));
    pause_ms(5);
}

MISTAKE(leak)
{
    struct ibv_cq *cq = ibv_create_cq(dev.ctx, 1, NULL, NULL, 0); /* here */

    if (!wrong)
        ibv_destroy_cq(cq);
}

MISTAKE(crash)
{
    if (wrong)
        abort(); /* here */
}

MISTAKE(exit__status)
{
    exit(wrong ? 3 : 0); /* here */
}

MISTAKE(unsupported)
{
    if (wrong)
        vhangup(); /* here */
}
