/* Which function reads each kind of event, and the end of the run. */
#include "traces/checks/calls.h"
#include "traces/checks/cause.h"
#include "traces/checks/cm.h"
#include "traces/checks/completions.h"
#include "traces/checks/costs.h"
#include "traces/checks/dma_race.h"
#include "traces/checks/hangs.h"
#include "traces/checks/misuse.h"
#include "traces/checks/recording.h"
#include "traces/checks/run.h"
#include "traces/checks/special_mrs.h"
#include "traces/checks/stall.h"
#include "traces/checks/transport.h"

static void on_memlock(struct checks *checks)
{
    checks->process->memlock = AS(memlock, checks->event)->bytes;
}

static void on_watch_spent(struct checks *checks)
{
    checks->watch_exhausted = true;
}

static void on_gap(struct checks *checks)
{
    checks->has_gaps = true;
}

static void on_choice(struct checks *checks)
{
    checks->has_choices = true;
}

/* clang-format off */
#define READ(name, reader) [EVENT_##name] = reader

static event_reader *const readers[EVENT_KINDS] = {
    READ(device, on_device), READ(port, on_port), READ(gid, on_gid), READ(pkey, on_pkey),
    READ(memlock, on_memlock), READ(gap, on_gap), READ(ibv_open_device, on_open_device),
    READ(ibv_close_device, on_close_device), READ(ibv_query_gid, on_query_gid),

    READ(ibv_alloc_pd, on_alloc_pd), READ(ibv_reg_mr, on_reg_mr), READ(ibv_alloc_mw, on_alloc_mw),
    READ(ibv_create_ah, on_create_ah), READ(ibv_create_comp_channel, on_create_channel),
    READ(ibv_create_cq, on_create_cq), READ(ibv_resize_cq, on_resize_cq),
    READ(ibv_create_srq, on_create_srq), READ(ibv_modify_srq, on_modify_srq),
    READ(ibv_create_qp, on_create_qp), READ(ibv_modify_qp, on_modify_qp),
    READ(ibv_dealloc_pd, on_destroy), READ(ibv_dereg_mr, on_destroy),
    READ(ibv_dealloc_mw, on_destroy), READ(ibv_destroy_ah, on_destroy),
    READ(ibv_destroy_comp_channel, on_destroy), READ(ibv_destroy_cq, on_destroy),
    READ(ibv_destroy_srq, on_destroy), READ(ibv_destroy_qp, on_destroy),
    READ(ibv_req_notify_cq, on_arm), READ(ibv_get_cq_event, on_cq_event),
    READ(ibv_ack_cq_events, on_ack_cq_events), READ(ibv_get_async_event, on_async_event),
    READ(ibv_ack_async_event, on_async_event),

    READ(sge, on_sge), READ(ibv_post_send, on_post_send), READ(ibv_bind_mw, on_bind_mw),
    READ(ibv_post_recv, on_post_receive), READ(ibv_post_srq_recv, on_post_receive),
    READ(ibv_poll_cq, on_poll), READ(work_failed, on_work_failed), READ(qp_failed, on_qp_failed),
    READ(packet, on_packet), READ(packet_lost, on_packet_lost), READ(retry, on_retry),
    READ(congestion, on_congestion), READ(fault, on_fault), READ(choice, on_choice),

    READ(rdma_create_event_channel, on_create_channel),
    READ(rdma_destroy_event_channel, on_destroy),
    READ(rdma_create_id, on_create_id), READ(rdma_destroy_id, on_destroy),
    READ(rdma_create_ep, on_cm_step), READ(rdma_bind_addr, on_cm_step),
    READ(rdma_resolve_addr, on_cm_step), READ(rdma_listen, on_cm_step),
    READ(rdma_connect, on_cm_step), READ(rdma_accept, on_cm_step), READ(rdma_reject, on_cm_step),
    READ(rdma_get_cm_event, on_cm_event), READ(rdma_ack_cm_event, on_ack_cm_event),

    READ(freed_use, on_freed_use), READ(cq_overrun, on_cq_overrun),
    READ(buffer_touched, on_buffer_touched), READ(buffer_changed, on_buffer_changed),
    READ(watch_spent, on_watch_spent), READ(unmapped, on_unmapped), READ(orphan_dma, on_orphan_dma),
    READ(overtaken, on_overtaken), READ(dma_race, on_dma_race), READ(refusal, on_refusal), READ(page_fault, on_page_fault),
    READ(page_wait, on_page_wait), READ(dmabuf_shifted, on_dmabuf_shifted),

    READ(call_begun, on_call_begun), READ(waiting, on_waiting), READ(cq_state, on_cq_state),
    READ(qp_state, on_qp_state), READ(unread_events, on_unread_events), READ(stalled, on_stalled),
    READ(crash, on_crash), READ(exit_called, on_exit_called), READ(host_ended, on_host_ended),
    READ(sanitizer_report, on_sanitizer_report),
    READ(process_exec, on_process_end), READ(process_exit, on_process_exit),
    READ(thread_exit, on_thread_exit), READ(thread_name, on_thread_name),
    READ(child_crashed, on_child_crashed), READ(host_restarted, on_host_restarted),

    READ(unseen, on_unseen), READ(blocked, on_blocked), READ(ibv_import_pd, on_import_pd),
    READ(ibv_import_mr, on_import_mr), READ(ibv_unimport_pd, on_unimport),
    READ(ibv_unimport_mr, on_unimport), READ(ibv_rereg_mr, on_rereg_mr),

    READ(unsupported, on_unsupported), READ(stray_write, on_stray_write),
    READ(rule_unfired, on_rule_unfired), READ(step_failed, on_step_failed),
};
/* clang-format on */

struct checks *checks_new(struct checks_config config)
{
    struct checks *checks = NEW(struct checks);

    assert(config.stacks);
    checks->config = config;
    checks->stall = stall_new();
    TAILQ_INIT(&checks->hosts);
    TAILQ_INIT(&checks->devices);
    TAILQ_INIT(&checks->processes);
    TAILQ_INIT(&checks->threads);
    TAILQ_INIT(&checks->thread_names);
    for (size_t i = 0; i < OBJ_TYPES; i++) {
        TAILQ_INIT(&checks->live[i]);
        TAILQ_INIT(&checks->dead[i]);
    }
    return checks;
}

/* A stall is still described, and what the simulator says about the run is still reported. */
static bool is_read_when_off(uint32_t kind)
{
    return kind == EVENT_waiting || kind == EVENT_qp_state || kind == EVENT_stalled ||
           kind == EVENT_unsupported || kind == EVENT_stray_write || kind == EVENT_rule_unfired ||
           kind == EVENT_thread_name || kind == EVENT_step_failed || kind == EVENT_child_crashed;
}

static void read_call(struct checks *checks)
{
    const struct event *event = checks->event;
    struct model_thread *thread = checks->thread;

    /* The call that the thread had begun has returned, unless this one was made from inside it. */
    if (thread->call == event->kind || thread->waits_at.stack != event->stack)
        thread->call = EVENT_NONE;
    if (event_error(event)) {
        on_failed_call(checks);
    } else {
        on_good_call(checks);
        if (readers[event->kind])
            readers[event->kind](checks);
    }
    thread->last_call = checks->host->last_call = checks->here.event;
    if (event->kind != EVENT_ibv_ack_cq_events && event->kind != EVENT_ibv_req_notify_cq)
        thread->last_work = checks->here.event;
}

void checks_add_event(struct checks *checks, const struct event *event, uint64_t number)
{
    assert(event->kind < EVENT_KINDS && number);
    if (!checks->config.enabled && !is_read_when_off(event->kind))
        return;
    model_enter_event(checks, event, number);
    if (event->kind < CALL_KINDS)
        read_call(checks);
    else if (readers[event->kind])
        readers[event->kind](checks);
}

bool checks_conclude(struct checks *checks)
{
    static const struct event end;

    bool is_recording = !checks->config.all_hosts && checks->config.enabled;

    conclude_costs(checks);
    /* If no process is known to have failed, an error that it did not recover from must do. */
    if (is_recording && !checks->first_failure.event) {
        checks->event = &end;
        find_hang_causes(checks, false);
        conclude_cause(checks, checks->here.event, RANK_FAILURE);
    } else {
        conclude_cause(checks, checks->first_failure.event, RANK_SYMPTOM);
    }
    return checks->first_failure.event || checks_have_error(checks);
}

uint32_t checks_post_stack(struct checks *checks, uint32_t host, uint32_t qpn, bool receive,
                           uint64_t index)
{
    struct model_qp *qp = model_host_qp(model_get_host(checks, host), qpn);
    const struct model_wr *wr =
        qp ? queue_find(receive ? receives_of(qp) : &qp->sends, (struct wr_ref){.index = index})
           : NULL;

    return wr ? wr->posted.stack : 0;
}

bool checks_watch_exhausted(const struct checks *checks)
{
    return checks->watch_exhausted;
}

void checks_free(struct checks *checks)
{
    model_free_objects(checks); /* first, since objects refer to all the rest */
    model_free_devices(checks);
    model_free_processes(checks);
    map_clear(&checks->by_number);
    stall_free(checks->stall);
    findings_free(&checks->findings);
    free(checks->ended);
    free(checks);
}
