/* The mock's kernel: the write() form of uverbs, and two calls that have only an ioctl() form. */
#include <fcntl.h>
#include <linux/netlink.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/mlx5-abi.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "pytests/mock/card.h"

#define NODE "/dev/infiniband/uverbs0"
#define NODE_BYTES (1L << 32) /* beyond every offset that the provider maps */

enum { MAX_FDS = 1024, NODE_MAJOR = 231, NODE_MINOR = 192, PIDS_IN_QPN = 0x7fff };

static bool is_node[MAX_FDS];
static uint32_t last_handle;

static uint32_t new_handle(void)
{
    return ++last_handle % MAX_HANDLES;
}

static uint32_t add_mr(uint32_t handle, void *bytes, uint64_t iova, uint64_t length)
{
    mrs[handle] =
        (struct mock_mr){handle << KEY_SHIFT | (uint8_t)(mrs[handle].key + 1), bytes, iova, length};
    return mrs[handle].key;
}

/* As a GPU's memory, which the device reaches and the CPU does not. */
static void *if_readable(uint64_t addr)
{
    int ends[2];
    bool readable = !pipe(ends) && syscall(SYS_write, ends[1], addr, 1) == 1;

    close(ends[0]);
    close(ends[1]);
    return readable ? (void *)addr : NULL;
}

static int get_context(struct ib_uverbs_get_context_resp *out)
{
    *out = (struct ib_uverbs_get_context_resp){(uint32_t)eventfd(0, 0), 4};
    *(struct mlx5_ib_alloc_ucontext_resp *)(out + 1) =
        (struct mlx5_ib_alloc_ucontext_resp){.qp_tab_size = 1 << 24,
                                             .bf_reg_size = 512,
                                             .tot_bfregs = 16,
                                             .cache_line_size = 64,
                                             .max_sq_desc_sz = 1024,
                                             .max_rq_desc_sz = 512,
                                             .max_send_wqebb = 32768,
                                             .num_ports = 1,
                                             .max_recv_wr = 32768,
                                             .max_srq_recv_wr = 32768,
                                             .log_uar_size = 12,
                                             .num_uars_per_page = 1,
                                             .cmds_supp_uhw = MLX5_USER_CMDS_SUPP_UHW_CREATE_AH};
    return card_start();
}

static void create_qp(const struct ib_uverbs_create_qp *in, const struct mlx5_ib_create_qp *own,
                      struct ib_uverbs_create_qp_resp *out)
{
    uint32_t handle = new_handle(),
             qpn = (1 + (uint32_t)getpid() % PIDS_IN_QPN) * MAX_HANDLES + handle;

    qps[handle] = (struct mock_qp){.qpn = qpn,
                                   .receives = (char *)own->buf_addr,
                                   .sends = (char *)own->buf_addr +
                                            ((size_t)own->rq_wqe_count << own->rq_wqe_shift),
                                   .send_count = own->sq_wqe_count,
                                   .receive_count = own->rq_wqe_count,
                                   .receive_shift = own->rq_wqe_shift,
                                   .doorbell = (void *)own->db_addr,
                                   .send_cq = &cqs[in->send_cq_handle],
                                   .recv_cq = &cqs[in->recv_cq_handle],
                                   .socket = card_listen(qpn)};
    *out = (struct ib_uverbs_create_qp_resp){handle,
                                             qpn,
                                             in->max_send_wr,
                                             in->max_recv_wr,
                                             in->max_send_sge,
                                             in->max_recv_sge,
                                             in->max_inline_data};
}

static void modify_qp(const struct ib_uverbs_modify_qp *in)
{
    struct mock_qp *qp = &qps[in->qp_handle];

    if (in->attr_mask & IBV_QP_DEST_QPN)
        qp->dest_qpn = in->dest_qp_num;
    if (in->attr_mask & IBV_QP_STATE)
        qp->failed = in->qp_state == IBV_QPS_ERR;
    if (in->attr_mask & IBV_QP_STATE && in->qp_state == IBV_QPS_RESET)
        qp->sends_done = qp->receives_done = qp->doorbell[0] = qp->doorbell[1] = 0;
}

static int command(const struct ib_uverbs_cmd_hdr *head)
{
    const struct ib_uverbs_ex_cmd_hdr *more = (const void *)(head + 1);
    bool extended = head->command & IB_USER_VERBS_CMD_FLAG_EXTENDED;
    const void *in = extended ? (const void *)(more + 1) : head + 1;
    /* A plain command begins with the address of its response, and is otherwise the same. */
    const void *as_plain = (const char *)in - (extended ? sizeof(uint64_t) : 0);
    const void *own = (const char *)in + head->in_words * sizeof(uint64_t); /* if it is extended */
    void *out = (void *)more->response;
    uint32_t handle;

    switch (head->command & IB_USER_VERBS_CMD_COMMAND_MASK) {
    case IB_USER_VERBS_CMD_GET_CONTEXT:
        return get_context(out);
    case IB_USER_VERBS_CMD_QUERY_DEVICE:
        *(struct ib_uverbs_query_device_resp *)out =
            (struct ib_uverbs_query_device_resp){.vendor_id = 0x2c9,
                                                 .vendor_part_id = 4119,
                                                 .max_qp = 1 << 18,
                                                 .max_qp_wr = 32768,
                                                 .max_sge = 30,
                                                 .max_cq = 1 << 24,
                                                 .max_cqe = (1 << 22) - 1,
                                                 .max_mr = 1 << 24,
                                                 .max_mr_size = UINT64_MAX,
                                                 .max_pd = 1 << 23,
                                                 .max_qp_rd_atom = 16,
                                                 .max_qp_init_rd_atom = 16,
                                                 .atomic_cap = IBV_ATOMIC_HCA,
                                                 .phys_port_cnt = 1};
        return 0;
    case IB_USER_VERBS_CMD_QUERY_PORT:
        *(struct ib_uverbs_query_port_resp *)out =
            (struct ib_uverbs_query_port_resp){.state = IBV_PORT_ACTIVE,
                                               .max_mtu = IBV_MTU_4096,
                                               .active_mtu = IBV_MTU_4096,
                                               .lid = 1,
                                               .max_msg_sz = 1 << 30,
                                               .link_layer = IBV_LINK_LAYER_INFINIBAND};
        return 0;
    case IB_USER_VERBS_CMD_ALLOC_PD:
        *(uint32_t *)out = new_handle();
        return 0;
    case IB_USER_VERBS_CMD_REG_MR: {
        const struct ib_uverbs_reg_mr *mr = in;
        uint32_t key =
            add_mr(handle = new_handle(), if_readable(mr->start), mr->hca_va, mr->length);

        *(struct ib_uverbs_reg_mr_resp *)out = (struct ib_uverbs_reg_mr_resp){handle, key, key};
        return 0;
    }
    case IB_USER_VERBS_CMD_REREG_MR: {
        const struct ib_uverbs_rereg_mr *mr = in;
        uint32_t key = add_mr(mr->mr_handle, (void *)mr->start, mr->hca_va, mr->length);

        *(struct ib_uverbs_rereg_mr_resp *)out = (struct ib_uverbs_rereg_mr_resp){key, key};
        return 0;
    }
    case IB_USER_VERBS_CMD_DEREG_MR:
        mrs[((const struct ib_uverbs_dereg_mr *)in)->mr_handle].key = 0;
        return 0;
    case IB_USER_VERBS_CMD_CREATE_CQ: {
        const struct ib_uverbs_create_cq *cq = as_plain;
        const struct mlx5_ib_create_cq *mlx5 = extended ? own : cq + 1;

        cqs[handle = new_handle()] = (struct mock_cq){(void *)mlx5->buf_addr, cq->cqe + 1};
        *(struct ib_uverbs_create_cq_resp *)out =
            (struct ib_uverbs_create_cq_resp){handle, cq->cqe};
        return 0;
    }
    case IB_USER_VERBS_CMD_CREATE_QP:
        create_qp(as_plain, extended ? own : (const struct ib_uverbs_create_qp *)in + 1, out);
        return 0;
    case IB_USER_VERBS_CMD_CREATE_SRQ: { /* it can be filled, but the card takes nothing from it */
        const struct ib_uverbs_create_srq *srq = in;
        struct ib_uverbs_create_srq_resp *response = out;

        *response = (struct ib_uverbs_create_srq_resp){new_handle(), srq->max_wr, srq->max_sge};
        ((struct mlx5_ib_create_srq_resp *)(response + 1))->srqn = response->srq_handle;
        return 0;
    }
    case IB_USER_VERBS_CMD_MODIFY_QP:
        modify_qp(in);
        return 0;
    case IB_USER_VERBS_CMD_DESTROY_QP:
        handle = ((const struct ib_uverbs_destroy_qp *)in)->qp_handle;
        qps[handle].qpn = 0;
        close(qps[handle].socket);
        __attribute__((fallthrough));
    case IB_USER_VERBS_CMD_DESTROY_CQ:
    case IB_USER_VERBS_CMD_QUERY_QP:
        memset(out, 0, head->out_words * sizeof(uint32_t));
        return 0;
    case IB_USER_VERBS_CMD_DEALLOC_PD:
        return 0;
    default:
        return EOPNOTSUPP;
    }
}

static uint64_t attribute(const struct ib_uverbs_ioctl_hdr *head, uint16_t id)
{
    for (size_t i = 0; i < head->num_attrs; i++)
        if (head->attrs[i].attr_id == id)
            return head->attrs[i].data;
    abort(); /* libibverbs always gives these */
}

static int mr_method(struct ib_uverbs_ioctl_hdr *head)
{
    if (head->method_id == UVERBS_METHOD_QUERY_MR) {
        const struct mock_mr *mr = &mrs[attribute(head, UVERBS_ATTR_QUERY_MR_HANDLE)];

        *(uint32_t *)attribute(head, UVERBS_ATTR_QUERY_MR_RESP_LKEY) = mr->key;
        *(uint32_t *)attribute(head, UVERBS_ATTR_QUERY_MR_RESP_RKEY) = mr->key;
        *(uint64_t *)attribute(head, UVERBS_ATTR_QUERY_MR_RESP_LENGTH) = mr->length;
        return 0;
    }
    if (head->method_id != UVERBS_METHOD_REG_DMABUF_MR)
        return ENOTTY;

    uint32_t handle = new_handle();
    uint32_t key = add_mr(handle, NULL, attribute(head, UVERBS_ATTR_REG_DMABUF_MR_IOVA),
                          attribute(head, UVERBS_ATTR_REG_DMABUF_MR_LENGTH));

    for (size_t i = 0; i < head->num_attrs; i++)
        if (head->attrs[i].attr_id == UVERBS_ATTR_REG_DMABUF_MR_HANDLE)
            head->attrs[i].data = handle;
    *(uint32_t *)attribute(head, UVERBS_ATTR_REG_DMABUF_MR_RESP_LKEY) = key;
    *(uint32_t *)attribute(head, UVERBS_ATTR_REG_DMABUF_MR_RESP_RKEY) = key;
    return 0;
}

static bool ours(int fd)
{
    return fd >= 0 && fd < MAX_FDS && is_node[fd];
}

static int fail(int error)
{
    errno = error;
    return -1;
}

ssize_t write(int fd, const void *buf, size_t n)
{
    if (!ours(fd))
        return syscall(SYS_write, fd, buf, n);
    pthread_mutex_lock(&card_lock);

    int error = command(buf);

    pthread_mutex_unlock(&card_lock);
    return error ? fail(error) : (ssize_t)n;
}

int ioctl(int fd, unsigned long request, ...)
{
    va_list list;

    va_start(list, request);

    struct ib_uverbs_ioctl_hdr *head = va_arg(list, void *);

    va_end(list);
    if (!ours(fd))
        return (int)syscall(SYS_ioctl, fd, request, head);
    pthread_mutex_lock(&card_lock);

    int error = head->object_id == UVERBS_OBJECT_MR ? mr_method(head) : ENOTTY;

    pthread_mutex_unlock(&card_lock);
    return error ? fail(error) : 0;
}

/* Without netlink, libibverbs looks for devices in $SYSFS_PATH. */
int socket(int domain, int type, int protocol)
{
    if (domain == AF_NETLINK && protocol == NETLINK_RDMA)
        return fail(EPROTONOSUPPORT);
    return (int)syscall(SYS_socket, domain, type, protocol);
}

int open(const char *file, int oflag, ...)
{
    va_list list;

    va_start(list, oflag);

    int mode = va_arg(list, int);

    va_end(list);
    if (strcmp(file, NODE) != 0)
        return (int)syscall(SYS_openat, AT_FDCWD, file, oflag, mode);

    int fd = memfd_create("mock-mlx5", MFD_CLOEXEC);

    is_node[fd] = !ftruncate(fd, NODE_BYTES);
    return fd;
}

int close(int fd)
{
    if (ours(fd))
        is_node[fd] = false;
    return (int)syscall(SYS_close, fd);
}

static int describe_node(struct stat *status)
{
    *status = (struct stat){.st_mode = S_IFCHR | 0666, .st_rdev = makedev(NODE_MAJOR, NODE_MINOR)};
    return 0;
}

int stat(const char *file, struct stat *buf)
{
    return strcmp(file, NODE) != 0 ? fstatat(AT_FDCWD, file, buf, 0) : describe_node(buf);
}

int fstat(int fd, struct stat *buf)
{
    return ours(fd) ? describe_node(buf) : (int)syscall(SYS_fstat, fd, buf);
}

/* The other names of those calls, of which the last two are used by libraries for an older glibc.
 */
__asm__(".globl open64, stat64, fstat64\n open64 = open\n stat64 = stat\n fstat64 = fstat");

int __xstat(int version, const char *file, struct stat *buf) /* NOLINT */
{
    return stat(file, buf);
}

int __fxstat(int version, int fd, struct stat *buf) /* NOLINT */
{
    return fstat(fd, buf);
}

__asm__(".globl __xstat64, __fxstat64\n __xstat64 = __xstat\n __fxstat64 = __fxstat");
