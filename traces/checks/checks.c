/* Which function reads each kind of event, and the end of the run. */
#include <signal.h>

#include "traces/checks/model.h"

static void on_memlock(void)
{
    model.process->memlock = FIELDS(memlock)->bytes;
}

static void on_watch_spent(void)
{
    model.watch_was_cut = true;
}

static void on_gap(void)
{
    model.has_gaps = true;
}

static void on_crash(void)
{
    if (model.process->sanitizer_spoke)
        return;

    const struct crash_fields *crash = FIELDS(crash);
    struct finding finding =
        draft(CHECK_CRASH, model.here, "The process got SIG%s%s",
              sigabbrev_np((int)(crash->signal % 64)) ?: "RT",
              crash->signal == SIGSEGV ? phrase(" for the address 0x%" PRIx64, crash->addr) : "");

    mark(&finding, "crashed", model.here);
    finding.suspicion = SUSPECT_SYMPTOM;
    report(&finding);
}

static void on_sanitizer_report(void)
{
    struct finding finding = draft(CHECK_SANITIZER_REPORT, model.here,
                                   "A sanitizer stopped the process; its report is in the output");

    mark(&finding, "stopped", model.here);
    finding.suspicion = SUSPECT_SYMPTOM;
    report(&finding);
    model.process->sanitizer_spoke = true;
    if (!model.failed.event)
        model.failed = model.here;
}

/* Only kept in case the host fails: shells and their children exit so all the time. */
static void on_exit_called(void)
{
    model.host->last_exit = model.process->things.count ? model.here : model.host->last_exit;
}

/* Only a simulation says for certain that nothing more comes from it. */
static void on_process_exit(void)
{
    on_process_end();
    if (model.setup.simulated && model.process->number)
        process_retire();
}

static void on_host_ended(void)
{
    const struct host_ended_fields *ended = FIELDS(host_ended);

    if (!model.setup.simulated)
        end_host_processes();
    if (ended->injected || (!ended->exit && !ended->signal))
        return;
    if (!model.failed.event)
        model.failed = model.here;
    if (!model.host->last_exit.event || !ended->exit)
        return;

    struct finding finding = draft(CHECK_EXIT, model.host->last_exit,
                                   "The command exited with status %" PRIu64, ended->exit);

    mark(&finding, "exited", model.host->last_exit);
    report(&finding);
}

/* clang-format off */
#define READ(name, reader) [EVENT_##name] = reader

static event_reader *const readers[EVENT_KINDS] = {
    READ(device, on_device), READ(port, on_port), READ(gid, on_gid), READ(pkey, on_pkey),
    READ(memlock, on_memlock), READ(gap, on_gap), READ(ibv_open_device, on_open_device),
    READ(ibv_close_device, on_close_device),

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
    READ(fault, on_fault),

    READ(rdma_create_event_channel, on_create_channel), READ(rdma_destroy_event_channel, on_destroy),
    READ(rdma_create_id, on_create_id), READ(rdma_destroy_id, on_destroy),
    READ(rdma_create_ep, on_cm_step), READ(rdma_bind_addr, on_cm_step),
    READ(rdma_resolve_addr, on_cm_step), READ(rdma_listen, on_cm_step),
    READ(rdma_connect, on_cm_step), READ(rdma_accept, on_cm_step), READ(rdma_reject, on_cm_step),
    READ(rdma_get_cm_event, on_cm_event), READ(rdma_ack_cm_event, on_ack_cm_event),

    READ(freed_use, on_freed_use), READ(cq_overrun, on_cq_overrun),
    READ(buffer_touched, on_buffer_touched), READ(buffer_changed, on_buffer_changed),
    READ(watch_spent, on_watch_spent), READ(unmapped, on_unmapped), READ(orphan_dma, on_orphan_dma),
    READ(overtaken, on_overtaken),

    READ(call_begun, on_call_begun), READ(waiting, on_waiting), READ(cq_state, on_cq_state),
    READ(qp_state, on_qp_state), READ(stalled, on_stalled),
    READ(crash, on_crash), READ(exit_called, on_exit_called), READ(host_ended, on_host_ended),
    READ(sanitizer_report, on_sanitizer_report),
    READ(process_exec, on_process_end), READ(process_exit, on_process_exit),
    READ(thread_exit, on_thread_exit),

    READ(unsupported, on_unsupported), READ(stray_write, on_stray_write),
    READ(rule_unfired, on_rule_unfired),
};
/* clang-format on */

void checks_open(struct check_setup setup)
{
    model_open(setup);
}

static bool is_read_when_off(uint32_t kind)
{
    return kind == EVENT_waiting || kind == EVENT_qp_state || kind == EVENT_stalled ||
           kind == EVENT_unsupported || kind == EVENT_stray_write || kind == EVENT_rule_unfired;
}

void checks_read(const struct event *event, uint64_t number)
{
    bool is_call = event->kind < CALL_KINDS;

    if (!model.setup.on && !is_read_when_off(event->kind))
        return;
    model_enter(event, number);
    if (is_call &&
        (model.thread->call == event->kind || model.thread->waits_at.stack != event->stack))
        model.thread->call = EVENT_NONE;
    if (is_call && event_error(event)) {
        on_failed_call();
        return;
    }
    if (is_call)
        on_good_call();
    if (readers[event->kind])
        readers[event->kind]();
}

bool checks_finish(void)
{
    static const struct event end;

    /* A trace of one process ends where the process did, and does not say how. */
    if (!model.setup.whole && model.setup.on) {
        model.event = &end;
        find_hang_causes(false);
        findings_conclude(model.setup.stacks, model.here.event, SUSPECT_FAILURE);
    } else {
        findings_conclude(model.setup.stacks, model.failed.event, SUSPECT_SYMPTOM);
    }
    return model.failed.event || findings_have_error();
}

uint32_t checks_stack_of_post(uint32_t host, uint32_t qpn, bool receive, uint64_t index)
{
    struct seen_qp *qp = qp_on(host_numbered(host), qpn);
    const struct seen_work *work =
        qp ? work_numbered(receive ? receives_of(qp) : &qp->sends, index, 0) : NULL;

    return work ? work->posted.stack : 0;
}

bool checks_watch_was_cut(void)
{
    return model.watch_was_cut;
}

void checks_close(void)
{
    model_close();
    findings_clear();
}
