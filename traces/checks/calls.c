#include "traces/checks/calls.h"

#include "traces/checks/cause.h"
#include "traces/checks/connectx.h"
#include "traces/checks/why.h"

/* How much it means that a call failed. */
enum call_role {
    ROLE_MINOR,   /* a query or a clean-up, whose failure seldom matters */
    ROLE_CREATES, /* the program may be trying out what the device allows */
    ROLE_NEEDED,  /* the program cannot do its job without it */
};

/* clang-format off */
#define CREATES(name) [EVENT_##name] = ROLE_CREATES
#define NEEDED(name) [EVENT_##name] = ROLE_NEEDED

static const enum call_role roles[CALL_KINDS] = {
    CREATES(ibv_get_device_list), CREATES(ibv_open_device), CREATES(ibv_alloc_pd),
    CREATES(ibv_reg_mr), CREATES(ibv_alloc_mw), CREATES(ibv_create_comp_channel),
    CREATES(ibv_create_cq), CREATES(ibv_resize_cq), CREATES(ibv_create_srq), CREATES(ibv_create_qp),
    CREATES(rdma_create_event_channel), CREATES(rdma_create_id), CREATES(rdma_bind_addr),
    CREATES(rdma_create_qp), CREATES(ibv_rereg_mr), CREATES(ibv_alloc_dm), CREATES(ibv_alloc_td),
    CREATES(ibv_alloc_parent_domain),

    NEEDED(ibv_create_ah), NEEDED(ibv_modify_qp), NEEDED(ibv_post_send), NEEDED(ibv_post_recv),
    NEEDED(ibv_post_srq_recv), NEEDED(ibv_bind_mw), NEEDED(ibv_req_notify_cq),
    NEEDED(ibv_attach_mcast), NEEDED(ibv_create_ah_from_wc), NEEDED(rdma_create_ep),
    NEEDED(rdma_resolve_addr), NEEDED(rdma_resolve_route), NEEDED(rdma_listen),
    NEEDED(rdma_connect), NEEDED(rdma_accept), NEEDED(rdma_join_multicast),
};
/* clang-format on */

SAME_FIELD(ibv_post_send, ibv_post_recv, wr_id);
SAME_FIELD(ibv_post_send, ibv_post_srq_recv, wr_id);

/*
 * What a later call must have in common with this one to count as its retry: the QP and state, or
 * the queue and wr_id. 0: only the function.
 */
static uint64_t call_retry_key(struct checks *checks)
{
    switch (checks->event->kind) {
    case EVENT_ibv_modify_qp:
        return hash64(call_subject(checks->event), AS(ibv_modify_qp, checks->event)->state);
    case EVENT_ibv_post_send:
    case EVENT_ibv_post_recv:
    case EVENT_ibv_post_srq_recv:
        return hash64(call_subject(checks->event), AS(ibv_post_send, checks->event)->wr_id);
    default:
        return 0;
    }
}

static bool may_follow_path_fault(uint64_t error)
{
    return error == EIO || error == ETIMEDOUT || error == ENODATA || error == ENODEV;
}

void on_failed_call(struct checks *checks)
{
    uint32_t kind = checks->event->kind;
    struct model_thread *thread = checks->thread;
    struct model_fault *injected = &checks->host->on_call;
    struct failed_call *failure = &checks->process->failures[kind];

    thread->sge_count = 0;
    /* Programs search the GID table by asking for every slot, and most slots are empty. */
    if (kind == EVENT_ibv_query_gid_ex && event_error(checks->event) == ENODATA &&
        !injected->at.event)
        return;
    /* A librdmacm call fails when a verbs call inside it has failed, and that has a finding. */
    if (thread->failed.stack == checks->here.stack && thread->failed_call != kind &&
        !injected->at.event && checks->here.stack)
        return;

    note_error_told(checks, event_rows[kind].name, name_of("errno", event_error(checks->event)));

    struct finding finding =
        finding_draft(CHECK_FAILED_CALL, checks->here, "%s failed with %s", event_rows[kind].name,
                      name_of("errno", event_error(checks->event)));

    finding_relate(&finding, "called", checks->here);
    if (!injected->at.event)
        explain_call(checks, &finding);
    finding.rank = roles[kind] == ROLE_MINOR && !injected->at.event ? RANK_SYMPTOM : RANK_FAILURE;
    if (injected->at.event)
        blame_fault(&finding, injected);
    else if (may_follow_path_fault(event_error(checks->event)) &&
             fault_between(checks, checks->host, NULL))
        blame_fault(&finding, fault_between(checks, checks->host, NULL));
    *injected = (struct model_fault){0};
    thread->failed = checks->here;
    thread->failed_call = kind;
    checks->process->failure_count -= failure->finding != NULL;
    *failure = (struct failed_call){finding_report(checks, &finding), call_retry_key(checks)};
    checks->process->failure_count += failure->finding != NULL;
    if (finding.kind == CHECK_OBJECT_BUSY) {
        struct model_object *busy =
            model_find(checks, destroyed_by(kind), call_subject(checks->event));

        busy->failed_destroy = failure->finding;
    }
}

void lower_rank(struct finding *finding, enum cause_rank most)
{
    if (finding && finding->kind != CHECK_SEND_QUEUE_ONLY_FILLS)
        finding->rank =
            finding->kind == CHECK_INJECTED_FAULT ? RANK_FAULT : MIN(finding->rank, most);
}

/* Lowers the rank of the process's latest failure of a call, and forgets it at RANK_NONE. */
static void lower_failure(struct model_process *process, uint32_t call, enum cause_rank most)
{
    struct failed_call *failure = &process->failures[call];

    lower_rank(failure->finding, most);
    process->failure_count -= failure->finding && !most;
    if (!most)
        failure->finding = NULL;
}

void on_good_call(struct checks *checks)
{
    uint32_t kind = checks->event->kind;
    struct model_process *process = checks->process;

    check_connectx_accepts(checks);
    if (checks->thread->failed.stack != checks->here.stack)
        checks->thread->failed = (struct event_location){0};
    if (!process->failure_count)
        return;
    if (process->failures[kind].retry_key == call_retry_key(checks))
        lower_failure(process, kind, RANK_NONE);
    for (uint32_t call = 0; call < CALL_KINDS && roles[kind] != ROLE_MINOR; call++)
        if (roles[call] != ROLE_NEEDED)
            lower_failure(process, call, roles[call] == ROLE_MINOR ? RANK_NONE : RANK_HAZARD);
}

/* A WR that was refused, and never posted again, stays a hazard: its peer may wait for it. */
void process_progressed(struct model_process *process)
{
    for (uint32_t call = 0; process->failure_count && call < CALL_KINDS; call++)
        lower_failure(process, call, process->failures[call].retry_key ? RANK_HAZARD : RANK_NONE);
}
