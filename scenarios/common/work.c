/* Posting work, and waiting for it. */
#include <fcntl.h>
#include <sched.h>

#include "common.h"

void prepare(struct request *request, enum ibv_wr_opcode opcode, size_t at, uint32_t bytes)
{
    struct ibv_send_wr *wr = &request->wr;

    request->sge = (struct ibv_sge){(uintptr_t)(buffer + at), bytes, mr->lkey};
    *wr = (struct ibv_send_wr){.wr_id = at,
                               .sg_list = &request->sge,
                               .num_sge = bytes != 0,
                               .opcode = opcode,
                               .send_flags = IBV_SEND_SIGNALED};
    if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
        wr->wr.atomic.remote_addr = peer.addr + at * sizeof(*buffer);
        wr->wr.atomic.rkey = peer.rkey;
        wr->wr.atomic.compare_add = 1;
    } else if (want.type == IBV_QPT_UD) {
        struct ibv_ah_attr address = peer_address();

        MUST(wr->wr.ud.ah = ibv_create_ah(pd, &address));
        wr->wr.ud.remote_qpn = peer.qpn;
        wr->wr.ud.remote_qkey = QKEY;
    } else {
        wr->wr.rdma.remote_addr = peer.addr + at * sizeof(*buffer);
        wr->wr.rdma.rkey = peer.rkey;
    }
}

void submit(struct request *request)
{
    struct ibv_send_wr *bad;

    if ((errno = ibv_post_send(qp, &request->wr, &bad)))
        fail("ibv_post_send: %s", strerrorname_np(errno));
}

void post(enum ibv_wr_opcode opcode, size_t at, uint32_t bytes)
{
    struct request request;

    prepare(&request, opcode, at, bytes);
    submit(&request);
}

void post_receive(size_t at, uint32_t bytes)
{
    struct ibv_sge sge = {(uintptr_t)(buffer + at), bytes, mr->lkey};
    struct ibv_recv_wr wr = {.wr_id = at, .sg_list = &sge, .num_sge = 1}, *bad;

    MUST(!(errno =
               want.srq ? ibv_post_srq_recv(want.srq, &wr, &bad) : ibv_post_recv(qp, &wr, &bad)));
}

bool try_poll(struct ibv_cq *cq, struct ibv_wc *wc)
{
    int count = ibv_poll_cq(cq, 1, wc);

    if (count < 0)
        fail("ibv_poll_cq failed");
    return count;
}

struct ibv_wc await_any(struct ibv_cq *cq)
{
    struct ibv_wc wc;

    while (!try_poll(cq, &wc))
        sched_yield();
    return wc;
}

void print_status(const struct ibv_wc *wc)
{
    if (wc->status)
        printf("status 0x%x, vendor syndrome 0x%x\n", wc->status, wc->vendor_err);
}

struct ibv_wc await(struct ibv_cq *cq)
{
    struct ibv_wc wc = await_any(cq);

    if (wc.status)
        fail("completion with status %d (%s)", wc.status, ibv_wc_status_str(wc.status));
    return wc;
}

bool readable(int fd, int ms)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, ms) == 1;
}

void set_nonblocking(int fd)
{
    MUST(!fcntl(fd, F_SETFL, O_NONBLOCK));
}
