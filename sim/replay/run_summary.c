#include "sim/replay/run_summary.h"

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include "traces/rules/rule.h"

/* These bound the memory for a long recording. A replay can steer far fewer than either. */
enum { MAX_WRS = 1 << 20, MAX_FAILURES = 256, MAX_ENDINGS = 4096, MAX_THREADS = 4096 };

/* A shorter pause is within what the seeds try by themselves. */
#define MIN_PAUSE_NS MILLISECOND

/* People and test scripts wait at least this long before they kill a program that hangs. */
#define MIN_HANG_NS SECOND

/* A longer one is more likely the distance between two clocks. */
#define MAX_SILENCE_NS (600 * SECOND)

struct reading {
    struct run_summary *summary;
    struct stacks *stacks;
    struct builds *recorded;
    uint64_t last_ns;
    struct silence silence; /* the latest */
    uint32_t ending_host;   /* only its unfinished WRs count; 0: those of all hosts */
    struct map call_counts; /* by host and kind */
    struct map threads;     /* an index into last_calls, plus 1 */
};

static struct site site_at(const struct reading *reading, uint32_t stack)
{
    return site_of(reading->stacks, stack, reading->recorded);
}

static uint64_t wr_identity(const struct completed_wr *wr)
{
    return hash64(hash64(wr->posted.host, wr->qp * 2 + wr->receive), wr->index);
}

static void add_failure(struct run_summary *summary, struct failed_op new)
{
    for (size_t i = 0; i < summary->failure_count; i++) {
        const struct failed_op *op = &summary->failures[i];

        if (op->host == new.host && op->call == new.call && op->error == new.error &&
            op->wr.qp == new.wr.qp &&is_same_site(op->site, new.site))
            return;
    }
    if (summary->failure_count < MAX_FAILURES)
        APPEND(summary->failures, summary->failure_count, new);
}

/* A host whose WRs go on completing has recovered from its failed calls. */
static void forget_failed_calls(struct run_summary *summary, uint32_t host, uint64_t before_event)
{
    size_t kept = 0;

    for (size_t i = 0; i < summary->failure_count; i++) {
        const struct failed_op *op = &summary->failures[i];

        if (!op->call || op->host != host || op->event > before_event)
            summary->failures[kept++] = *op;
    }
    summary->failure_count = kept;
}

static void on_completed(const struct completed_wr *wr, void *data)
{
    const struct reading *reading = data;
    struct run_summary *summary = reading->summary;

    /* A flush is only the consequence of an earlier error. */
    if (wr->status != IBV_WC_SUCCESS && wr->status != IBV_WC_WR_FLUSH_ERR)
        add_failure(summary,
                    (struct failed_op){wr->polled.event, wr->posted.host, .error = wr->status,
                                       .wr = *wr, .site = site_at(reading, wr->posted.stack)});
    if (wr->status != IBV_WC_SUCCESS)
        return;
    forget_failed_calls(summary, wr->posted.host, wr->posted.event);
    if (summary->wr_count == MAX_WRS)
        return;
    APPEND(summary->wrs, summary->wr_count, *wr);
    map_put(&summary->wr_by_identity, wr_identity(wr), (void *)summary->wr_count);
    if (wr->sent.posted.event)
        map_put(&summary->receive_by_send, wr->sent.posted.event, (void *)summary->wr_count);
}

static void on_unfinished(const struct completed_wr *wr, void *data)
{
    const struct reading *reading = data;

    if (!reading->ending_host || reading->ending_host == wr->posted.host)
        add_failure(reading->summary,
                    (struct failed_op){wr->posted.event, wr->posted.host,
                                       .error = STATUS_NEVER_COMPLETED, .wr = *wr,
                                       .site = site_at(reading, wr->posted.stack)});
}

/* A crash or an exit() comes first, with its site. The events of the process's and the host's end
 * repeat it. */
static void add_ending(struct run_summary *summary, struct ending new)
{
    for (size_t i = 0; i < summary->ending_count; i++) {
        const struct ending *ending = &summary->endings[i];

        if (ending->host == new.host && ending->exit == new.exit && ending->signal == new.signal &&
            (!new.site.build || is_same_site(ending->site, new.site)))
            return;
    }
    if (summary->ending_count < MAX_ENDINGS)
        APPEND(summary->endings, summary->ending_count, new);
}

static void read_ending(struct reading *reading, const struct event *event, uint64_t number)
{
    struct ending ending = {number, event->host};

    if (event->kind == EVENT_crash) {
        ending.signal = AS(crash, event)->signal;
        ending.site = site_at(reading, event->stack);
    } else if (event->kind == EVENT_exit_called) {
        ending.exit = AS(exit_called, event)->status;
        ending.site = site_at(reading, event->stack);
    } else if (event->kind == EVENT_process_exit) {
        ending.site = AS(process_exit, event)->exit ? site_at(reading, event->stack) : ending.site;
        ending.exit = AS(process_exit, event)->exit;
        ending.signal = AS(process_exit, event)->signal;
    } else if (event->kind == EVENT_host_ended) {
        ending.exit = AS(host_ended, event)->exit;
        ending.signal = AS(host_ended, event)->signal;
    } else {
        return;
    }
    /* What ends after a stall was ended by the supervisor. */
    if (!reading->summary->is_stalled)
        add_ending(reading->summary, ending);
}

static int by_event(const void *left, const void *right)
{
    const struct failed_op *a = left, *b = right;

    return (a->event > b->event) - (a->event < b->event);
}

/* A signal, an empty slot of the GID table, or a channel that was closed under its reader. */
static bool is_routine_error(const struct event *event, uint64_t error)
{
    return error == EINTR || (error == ENODATA && event->kind == EVENT_ibv_query_gid_ex) ||
           (error == EBADF && event->kind == EVENT_rdma_get_cm_event);
}

uint64_t call_result(const struct event *event)
{
    if (event->kind == EVENT_ibv_poll_cq)
        return AS(ibv_poll_cq, event)->status;
    if (event->kind == EVENT_rdma_get_cm_event)
        return hash64(event_error(event), AS(rdma_get_cm_event, event)->event);
    return event_error(event);
}

static bool shows_lost_peer(const struct event *event)
{
    if (event->kind == EVENT_ibv_poll_cq)
        return AS(ibv_poll_cq, event)->status == IBV_WC_RETRY_EXC_ERR ||
               AS(ibv_poll_cq, event)->status == IBV_WC_WR_FLUSH_ERR;
    return event->kind == EVENT_rdma_get_cm_event &&
           AS(rdma_get_cm_event, event)->event == RDMA_CM_EVENT_DISCONNECTED;
}

bool is_racy_kind(uint32_t kind)
{
    switch (kind) {
    case EVENT_ibv_poll_cq:
    case EVENT_ibv_post_send:
    case EVENT_ibv_post_recv:
    case EVENT_ibv_post_srq_recv:
    case EVENT_ibv_req_notify_cq:
    case EVENT_ibv_modify_qp:
    case EVENT_ibv_dereg_mr:
    case EVENT_ibv_destroy_qp:
    case EVENT_rdma_listen:
    case EVENT_rdma_disconnect:
        return true;
    default:
        return false;
    }
}

static bool is_racy_call(const struct event *event)
{
    return is_racy_kind(event->kind) &&
           (event->kind != EVENT_ibv_poll_cq || !AS(ibv_poll_cq, event)->empty_polls);
}

static void add_pause(struct run_summary *summary, const struct call_mark *call)
{
    size_t index = MAX_PAUSES;

    for (; index && summary->pauses[index - 1].pause_ns < call->pause_ns; index--)
        if (index < MAX_PAUSES)
            summary->pauses[index] = summary->pauses[index - 1];
    if (index < MAX_PAUSES)
        summary->pauses[index] = *call;
}

static void read_call(struct reading *reading, const struct event *event, uint64_t number)
{
    struct run_summary *summary = reading->summary;
    uint64_t key = hash64(event->host, event->kind), thread = hash64(event->host, event->thread);
    uintptr_t ordinal = (uintptr_t)map_get(&reading->call_counts, key) + 1;
    uintptr_t slot = (uintptr_t)map_get(&reading->threads, thread);
    struct call_mark call = {event->host,        event->kind, ordinal,
                             call_result(event), number,      event->time_ns};

    map_put(&reading->call_counts, key, (void *)ordinal);
    call.site = site_at(reading, event->stack);
    if (!reading->recorded)
        builds_add(&summary->builds, reading->stacks, event->stack);
    if (summary->has_gap)
        call.ordinal = 1;
    if (event_error(event) && !is_routine_error(event, event_error(event)))
        add_failure(summary, (struct failed_op){number, event->host, event->kind, ordinal,
                                                event_error(event), .site = call.site});
    if (slot) {
        call.pause_ns = event->time_ns - summary->last_calls[slot - 1].time_ns;
        summary->last_calls[slot - 1] = call;
    } else if (summary->thread_count < MAX_THREADS) {
        APPEND(summary->last_calls, summary->thread_count, call);
        map_put(&reading->threads, thread, (void *)summary->thread_count);
    }
    if (call.pause_ns >= MIN_PAUSE_NS && is_racy_call(event))
        add_pause(summary, &call);
}

static void note_silence(struct reading *reading, const struct event *event, uint64_t number)
{
    uint64_t length_ns = MIN(event->time_ns - reading->last_ns, MAX_SILENCE_NS);

    reading->summary->duration_ns += length_ns;
    reading->last_ns = event->time_ns;
    if (event->kind != EVENT_gap)
        reading->summary->longest_silence_ns = MAX(reading->summary->longest_silence_ns, length_ns);
    if (length_ns >= MIN_HANG_NS)
        reading->silence = (struct silence){number - 1, length_ns};
    if (event->kind == EVENT_ibv_post_send ||
        (event->kind == EVENT_ibv_poll_cq && !AS(ibv_poll_cq, event)->status))
        reading->silence = (struct silence){0};
}

/* What came before a gap is only the set-up, so its distance from the rest is no pause. */
static void forget_calls(struct reading *reading, uint32_t host)
{
    struct run_summary *summary = reading->summary;

    summary->has_gap = true;
    for (size_t i = 0; i < summary->thread_count; i++)
        if (summary->last_calls[i].host == host)
            summary->last_calls[i].time_ns = reading->last_ns;
    memset(summary->pauses, 0, sizeof(summary->pauses));
    reading->silence = (struct silence){0};
}

static void read_event(struct reading *reading, const struct event *event, uint64_t number)
{
    struct run_summary *summary = reading->summary;

    note_silence(reading, event, number);
    if (event->kind == EVENT_gap)
        forget_calls(reading, event->host);
    summary->is_stalled |= event->kind == EVENT_stalled;
    if (!event->host || event->host > MAX_HOSTS)
        return;
    while (summary->host_count < event->host)
        APPEND(summary->hosts, summary->host_count, (struct host_facts){0});

    struct host_facts *host = &summary->hosts[event->host - 1];

    host->is_recorded = true;
    if (!summary->is_stalled && (event->kind < CALL_KINDS || event->kind == EVENT_process_exit))
        summary->last_activity_ns = event->time_ns;
    host->has_fault |= event->kind == EVENT_fault;
    host->completions += event->kind == EVENT_ibv_poll_cq && !AS(ibv_poll_cq, event)->status;
    if (event->kind < CALL_KINDS || event->kind == EVENT_call_begun || event->kind == EVENT_blocked)
        host->is_waiting = event->kind >= CALL_KINDS;
    if (!host->lost_peer && shows_lost_peer(event))
        host->lost_peer = number;
    if (!summary->last_silence.event && (shows_lost_peer(event) || event->kind == EVENT_blocked))
        summary->last_silence = reading->silence;
    if (event->kind < CALL_KINDS)
        read_call(reading, event, number);
    else if (event->kind == EVENT_freed_use && summary->freed_use_count < MAX_FAILURES)
        APPEND(summary->freed_uses, summary->freed_use_count,
               (struct ending){number, event->host, .site = site_at(reading, event->stack)});
    else
        read_ending(reading, event, number);
}

/* The kinds from injected-fault on say that the run failed, and not why. */
static bool is_mistake(const struct finding *cause)
{
    return cause && cause->kind < CHECK_INJECTED_FAULT && cause->kind != CHECK_NO_ANSWER &&
           cause->rank == RANK_FAILURE;
}

void run_summary_read(struct run_summary *summary, struct merge *merge, struct checks_config config,
                      struct builds *recorded, uint64_t last_event)
{
    struct reading reading = {summary, merge->stacks, recorded};

    *summary = (struct run_summary){0};
    config.on_wr_done = on_completed;
    config.data = &reading;

    struct checks *checks = checks_new(config);

    for (const struct event *event;
         summary->event_count < last_event && (event = merge_next(merge));) {
        /* The checks forget the WRs of a process that has ended. */
        if (event->kind == EVENT_process_exit &&
            (AS(process_exit, event)->exit || AS(process_exit, event)->signal)) {
            reading.ending_host = event->host;
            checks_each_unfinished(checks, on_unfinished, &reading);
            reading.ending_host = 0;
        }
        checks_add_event(checks, event, ++summary->event_count);
        read_event(&reading, event, summary->event_count);
    }
    checks_each_unfinished(checks, on_unfinished, &reading);
    if (!config.simulated) {
        checks_conclude(checks);
        summary->blames_program = is_mistake(checks_cause(checks));
    }
    checks_free(checks);
    map_clear(&reading.call_counts);
    map_clear(&reading.threads);
    if (summary->failure_count)
        qsort(summary->failures, summary->failure_count, sizeof(*summary->failures), by_event);
}

struct host_facts run_summary_host(const struct run_summary *summary, uint32_t host)
{
    return host && host <= summary->host_count ? summary->hosts[host - 1] : (struct host_facts){0};
}

static const struct completed_wr *look_up_wr(const struct run_summary *summary,
                                             const struct map *map, uint64_t key)
{
    uintptr_t position = (uintptr_t)map_get(map, key);

    assert(position <= summary->wr_count);
    return position ? &summary->wrs[position - 1] : NULL;
}

const struct completed_wr *run_summary_find_wr(const struct run_summary *summary,
                                               const struct completed_wr *like)
{
    return look_up_wr(summary, &summary->wr_by_identity, wr_identity(like));
}

const struct completed_wr *run_summary_receive_of(const struct run_summary *summary,
                                                  const struct completed_wr *send)
{
    return send ? look_up_wr(summary, &summary->receive_by_send, send->posted.event) : NULL;
}

void run_summary_free(struct run_summary *summary)
{
    free(summary->failures);
    free(summary->endings);
    free(summary->freed_uses);
    free(summary->last_calls);
    free(summary->hosts);
    free(summary->wrs);
    builds_free(&summary->builds);
    map_clear(&summary->wr_by_identity);
    map_clear(&summary->receive_by_send);
}
