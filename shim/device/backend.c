/*
 * The wrappers' table on a real device. It holds only what the settings need, so that plain
 * recording leaves ibv_post_send(), ibv_post_recv() and polling to the provider.
 */
#include <stdlib.h>

#include "shim/device/lab_host.h"
#include "shim/device/wr_faults.h"
#include "shim/verbs/side_data.h"

/* A process that finds no device gets no trace. */
static void devices_listed(int count)
{
    static bool warned;

    if (count)
        trace_enable();
    else if (!__atomic_test_and_set(&warned, __ATOMIC_RELAXED))
        warn("this machine has no RDMA device; to use a simulated one, run the program with: "
             "rdmasim run -- COMMAND");
}

static void device_opened(struct ibv_context *context)
{
    host_start_clock();
}

static void unsupported_send_ops(const struct ibv_qp *qp, uint64_t unknown)
{
    warn("QP 0x%x uses ibv_wr_* calls that the preload does not know, so it neither records that "
         "QP's sends nor injects faults into them",
         qp->qp_num);
}

static void polling_began(void)
{
    settings.state->polled = true;
}

/* Any rule counts, since faults on WRs also need them posted one at a time. */
static bool may_fail(enum event_kind call)
{
    return true;
}

static int injected_error(const struct ibv_qp *qp, enum op op, uint64_t length)
{
    const struct rule *rule = host_match_and_fire(
        FAULT_FAIL_CALL, (struct match_context){.qp = qp ? qp_info_of(qp)->ordinal : 0,
                                                .call = current.call,
                                                .op = op,
                                                .size = length});

    return rule ? (int)rule->outcome : 0;
}

static bool loses_notification(void)
{
    return host_match_and_fire(FAULT_LOST_NOTIFICATION, (struct match_context){0}) != NULL;
}

static void qp_created(const struct ibv_qp *qp, const struct ibv_qp_init_attr *attr)
{
    struct qp_info *info =
        check_alloc(side_data_create(BACKEND_KEY(struct ibv_qp, qp), sizeof(*info)));

    info->ordinal = __atomic_add_fetch(&settings.state->qps_created, 1, __ATOMIC_RELAXED);
    info->signal_all = attr->sq_sig_all;
}

const struct qp_info *qp_info_of(const struct ibv_qp *qp)
{
    static const struct qp_info none;

    return side_data_of(BACKEND_KEY(struct ibv_qp, qp)) ?: &none;
}

static void object_destroyed(const void *object, enum object_type type)
{
    if (type == OBJ_QP)
        free(side_data_take(BACKEND_KEY(struct ibv_qp, object)));
    if (type == OBJ_CQ)
        backlog_discard(object);
    else
        faulted_wrs_drop_scratch(object);
}

struct backend_ops device_backend_start(char **argv, char **environment)
{
    settings_read(argv, environment);
    if (!settings.active)
        return (struct backend_ops){0};

    struct backend_ops ops = {
        .record = trace_append,
        .filter_devices = lab_keep_own_device,
        .devices_listed = devices_listed,
        .device_opened = device_opened,
        .describe_device = record_inventory,
        .source_address = lab_source_address,
        .post_batch = post_batch_to_provider,
        .unsupported_send_ops = unsupported_send_ops,
        .polling_began = settings.supervised ? polling_began : NULL,
    };

    if (settings.rule_count) {
        ops.may_fail = may_fail;
        ops.injected_error = injected_error;
        ops.loses_notification = loses_notification;
        ops.qp_created = qp_created;
        ops.object_destroyed = object_destroyed;
        ops.poll_cq = provider_poll_cq;
    }
    if (settings.faults_wrs) {
        ops.post_send = post_send_with_faults;
        ops.post_recv = post_recv_with_faults;
        ops.poll_cq = poll_with_faults;
    }
    return ops;
}
