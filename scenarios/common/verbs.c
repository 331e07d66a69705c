/* A device, its queues, and a connection made by hand. */
#include <netinet/in.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "common.h"

struct choices want = {.type = IBV_QPT_RC,
                       .cap = {31, 63, 1, 1},
                       .cq_entries = 255,
                       .access = FULL_ACCESS,
                       .global = true,
                       .psn = 1000,
                       .timeout = 14,
                       .retries = 7,
                       .rnr_retries = 7,
                       .read_depth = 1};
struct ibv_context *context;
struct ibv_port_attr port;
struct ibv_pd *pd;
struct ibv_comp_channel *channel;
struct ibv_cq *send_cq, *recv_cq;
struct ibv_qp *qp;
struct ibv_mr *mr;
uint64_t *buffer;
struct card peer;

int find_gid(void)
{
    struct ibv_gid_entry entry;

    for (int index = 0; index < MIN(port.gid_tbl_len, 16); index++)
        if (!ibv_query_gid_ex(context, 1, (uint32_t)index, &entry, 0) &&
            entry.gid_type == IBV_GID_TYPE_ROCE_V2 &&
            IN6_IS_ADDR_V4MAPPED((struct in6_addr *)&entry.gid))
            return index;
    return 0;
}

void open_device(void)
{
    struct ibv_device **list = ibv_get_device_list(NULL);

    MUST(list && list[0] && (context = ibv_open_device(list[0])) &&
         !ibv_query_port(context, 1, &port));
    ibv_free_device_list(list);
    want.gid_index = find_gid();
}

void make_queues(void)
{
    if (!context)
        open_device();
    MUST(pd = pd ?: ibv_alloc_pd(context));
    if (want.with_channel)
        MUST(channel = ibv_create_comp_channel(context));
    MUST(send_cq = ibv_create_cq(context, want.cq_entries, NULL, channel, 0));
    MUST(recv_cq =
             want.one_cq ? send_cq : ibv_create_cq(context, want.cq_entries, NULL, channel, 0));
    buffer = mmap(NULL, BUFFER_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MUST(mr = ibv_reg_mr(pd, buffer, BUFFER_BYTES, want.access));
}

struct ibv_qp_init_attr qp_wanted(void)
{
    return (struct ibv_qp_init_attr){.send_cq = send_cq,
                                     .recv_cq = recv_cq,
                                     .srq = want.srq,
                                     .cap = want.cap,
                                     .qp_type = want.type};
}

static void move_to(enum ibv_qp_state state, struct ibv_qp_attr attr, int mask)
{
    static const char *const names[] = {"RESET", "INIT", "RTR", "RTS"};

    attr.qp_state = state;
    if ((errno = ibv_modify_qp(qp, &attr, mask | IBV_QP_STATE)))
        fail("cannot move the QP to %s: %s", names[state], strerrorname_np(errno));
}

static void initialise(void)
{
    move_to(IBV_QPS_INIT,
            (struct ibv_qp_attr){.port_num = 1,
                                 .pkey_index = want.pkey_index,
                                 .qp_access_flags = REMOTE_ACCESS,
                                 .qkey = QKEY},
            IBV_QP_PORT | IBV_QP_PKEY_INDEX |
                (want.type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS));
}

void make_qp(void)
{
    if (!send_cq)
        make_queues();

    struct ibv_qp_init_attr attr = qp_wanted();

    MUST(qp = ibv_create_qp(pd, &attr));
    want.cap = attr.cap;
    initialise();
}

void reset_qp(void)
{
    move_to(IBV_QPS_RESET, (struct ibv_qp_attr){0}, 0);
    initialise();
}

void swap_cards(void)
{
    struct card own;

    memset(&own, 0, sizeof(own));
    own.addr = (uintptr_t)mr->addr;
    own.rkey = mr->rkey;
    own.qpn = qp->qp_num;
    own.psn = want.psn;
    own.mtu = port.active_mtu;
    own.lid = port.lid;
    ibv_query_gid(context, 1, want.gid_index, &own.gid);
    swap(&own, &peer, sizeof(own));
}

struct ibv_ah_attr peer_address(void)
{
    return (struct ibv_ah_attr){
        .grh = {.dgid = peer.gid, .sgid_index = (uint8_t)want.gid_index, .hop_limit = 64},
        .dlid = peer.lid,
        .is_global = want.global,
        .port_num = 1};
}

void start_qp(void)
{
    struct ibv_qp_attr attr = {.ah_attr = peer_address(),
                               .path_mtu = want.mtu ?: MIN(peer.mtu, port.active_mtu),
                               .dest_qp_num = peer.qpn,
                               .rq_psn = peer.psn,
                               .sq_psn = want.psn,
                               .max_rd_atomic = want.read_depth,
                               .max_dest_rd_atomic = want.read_depth,
                               .min_rnr_timer = 12,
                               .timeout = want.timeout,
                               .retry_cnt = want.retries,
                               .rnr_retry = want.rnr_retries};
    bool reliable = want.type == IBV_QPT_RC;

    move_to(IBV_QPS_RTR, attr,
            reliable ? IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                           IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER
                     : 0);
    move_to(IBV_QPS_RTS, attr,
            IBV_QP_SQ_PSN | (reliable ? IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                            IBV_QP_MAX_QP_RD_ATOMIC
                                      : 0));
}

void connect_qp(void)
{
    if (!qp)
        make_qp();
    swap_cards();
    start_qp();
    meet();
}
