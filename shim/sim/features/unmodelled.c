/*
 * The calls that real cards have and the simulator has not, as far as the provider refuses them
 * without asking the kernel. They are still refused, and reported; see sim/rdma/unmodelled.c.
 */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "shim/sim/features/features.h"
#include "shim/verbs/wrappers.h"

static __typeof__(((struct verbs_context *)0)->create_qp_ex) provider_create_qp_ex;
static __typeof__(((struct verbs_context *)0)->create_srq_ex) provider_create_srq_ex;

/* Some of these calls come before the device is open, so it is opened for the report. */
void features_unmodelled(const struct ibv_device *device, int error, const char *what)
{
    struct unmodelled_command request = {(uintptr_t)what, (uint64_t)error};
    char path[sizeof("/dev/infiniband/") + sizeof(device->dev_name)];
    int kept_errno = errno;

    snprintf(path, sizeof(path), "/dev/infiniband/%s", device ? device->dev_name : "uverbs0");

    int fd = open(path, O_RDWR | O_CLOEXEC);

    if (fd >= 0) {
        send_command(fd, COMMAND_UNMODELLED, &request, sizeof(request), 0);
        close(fd);
    }
    errno = kept_errno;
}

static int lacks(const struct ibv_context *context, const char *what)
{
    features_unmodelled(context->device, EOPNOTSUPP, what);
    return errno = EOPNOTSUPP;
}

/* The slot, what it makes, its parameters, the context among them, and what it stands for. */
/* clang-format off */
#define CREATORS(X) \
    X(open_xrcd, ibv_xrcd, (struct ibv_context *context, struct ibv_xrcd_init_attr *attr), context, "XRC") \
    X(open_qp, ibv_qp, (struct ibv_context *context, struct ibv_qp_open_attr *attr), context, "XRC") \
    X(ibv_create_flow, ibv_flow, (struct ibv_qp *qp, struct ibv_flow_attr *attr), qp->context, \
      "flow steering") \
    X(create_flow_action_esp, ibv_flow_action, \
      (struct ibv_context *context, struct ibv_flow_action_esp_attr *attr), context, "flow steering") \
    X(create_counters, ibv_counters, (struct ibv_context *context, struct ibv_counters_init_attr *attr), \
      context, "the counters of flows") \
    X(create_wq, ibv_wq, (struct ibv_context *context, struct ibv_wq_init_attr *attr), context, \
      "work queues and RSS") \
    X(create_rwq_ind_table, ibv_rwq_ind_table, \
      (struct ibv_context *context, struct ibv_rwq_ind_table_init_attr *attr), context, \
      "work queues and RSS") \
    X(alloc_null_mr, ibv_mr, (struct ibv_pd *pd), pd->context, "null MRs")

#define CHANGERS(X) \
    X(modify_cq, (struct ibv_cq *cq, struct ibv_modify_cq_attr *attr), cq->context, "CQ moderation") \
    X(modify_qp_rate_limit, (struct ibv_qp *qp, struct ibv_qp_rate_limit_attr *attr), qp->context, \
      "the rate limits of QPs") \
    X(post_srq_ops, (struct ibv_srq *srq, struct ibv_ops_wr *list, struct ibv_ops_wr **bad), \
      (*bad = list, srq->context), "tag matching")
/* clang-format on */

#define X(slot, made, parameters, context, what)         \
    static struct made *refuse_##slot(SPREAD parameters) \
    {                                                    \
        lacks(context, what);                            \
        return NULL;                                     \
    }
CREATORS(X)
#undef X

#define X(slot, parameters, context, what)      \
    static int refuse_##slot(SPREAD parameters) \
    {                                           \
        return lacks(context, what);            \
    }
CHANGERS(X)
#undef X

/* The kernel reports the types of QP that it is asked for. */
static const char *unmodelled_in(const struct ibv_qp_init_attr_ex *attr)
{
    const uint64_t modelled = (IBV_QP_EX_WITH_TSO - 1) | IBV_QP_EX_WITH_ATOMIC_WRITE;
    uint64_t operations =
        attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS ? attr->send_ops_flags : 0;

    if (attr->comp_mask & IBV_QP_INIT_ATTR_XRCD || attr->qp_type == IBV_QPT_XRC_SEND)
        return "XRC";
    if (attr->qp_type == IBV_QPT_RAW_PACKET)
        return "raw packet QPs";
    if (attr->comp_mask & (IBV_QP_INIT_ATTR_IND_TABLE | IBV_QP_INIT_ATTR_RX_HASH))
        return "work queues and RSS";
    if (attr->comp_mask & IBV_QP_INIT_ATTR_MAX_TSO_HEADER || operations & IBV_QP_EX_WITH_TSO)
        return "TCP segmentation offload";
    if (attr->comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS && attr->create_flags)
        return "the create_flags of a QP";
    return operations & ~modelled ? "ibv_wr_flush, and newer ibv_wr_* calls" : NULL;
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
    const char *what = unmodelled_in(attr);

    if (!what)
        return provider_create_qp_ex(context, attr);
    lacks(context, what);
    return NULL;
}

static struct ibv_srq *create_srq_ex(struct ibv_context *context, struct ibv_srq_init_attr_ex *attr)
{
    if (!(attr->comp_mask & IBV_SRQ_INIT_ATTR_TYPE) || attr->srq_type == IBV_SRQT_BASIC)
        return provider_create_srq_ex(context, attr);
    lacks(context, attr->srq_type == IBV_SRQT_TM ? "tag matching" : "XRC");
    return NULL;
}

void fill_unmodelled_slots(struct verbs_context *context)
{
    if (!device_has(&context->context, FEATURE_UNMODELLED))
        return;
    provider_create_qp_ex = context->create_qp_ex;
    provider_create_srq_ex = context->create_srq_ex;
    FILL_SLOT(context, create_qp_ex, create_qp_ex);
    FILL_SLOT(context, create_srq_ex, create_srq_ex);
#define X(slot, ...) FILL_SLOT(context, slot, refuse_##slot);
    CREATORS(X)
    CHANGERS(X)
#undef X
}
