#include "sim/replay/run_summary.h"

#include <infiniband/verbs.h>

/* These bound the memory for a long recording. A replay can steer far fewer than either. */
enum { MAX_WRS = 1 << 20, MAX_FAILURES = 256 };

/* As many values as wait() can report. A trace may hold any number. */
enum { EXIT_STATUSES = 256, SIGNAL_NUMBERS = 128 };

_Static_assert((int)ENDING_SIGNAL >= (int)EXIT_STATUSES, "a signal must differ from any status");

static uint64_t wr_identity(const struct completed_wr *wr)
{
    return hash64(hash64(wr->posted.host, wr->qp * 2 + wr->receive), wr->index);
}

bool run_summary_has_failure(const struct run_summary *summary, const struct failed_op *like)
{
    for (size_t i = 0; i < summary->failure_count; i++) {
        const struct failed_op *op = &summary->failures[i];

        if (op->host == like->host && op->call == like->call && op->error == like->error &&
            op->wr.qp == like->wr.qp)
            return true;
    }
    return false;
}

static void add_failure(struct run_summary *summary, struct failed_op op)
{
    if (summary->failure_count < MAX_FAILURES && !run_summary_has_failure(summary, &op))
        APPEND(summary->failures, summary->failure_count, op);
}

static void on_completed(const struct completed_wr *wr, void *data)
{
    struct run_summary *summary = data;

    /* A flush is only the consequence of an earlier error. */
    if (wr->status != IBV_WC_SUCCESS && wr->status != IBV_WC_WR_FLUSH_ERR)
        add_failure(summary, (struct failed_op){wr->polled.event, wr->posted.host,
                                                .error = wr->status, .wr = *wr});
    if (wr->status != IBV_WC_SUCCESS || summary->wr_count == MAX_WRS)
        return;
    APPEND(summary->wrs, summary->wr_count, *wr);
    map_put(&summary->wr_by_identity, wr_identity(wr), (void *)summary->wr_count);
    if (wr->sent.posted.event)
        map_put(&summary->receive_by_send, wr->sent.posted.event, (void *)summary->wr_count);
}

/* A host that ended by itself was not waiting for its outstanding WRs. */
static void on_unfinished(const struct completed_wr *wr, void *data)
{
    struct run_summary *summary = data;

    if (run_summary_ending(summary, wr->posted.host) == ENDING_UNKNOWN)
        add_failure(summary, (struct failed_op){wr->posted.event, wr->posted.host,
                                                .error = STATUS_NEVER_COMPLETED, .wr = *wr});
}

static void set_ending(struct run_summary *summary, uint32_t host, uint64_t exit, uint64_t signal)
{
    uintptr_t ending = signal ? ENDING_SIGNAL + signal % SIGNAL_NUMBERS : exit % EXIT_STATUSES;

    map_put(&summary->ending_by_host, host, (void *)(ending + 1));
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

void run_summary_read(struct run_summary *summary, struct merge *merge, struct checks_config config)
{
    struct map call_counts = {0};
    uint64_t number = 0;

    *summary = (struct run_summary){0};
    config.on_wr_done = on_completed;
    config.data = summary;

    struct checks *checks = checks_new(config);

    for (const struct event *event; (event = merge_next(merge));) {
        uint64_t key = hash64(event->host, event->kind), error = event_error(event);
        uintptr_t ordinal = (uintptr_t)map_get(&call_counts, key) + 1;

        map_put(&call_counts, key, (void *)ordinal);
        checks_add_event(checks, event, ++number);
        if (error && !is_routine_error(event, error))
            add_failure(summary,
                        (struct failed_op){number, event->host, event->kind, ordinal, error});
        if (event->kind == EVENT_host_ended && !AS(host_ended, event)->injected)
            set_ending(summary, event->host, AS(host_ended, event)->exit,
                       AS(host_ended, event)->signal);
        /* With no supervisor to see a host end, a process's own last event must do. */
        if (event->kind == EVENT_process_exit && !config.all_hosts)
            set_ending(summary, event->host, AS(process_exit, event)->exit, 0);
        summary->has_gap |= event->kind == EVENT_gap;
    }
    checks_each_unfinished(checks, on_unfinished, summary);
    checks_free(checks);
    map_clear(&call_counts);
    if (summary->failure_count)
        qsort(summary->failures, summary->failure_count, sizeof(*summary->failures), by_event);
}

int run_summary_ending(const struct run_summary *summary, uint32_t host)
{
    uintptr_t stored = (uintptr_t)map_get(&summary->ending_by_host, host);

    return stored ? (int)stored - 1 : ENDING_UNKNOWN;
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
    free(summary->wrs);
    map_clear(&summary->wr_by_identity);
    map_clear(&summary->receive_by_send);
    map_clear(&summary->ending_by_host);
}
