/*
 * The wrappers' table on a real device. It holds only what the settings need, so that plain
 * recording leaves ibv_post_send(), ibv_post_recv() and polling to the provider.
 */
#include <unistd.h>

#include "shim/device/lab_host.h"
#include "shim/device/wr_faults.h"

enum {
    SERIALS_PER_RUN = 1024, /* so many that the counter's cache line no longer shows in a profile */
    MAX_UNSEEN = 32,        /* more than there are texts */
};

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
    trace_enable(); /* an imported device was never listed */
    host_start_clock();
}

/* Once for each text in each process. */
static void unseen(uint32_t qpn, const char *what)
{
    static struct {
        const char *what;
        pid_t said_by;
    } said[MAX_UNSEEN];

    for (size_t i = 0; i < MAX_UNSEEN; i++) {
        const char *there = NULL;

        if (!__atomic_compare_exchange_n(&said[i].what, &there, what, false, __ATOMIC_RELAXED,
                                         __ATOMIC_RELAXED) &&
            there != what)
            continue;
        if (__atomic_exchange_n(&said[i].said_by, getpid(), __ATOMIC_RELAXED) == getpid())
            return;
        break;
    }
    warn("the preload cannot see %s", what);
    trace_append(EVENT(unseen, what, .qpn = qpn));
}

static void unsupported_send_ops(const struct ibv_qp *qp, uint64_t unknown)
{
    unseen(qp->qp_num, "the ibv_wr_* WRs of a QP with special operations in time to inject faults "
                       "into them; they are only recorded");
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

static void object_dying(const void *object, enum object_type type, uint64_t id)
{
    if (type == OBJ_QP)
        __atomic_store_n(&qp_info_of(object)->qp, NULL, __ATOMIC_RELAXED);
    if (type == OBJ_MR)
        host_mr_remove(object);
}

static void object_destroyed(const void *object, enum object_type type)
{
    if (type == OBJ_CQ)
        backlog_discard(object);
    else
        faulted_wrs_drop_scratch(object);
}

/*
 * The preload starts even before a sanitizer does, whose versions of the C library's functions do
 * not work until then. These calls do nothing the second time.
 */
static void start_sanitizers(void)
{
    extern void start_asan(void) __asm__("__asan_init")
        __attribute__((weak, visibility("default")));
    extern void start_tsan(void) __asm__("__tsan_init")
        __attribute__((weak, visibility("default")));

    if (start_asan)
        start_asan();
    if (start_tsan)
        start_tsan();
}

struct backend_ops device_backend_start(char **argv, char **environment)
{
    start_sanitizers();
    settings_read(argv, environment);
    if (!settings.active)
        return (struct backend_ops){0};

    struct backend_ops ops = {
        .record = trace_append,
        .real_device = true,
        .unseen = unseen,
        .before_call = settings.trace_path ? trace_before_call : NULL,
        .filter_devices = lab_keep_own_device,
        .devices_listed = devices_listed,
        .device_opened = device_opened,
        .describe_device = record_inventory,
        .source_address = lab_source_address,
        .polling_began = settings.supervised ? polling_began : NULL,
    };

    serials_reserve_in_runs(SERIALS_PER_RUN);
    if (settings.rule_count) {
        ops.may_fail = may_fail;
        ops.injected_error = injected_error;
        ops.loses_notification = loses_notification;
        ops.qp_created = qp_info_create;
    }
    if (settings.faults_wrs) {
        ops.qp_moving = qp_info_moving;
        ops.host_mr_registered = host_mr_add;
        ops.mr_reregistered = host_mr_update;
        ops.object_dying = object_dying;
        ops.object_destroyed = object_destroyed;
        ops.post_batch = post_batch_to_provider;
        ops.unsupported_send_ops = unsupported_send_ops;
        ops.post_send = post_send_with_faults;
        ops.post_recv = post_recv_with_faults;
        ops.poll_cq = poll_with_faults;
    }
    return ops;
}
