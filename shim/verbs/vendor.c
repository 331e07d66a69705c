/*
 * The vendors' direct verbs; see mlx5dv(7). Those that make an ordinary device, QP or CQ are
 * recorded as the ordinary call. Those that let a program drive the hardware by itself cannot be
 * followed, and are reported. So are the few verbs that the checks know nothing of.
 */
#include <infiniband/mlx5dv.h>

#include "shim/verbs/wrappers.h"

/* No simulated device has them. Each such program begins with one of the calls that say so. */
#define DIRECT_VERBS "mlx5's direct verbs (mlx5dv)"

EXPORTED bool mlx5dv_is_supported(struct ibv_device *device)
{
    bool supported = REAL(mlx5dv_is_supported)(device);

    report_unmodelled(device, supported ? 0 : EOPNOTSUPP, DIRECT_VERBS);
    return supported;
}

EXPORTED int mlx5dv_query_device(struct ibv_context *ctx_in, struct mlx5dv_context *attrs_out)
{
    int result = REAL(mlx5dv_query_device)(ctx_in, attrs_out);

    report_unmodelled(ctx_in->device, error_of(result), DIRECT_VERBS);
    return result;
}

EXPORTED struct ibv_context *mlx5dv_open_device(struct ibv_device *device,
                                                struct mlx5dv_context_attr *attr)
{
    ENTER_OR_FAIL(ibv_open_device, NO_OBJECT);
    struct ibv_context *context = REAL(mlx5dv_open_device)(device, attr);

    report_unmodelled(device, error_unless(context), DIRECT_VERBS);
    return device_open_done(context, device->name);
}

#define CREATE_QP(call, has_vendor_calls)    \
    ENTER_OR_FAIL(ibv_create_qp, NO_OBJECT); \
    scope_set_device(context);               \
    struct ibv_qp_cap asked = attr->cap;     \
    return extended_qp_creation_done(call, attr, asked, has_vendor_calls)

EXPORTED struct ibv_qp *mlx5dv_create_qp(struct ibv_context *context,
                                         struct ibv_qp_init_attr_ex *qp_attr,
                                         struct mlx5dv_qp_init_attr *mlx5_qp_attr)
{
    struct ibv_qp_init_attr_ex *attr = qp_attr;
    struct mlx5dv_qp_init_attr *own = mlx5_qp_attr;
    bool has_builders =
        own && own->comp_mask & MLX5DV_QP_INIT_ATTR_MASK_SEND_OPS_FLAGS && own->send_ops_flags;

    report_unmodelled(context->device, EOPNOTSUPP, DIRECT_VERBS);
    if (has_builders)
        report_unseen(0, "WRs that are built by mlx5dv_wr_* calls");
    if (own && own->comp_mask & MLX5DV_QP_INIT_ATTR_MASK_DC)
        report_unseen(0, "the destinations of WRs on DC QPs");
    CREATE_QP(REAL(mlx5dv_create_qp)(context, attr, own), has_builders);
}

NEWER_CALL(struct ibv_qp *, mlx4dv_create_qp, struct ibv_context *context,
           struct ibv_qp_init_attr_ex *attr, void *own)
{
    CREATE_QP(REAL_NEWER(mlx4dv_create_qp)(context, attr, own), false);
}

NEWER_CALL(struct ibv_qp *, hnsdv_create_qp, struct ibv_context *context,
           struct ibv_qp_init_attr_ex *attr, void *own)
{
    CREATE_QP(REAL_NEWER(hnsdv_create_qp)(context, attr, own), false);
}

NEWER_CALL(struct ibv_qp *, efadv_create_qp_ex, struct ibv_context *context,
           struct ibv_qp_init_attr_ex *attr, void *own, uint32_t own_bytes)
{
    report_unseen(0, "the destinations of WRs on SRD QPs");
    CREATE_QP(REAL_NEWER(efadv_create_qp_ex)(context, attr, own, own_bytes), true);
}

NEWER_CALL(struct ibv_qp *, efadv_create_driver_qp, struct ibv_pd *pd,
           struct ibv_qp_init_attr *attr, uint32_t type)
{
    ENTER_OR_FAIL(ibv_create_qp, NO_OBJECT);
    scope_set_device(pd->context);
    report_unseen(0, "the destinations of WRs on SRD QPs");

    struct ibv_qp_cap asked = attr->cap;

    return qp_creation_done(REAL_NEWER(efadv_create_driver_qp)(pd, attr, type), pd, attr, asked);
}

static struct ibv_cq_ex *create_mlx5_cq(struct ibv_context *context,
                                        struct ibv_cq_init_attr_ex *attr, void *own)
{
    return REAL(mlx5dv_create_cq)(context, attr, own);
}

EXPORTED struct ibv_cq_ex *mlx5dv_create_cq(struct ibv_context *context,
                                            struct ibv_cq_init_attr_ex *cq_attr,
                                            struct mlx5dv_cq_init_attr *mlx5_cq_attr)
{
    ENTER_OR_FAIL(ibv_create_cq, NO_OBJECT);
    report_unmodelled(context->device, EOPNOTSUPP, DIRECT_VERBS);
    return create_extended_cq(context, cq_attr, create_mlx5_cq, mlx5_cq_attr);
}

struct efa_cq_arguments {
    void *attr;
    uint32_t bytes;
};

static cq_creator create_efa_cq;

NEWER_CALL(struct ibv_cq_ex *, efadv_create_cq, struct ibv_context *context,
           struct ibv_cq_init_attr_ex *attr, void *own, uint32_t own_bytes)
{
    ENTER_OR_FAIL(ibv_create_cq, NO_OBJECT);
    if (backend.poll_cq)
        report_unseen(0, "the efadv_wc_* fields of completions, which rules on WRs make stale");
    return create_extended_cq(context, attr, create_efa_cq,
                              &(struct efa_cq_arguments){own, own_bytes});
}

static struct ibv_cq_ex *create_efa_cq(struct ibv_context *context,
                                       struct ibv_cq_init_attr_ex *attr, void *vendor)
{
    const struct efa_cq_arguments *own = vendor;

    return REAL_NEWER(efadv_create_cq)(context, attr, own->attr, own->bytes);
}

EXPORTED int mlx5dv_init_obj(struct mlx5dv_obj *obj, uint64_t obj_type)
{
    if (obj_type & (MLX5DV_OBJ_QP | MLX5DV_OBJ_CQ | MLX5DV_OBJ_SRQ | MLX5DV_OBJ_RWQ))
        report_unseen(0, "WRs and completions that bypass the verbs, after mlx5dv_init_obj");
    report_unmodelled(NULL, EOPNOTSUPP, DIRECT_VERBS);
    return REAL(mlx5dv_init_obj)(obj, obj_type);
}

#define UNSEEN(type, name, what, parameters, arguments)        \
    NEWER_CALL(type, name, SPREAD parameters)                  \
    {                                                          \
        report_unseen(0, what);                                \
        if (starts_with(#name, "mlx5dv_"))                     \
            report_unmodelled(NULL, EOPNOTSUPP, DIRECT_VERBS); \
        return REAL_NEWER(name)(SPREAD arguments);             \
    }

/* clang-format off */
UNSEEN(int, mlx4dv_init_obj, "WRs and completions that bypass the verbs, after mlx4dv_init_obj",
       (void *object, uint64_t type), (object, type))
UNSEEN(int, manadv_init_obj, "WRs and completions that bypass the verbs, after manadv_init_obj",
       (void *object, uint64_t type), (object, type))
UNSEEN(void *, mlx5dv_devx_obj_create, "objects that are made through DEVX, and their work",
       (void *context, const void *in, size_t in_bytes, void *out, size_t out_bytes),
       (context, in, in_bytes, out, out_bytes))
UNSEEN(int, mlx5dv_devx_qp_modify, "changes that are made to a QP through DEVX",
       (void *qp, const void *in, size_t in_bytes, void *out, size_t out_bytes),
       (qp, in, in_bytes, out, out_bytes))
UNSEEN(void *, mlx5dv_create_mkey, "the keys of mlx5dv_create_mkey", (void *attr), (attr))
UNSEEN(void *, mlx5dv_create_wq, "the receives of work queues (ibv_wq)",
       (void *context, void *attr, void *own), (context, attr, own))
UNSEEN(void *, mlx5dv_devx_obj_import, "objects that are made through DEVX, and their work",
       (void *context, void *data), (context, data))
UNSEEN(int, efadv_query_qp_wqs, "WRs that bypass the verbs, after efadv_query_qp_wqs",
       (void *qp, void *sends, void *receives, uint32_t bytes), (qp, sends, receives, bytes))
UNSEEN(int, efadv_query_cq, "completions that bypass the verbs, after efadv_query_cq",
       (void *cq, void *attr, uint32_t bytes), (cq, attr, bytes))
UNSEEN(void *, manadv_alloc_pd, "the PDs of manadv_alloc_pd", (void *context, uint32_t flags),
       (context, flags))
UNSEEN(int, ibv_qp_attach_comp_cntr, "completions that go to a counter",
       (void *qp, void *counter, void *attr), (qp, counter, attr))
/* clang-format on */

static struct ibv_qp *open_qp(struct ibv_context *context, struct ibv_qp_open_attr *attr)
{
    report_unseen(attr->qp_num, "the set-up of a QP that ibv_open_qp shares");
    return provider_of(context)->open_qp(context, attr);
}

static struct ibv_wq *create_wq(struct ibv_context *context, struct ibv_wq_init_attr *attr)
{
    report_unseen(0, "the receives of work queues (ibv_wq)");
    return provider_of(context)->create_wq(context, attr);
}

static int post_srq_ops(struct ibv_srq *srq, struct ibv_ops_wr *list, struct ibv_ops_wr **bad)
{
    report_unseen(0, "the tagged receives of ibv_post_srq_ops");
    return provider_of(srq->context)->post_srq_ops(srq, list, bad);
}

void wrap_unseen_calls(struct verbs_context *context, struct provider_ops *provider)
{
    WRAP_ENTRY(context, provider, open_qp, open_qp);
    WRAP_ENTRY(context, provider, create_wq, create_wq);
    WRAP_ENTRY(context, provider, post_srq_ops, post_srq_ops);
}
