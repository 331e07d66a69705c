/* The wrappers' table under simulation. Rules are matched by the supervisor, not here. */
#include "shim/sim/datapath/datapath.h"
#include "shim/sim/features/features.h"
#include "shim/sim/guards/guards.h"
#include "shim/sim/sim.h"

/* Each verbs call has a scheduling point on either side. */
static void before_call(void)
{
    if (choosing)
        point_at_verbs_call(SIDE_BEFORE);
}

static void after_call(void)
{
    if (choosing)
        point_at_verbs_call(SIDE_AFTER);
}

static bool may_fail(enum event_kind call)
{
    return shared->may_fail[call];
}

static int injected_error(const struct ibv_qp *qp, enum op op, uint64_t length)
{
    struct request request = {.kind = REQUEST_FAULT,
                              .fault = {.op = op, .size = length, .qpn = qp ? qp->qp_num : 0}};

    return (int)supervisor_request_masked(request).value;
}

static void device_opened(struct ibv_context *context)
{
    datapath_open(context);
    features_open(context);
}

static void libraries_loaded(void)
{
    if (choosing)
        locks_adopt_libraries();
    objects_adopt_libraries();
}

static void unsupported_send_ops(const struct ibv_qp *qp, uint64_t unknown)
{
    give_up("the simulator does not support ibv_wr_* operations 0x%lx", unknown);
}

struct backend_ops sim_backend_start(char **argv, char **environment)
{
    process_start(argv, environment);
    return (struct backend_ops){
        .record = record_in_call,
        .before_call = before_call,
        .after_call = after_call,
        .before_return = buffers_protect,
        .may_fail = may_fail,
        .injected_error = injected_error,
        .device_opened = device_opened,
        .device_closing = datapath_close,
        .libraries_loaded = libraries_loaded,
        .object_dying = object_dying,
        .object_destroyed = features_object_destroyed,
        .queue_created = features_queue_created,
        .qp_modified = features_qp_modified,
        .mr_registered = features_mr_registered,
        .mr_deregistered = features_mr_deregistered,
        .rereg_mr = features_rereg_mr,
        .reg_dmabuf_mr = features_reg_dmabuf_mr,
        .dealloc_pd = features_dealloc_pd,
        .set_ece = features_set_ece,
        .query_ece = features_query_ece,
        .unmodelled = features_unmodelled,
        .release_range = buffers_release,
        .release_queue = buffers_release_queue,
        .post_send = datapath_post_send,
        .post_recv = datapath_post_recv,
        .bind_mw = datapath_bind_mw,
        .post_batch = datapath_post_batch,
        .unsupported_send_ops = unsupported_send_ops,
        .poll_cq = datapath_poll_cq,
        .skip_empty_poll = datapath_skip_empty_poll,
    };
}
