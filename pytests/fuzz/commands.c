/*
 * Any bytes as commands to uverbs and ucma, and as posted work. Each input starts from a set of
 * live objects, and its bytes flip bits in the sound commands that made those. The process is a
 * stand-in, whose memory is one array.
 */
#include <arpa/inet.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sim/core/journal.h"
#include "sim/rdma/ucma.h"
#include "sim/rdma/uverbs.h"

enum { VERBS_FD = 3, CM_FD, MEMORY_BYTES = 1 << 16, COMMAND_AT = 0xf000, MAX_TIMERS = 256 };
enum { PD = 1, MR, CQ, FIRST_QP, SECOND_QP, SRQ, UD_QP, AH, MW, DM, PAGED_MR };
enum { COMMANDS = 64, MAX_BODY_BYTES = 2 * UINT8_MAX };
/* The last few of those numbers stand for the commands of shim/abi/features.h. */
enum { FIRST_FEATURE = 60, FEATURE_SHIFT = COMMAND_ADVISE_MR - FIRST_FEATURE };
enum step { STEP_VERBS, STEP_CM, STEP_POST, STEP_CLOSE, STEPS };

static uint8_t memory[MEMORY_BYTES];
static struct run *run;
static struct process process;
static struct thread thread;
static int next_fd;

static struct body {
    _Alignas(8) uint8_t bytes[MAX_BODY_BYTES];
    size_t length;
} sound[2][COMMANDS]; /* by descriptor */

/* These take the place of sim/os/memory.c. */
int peek(const struct process *of, uint64_t address, void *bytes, size_t length)
{
    if (address > MEMORY_BYTES || length > MEMORY_BYTES - address)
        return -EFAULT;
    memcpy(bytes, memory + address, length);
    return 0;
}

int poke(const struct process *of, uint64_t address, const void *bytes, size_t length)
{
    if (address > MEMORY_BYTES || length > MEMORY_BYTES - address)
        return -EFAULT;
    memcpy(memory + address, bytes, length);
    return 0;
}

int peek_string(const struct process *of, uint64_t address, char *text, size_t size)
{
    return -EFAULT;
}

/* The device must stay within what was registered. */
void dma_read(const struct process *of, uint64_t address, void *bytes, size_t length)
{
    if (peek(of, address, bytes, length))
        abort();
}

void dma_write(const struct process *of, uint64_t address, const void *bytes, size_t length)
{
    if (poke(of, address, bytes, length))
        abort();
}

void mappings_walk(const struct process *of, bool (*visit)(const struct mapping *, void *),
                   void *data)
{
    visit(&(struct mapping){.end = MEMORY_BYTES, .readable = true, .writable = true, .path = ""},
          data);
}

bool mapping_at(const struct process *of, uint64_t address, struct mapping *mapping)
{
    return false;
}

char pid_kernel_state(pid_t pid)
{
    return 'X';
}

char thread_kernel_state(const struct thread *of)
{
    return 'X';
}

static void run_timers(void)
{
    for (int i = 0; i < MAX_TIMERS && timeline_step(&run->timeline); i++)
        continue;
}

/* As the preload does when a call returns. One that would block is given up. */
static int64_t finish_call(void)
{
    if (thread.reply.kind == REPLY_NEW_FD)
        file_arrived(&thread, next_fd++, thread.reply.new_fd.file);
    thread_dequeue(&thread);
    kernel_thread_ended(&thread);

    int64_t value = thread.reply.value;

    thread.reply = (struct reply){0};
    return value;
}

static int64_t write_to(int fd, const void *head, const void *body, size_t bytes)
{
    memcpy(mempcpy(memory + COMMAND_AT, head, sizeof(uint64_t)), body, bytes);
    thread.request = (struct request){.syscall = SYS_write,
                                      .args = {(uint64_t)fd, COMMAND_AT, sizeof(uint64_t) + bytes}};
    kernel_call(&thread, false);
    return finish_call();
}

static void close_fd(uint64_t fd)
{
    thread.request = (struct request){.syscall = SYS_close, .args = {fd}};
    kernel_call(&thread, false);
    finish_call();
}

static uint32_t command_number(int fd, uint32_t index)
{
    return fd == VERBS_FD && index >= FIRST_FEATURE ? index + FEATURE_SHIFT : index;
}

static void must_write(int fd, uint32_t number, const void *body, size_t bytes)
{
    if (write_to(fd, &(struct ib_uverbs_cmd_hdr){command_number(fd, number), 0, 512}, body, bytes) <
        0)
        abort();
    memcpy(sound[fd - VERBS_FD][number].bytes, body, bytes);
    sound[fd - VERBS_FD][number].length = bytes;
    run_timers();
}

#define VERBS(number, form, ...)                                                              \
    must_write(VERBS_FD, IB_USER_VERBS_CMD_##number, &(struct ib_uverbs_##form){__VA_ARGS__}, \
               sizeof(struct ib_uverbs_##form))
#define CM(number, form, ...)                                                            \
    must_write(CM_FD, RDMA_USER_CM_CMD_##number, &(struct rdma_ucm_##form){__VA_ARGS__}, \
               sizeof(struct rdma_ucm_##form))

static const struct context *device(void)
{
    return context_of(file_at(&process, VERBS_FD));
}

static void connect_qp(uint32_t handle, uint32_t peer)
{
    struct ib_uverbs_qp_dest dest = {.is_global = 1, .port_num = 1, .hop_limit = 1};

    memcpy(dest.dgid, &run->hosts->node->ports->gids->gid, sizeof(dest.dgid));
    VERBS(MODIFY_QP, modify_qp, .qp_handle = handle, .qp_state = IBV_QPS_INIT, .port_num = 1,
          .qp_access_flags = 15,
          .attr_mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    VERBS(MODIFY_QP, modify_qp, .qp_handle = handle, .qp_state = IBV_QPS_RTR, .dest = dest,
          .path_mtu = IBV_MTU_256, .dest_qp_num = device()->objects[peer]->qp->qpn,
          .max_dest_rd_atomic = 2,
          .attr_mask = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                       IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    VERBS(MODIFY_QP, modify_qp, .qp_handle = handle, .qp_state = IBV_QPS_RTS, .timeout = 4,
          .retry_cnt = 1, .rnr_retry = 1, .max_rd_atomic = 2,
          .attr_mask = IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                       IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
}

static void open_datagrams(void)
{
    struct ib_uverbs_create_ah ah = {.pd_handle = PD,
                                     .attr = {.grh.hop_limit = 1, .is_global = 1, .port_num = 1}};

    VERBS(CREATE_SRQ, create_srq, .pd_handle = PD, .max_wr = 4, .max_sge = 2);
    VERBS(MODIFY_SRQ, modify_srq, .srq_handle = SRQ, .attr_mask = IBV_SRQ_LIMIT, .srq_limit = 1);
    VERBS(CREATE_QP, create_qp, .pd_handle = PD, .send_cq_handle = CQ, .recv_cq_handle = CQ,
          .srq_handle = SRQ, .is_srq = 1, .max_send_wr = 4, .max_send_sge = 2,
          .qp_type = IBV_QPT_UD);
    VERBS(MODIFY_QP, modify_qp, .qp_handle = UD_QP, .qp_state = IBV_QPS_INIT, .port_num = 1,
          .attr_mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
    VERBS(MODIFY_QP, modify_qp, .qp_handle = UD_QP, .qp_state = IBV_QPS_RTR,
          .attr_mask = IBV_QP_STATE);
    VERBS(MODIFY_QP, modify_qp, .qp_handle = UD_QP, .qp_state = IBV_QPS_RTS,
          .attr_mask = IBV_QP_STATE | IBV_QP_SQ_PSN);
    VERBS(ATTACH_MCAST, attach_mcast, .gid = {0xff}, .qp_handle = UD_QP);
    memcpy(ah.attr.grh.dgid, &run->hosts->node->ports->gids->gid, sizeof(ah.attr.grh.dgid));
    must_write(VERBS_FD, IB_USER_VERBS_CMD_CREATE_AH, &ah, sizeof(ah));
}

#define FEATURE(number, form, ...)                                                      \
    must_write(VERBS_FD, COMMAND_##number - FEATURE_SHIFT, &(struct form){__VA_ARGS__}, \
               sizeof(struct form))

/* A WR reaches on-demand memory once a flip of the last command has given its MR that access. */
static void open_features(void)
{
    enum { SGE_AT = 0xe000 };

    FEATURE(ALLOC_DM, alloc_dm_command, .length = 256);
    FEATURE(COPY_DM, copy_dm_command, .length = 64, .handle = DM);
    VERBS(REG_MR, reg_mr, .length = MEMORY_BYTES, .pd_handle = PD,
          .access_flags = 31 | IBV_ACCESS_ON_DEMAND);
    memcpy(memory + SGE_AT, &(struct ibv_sge){0, 512, device()->objects[PAGED_MR]->mr->lkey},
           sizeof(struct ibv_sge));
    FEATURE(ADVISE_MR, advise_command, .sges = SGE_AT, .pd_handle = PD, .count = 1);
    VERBS(REREG_MR, rereg_mr, .mr_handle = MR, .flags = IBV_REREG_MR_CHANGE_ACCESS,
          .length = MEMORY_BYTES, .pd_handle = PD, .access_flags = 31);
}

static void open_verbs(void)
{
    struct nic *nic = run->hosts->node->nics;

    nic->next_qpn = nic->next_key = 2; /* so that an input means the same each time */
    VERBS(GET_CONTEXT, get_context, 0);
    VERBS(ALLOC_PD, alloc_pd, 0);
    VERBS(REG_MR, reg_mr, .length = MEMORY_BYTES, .pd_handle = PD, .access_flags = 31);
    VERBS(CREATE_CQ, create_cq, .cqe = 8, .comp_channel = -1);
    for (int i = 0; i < 2; i++)
        VERBS(CREATE_QP, create_qp, .pd_handle = PD, .send_cq_handle = CQ, .recv_cq_handle = CQ,
              .max_send_wr = 4, .max_recv_wr = 4, .max_send_sge = 2, .max_recv_sge = 2,
              .qp_type = IBV_QPT_RC);
    open_datagrams();
    VERBS(ALLOC_MW, alloc_mw, .pd_handle = PD, .mw_type = IBV_MW_TYPE_2);
    open_features();
    VERBS(RESIZE_CQ, resize_cq, .cq_handle = CQ, .cqe = 6);
    VERBS(REQ_NOTIFY_CQ, req_notify_cq, CQ);
    connect_qp(FIRST_QP, SECOND_QP);
    connect_qp(SECOND_QP, FIRST_QP);
}

static uint32_t create_id(uint16_t space, uint8_t type, uint16_t port)
{
    const struct sockaddr_in address = {AF_INET, htons(port), {inet_addr("198.18.0.1")}};

    CM(CREATE_ID, create_id, .uid = 1, .ps = space, .qp_type = type);

    struct rdma_ucm_bind bind = {((const struct rdma_ucm_create_id_resp *)memory)->id,
                                 sizeof(address)};

    memcpy(&bind.addr, &address, sizeof(address));
    must_write(CM_FD, RDMA_USER_CM_CMD_BIND, &bind, sizeof(bind));
    return bind.id;
}

/* A connection is left half made, and a group joined. */
static void open_cm(void)
{
    const struct sockaddr_in server = {AF_INET, htons(7000), {inet_addr("198.18.0.1")}},
                             group = {AF_INET, 0, {inet_addr("239.1.1.1")}};
    const struct rdma_ucm_event_resp *event = (const void *)memory;
    struct rdma_ucm_join_mcast join = {.id = create_id(RDMA_PS_UDP, IBV_QPT_UD, 7001),
                                       .addr_size = sizeof(group)};
    struct rdma_ucm_resolve_addr resolve = {.id = create_id(RDMA_PS_TCP, IBV_QPT_RC, 7002),
                                            .dst_size = sizeof(server)};
    uint32_t listener = create_id(RDMA_PS_TCP, IBV_QPT_RC, 7000);

    memcpy(&join.addr, &group, sizeof(group));
    memcpy(&resolve.dst_addr, &server, sizeof(server));
    CM(LISTEN, listen, listener, 2);
    must_write(CM_FD, RDMA_USER_CM_CMD_RESOLVE_ADDR, &resolve, sizeof(resolve));
    CM(RESOLVE_ROUTE, resolve_route, resolve.id);
    CM(CONNECT, connect, {.qp_num = 2, .valid = 1}, resolve.id);
    do
        CM(GET_EVENT, get_event, 0);
    while (event->event != RDMA_CM_EVENT_CONNECT_REQUEST);

    uint32_t request = event->id;

    must_write(CM_FD, RDMA_USER_CM_CMD_JOIN_MCAST, &join, sizeof(join));
    CM(QUERY, query, .id = request);
    CM(INIT_QP_ATTR, init_qp_attr, .id = request, .qp_state = IBV_QPS_RTR);
    CM(MIGRATE_ID, migrate_id, .id = request, .fd = CM_FD);
#define KEEP(number, form, ...)                                                               \
    memcpy(sound[1][RDMA_USER_CM_CMD_##number].bytes, &(struct rdma_ucm_##form){__VA_ARGS__}, \
           sound[1][RDMA_USER_CM_CMD_##number].length = sizeof(struct rdma_ucm_##form))
    KEEP(ACCEPT, accept, 1, {.qp_num = 3, .valid = 1}, request);
    KEEP(REJECT, reject, request);
    KEEP(DISCONNECT, disconnect, request);
    KEEP(NOTIFY, notify, request);
    KEEP(SET_OPTION, set_option, .id = request);
    KEEP(DESTROY_ID, destroy_id, .id = request);
}

static struct body sound_wr(void)
{
    const struct object *const *objects = (const void *)device()->objects;
    const struct mr *mr =
        objects[MR] && objects[MR]->kind == OBJECT_MR ? objects[MR]->mr : &(struct mr){0};
    struct body body = {.length = sizeof(struct wr_desc) + sizeof(struct ibv_sge)};
    struct wr_desc *wr = (struct wr_desc *)body.bytes;

    *wr = (struct wr_desc){.length = 512,
                           .opcode = IBV_WR_SEND,
                           .flags = IBV_SEND_SIGNALED,
                           .rkey = mr->rkey,
                           .ah = AH,
                           .remote_qpn = 4,
                           .mr_lkey = mr->lkey,
                           .sge_count = 1};
    wr->sges[0] = (struct ibv_sge){0, 512, mr->lkey};
    return body;
}

static void flip(struct body *body, const uint8_t *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++)
        body->bytes[i] ^= bytes[i];
    body->length = MAX(body->length, length);
}

static void post(uint8_t detail, const uint8_t *bytes, size_t length)
{
    struct body body = sound_wr();

    flip(&body, bytes, length);

    struct record *record = xzalloc(sizeof(*record) + body.length);

    *record = (struct record){RECORD_SEND + detail % 3, (uint32_t)(sizeof(*record) + body.length),
                              .post = {VERBS_FD, FIRST_QP + detail / 3 % 8}};
    memcpy(record + 1, body.bytes, body.length);
    uverbs_post(&thread, record);
    free(record);
}

/* The two kinds of header are alike. */
static void command(int fd, uint8_t detail, uint8_t room, const uint8_t *bytes, size_t length)
{
    struct body body = detail & 128 ? (struct body){0} : sound[fd - VERBS_FD][detail % COMMANDS];
    const struct ib_uverbs_cmd_hdr header = {
        command_number(fd, detail % COMMANDS) | (detail & 64 ? IB_USER_VERBS_CMD_FLAG_EXTENDED : 0),
        0, room * 4};

    flip(&body, bytes, length);
    write_to(fd, &header, body.bytes, body.length);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    static struct host_setup setup;
    static struct run_config wanted = {
        .setups = &setup, .host_count = 1, .trace_fd = -1, .pcap_fd = -1};

    setup_from_profile(&setup, "roce", &(struct errbuf){0});
    static const struct sched_ops ops = {.stop_waiting = real_fds_forget};

    run = run_new(&wanted);
    sched_new(run, &ops);
    run->os = NEW(struct os);
    run->os->shared = NEW(struct shared);
    run->os->real_fds = real_fds_new();
    kernel_new(run, &rdma_driver);
    rdma_new(run);
    return 0;
}

/* A step is its kind, a detail, and its length in pairs of bytes. */
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    process = (struct process){.host = run->hosts, .os = &(struct os_process){0}};
    thread = (struct thread){.process = &process, .os = &(struct os_thread){0}};
    next_fd = VERBS_FD;
    memset(memory, 0, sizeof(memory));
    kernel_process_started(&process, NULL);
    rdma_process_started(&process);
    uverbs_open(&thread, run->hosts->node->nics, 0);
    finish_call();
    ucma_open(&thread, 0);
    finish_call();
    open_verbs();
    open_cm();
    for (const uint8_t *end = bytes + length; end - bytes >= 3;) {
        uint8_t kind = bytes[0], detail = bytes[1];
        size_t size = MIN(2 * (size_t)bytes[2], (size_t)(end - bytes) - 3);

        bytes += 3;
        if (kind % STEPS <= STEP_CM)
            command(VERBS_FD + kind % STEPS, detail, kind, bytes, size);
        else if (kind % STEPS == STEP_POST && device())
            post(detail, bytes, size);
        else
            close_fd(detail);
        if (kind < 128)
            run_timers();
        files_show_readiness(run);
        bytes += size;
    }
    kernel_process_ended(&process);
    rdma_process_ended(&process);
    while (timeline_step(&run->timeline))
        continue;
    return 0;
}
