/* Steering by rules: outside events that the recording shows, and imitation of an error. */
#include <infiniband/verbs.h>
#include <inttypes.h>

#include "sim/replay/match.h"
#include "sim/replay/steering.h"
#include "traces/names.h"
#include "traces/opcodes.h"

/* Each failure costs several runs and may add a rule. Later ones mostly follow from these. */
enum { MAX_FORCED_FAILURES = MAX_TRIAL_RULES };

#define ANY_SEND "send|write|read|atomic"

/* Each adds one rule that should cause the failure, or returns false and adds none. */
typedef bool failure_method(struct steering *steering, const struct failed_op *op);

static bool never_completed(const struct failed_op *op)
{
    return !op->call && op->error == STATUS_NEVER_COMPLETED;
}

/* From the post on, loses the WR's packets; or the responses, if the peer did receive it. */
static bool lose_packets(struct steering *steering, const struct failed_op *op)
{
    if (!never_completed(op) && (op->call || op->error != IBV_WC_RETRY_EXC_ERR))
        return false;

    const struct completed_wr *receive = run_summary_receive_of(steering->recorded, &op->wr);
    struct trial *trial = &steering->latest.trial;

    /* Any packet rule shifts the timing a little, so measure with one that never fires. */
    trial_add_rule(trial, "packet-loss at=24h optional");
    steering_run(steering);
    trial->rule_count--;

    const struct completed_wr *wr = run_summary_find_wr(&steering->latest.summary, &op->wr);

    if (wr)
        trial_add_rule(trial, "packet-loss host=%u at=%" PRIu64 "ns optional",
                       receive ? receive->posted.host : op->host, wr->posted.time_ns);
    else
        steering_run(steering); /* without that rule again */
    return wr;
}

static bool inject_error(struct steering *steering, const struct failed_op *op)
{
    struct trial *trial = &steering->latest.trial;

    if (op->call)
        trial_add_rule(trial,
                       "fail-call host=%u call=%s errno=%" PRIu64 " when=%" PRIu64 " optional",
                       op->host, event_rows[op->call].name, op->error, op->ordinal);
    else if (never_completed(op))
        trial_add_rule(trial,
                       "drop-completion host=%u qp=%u op=" ANY_SEND " when=%" PRIu64 " optional",
                       op->host, op->wr.qp, op->wr.index);
    else
        trial_add_rule(
            trial,
            "error-completion host=%u qp=%u op=%s status=%" PRIu64 " when=%" PRIu64 " optional",
            op->host, op->wr.qp, op->wr.receive ? "recv" : ANY_SEND, op->error, op->wr.index);
    return true;
}

static bool repeat_injection(struct steering *steering, const struct failed_op *op)
{
    return run_summary_host(steering->recorded, op->host).has_fault && inject_error(steering, op);
}

/* A recording may name a host that the replay lacks, or an error that no rule can give. */
static bool can_be_forced(const struct run_config *config, const struct failed_op *op)
{
    return op->host && op->host <= config->host_count &&
           (op->call || (op->wr.qp && op->wr.index)) &&
           (never_completed(op) || value_name(op->call ? "errno" : "status", op->error));
}

/* Forces each recorded failure that is still missing, by the first of the methods that gives it. */
static bool force_failures(struct steering *steering, failure_method *const *methods)
{
    const struct run_summary *recorded = steering->recorded;
    const struct trial start = steering->latest.trial;

    for (size_t i = 0, forced = 0; i < recorded->failure_count && forced < MAX_FORCED_FAILURES;
         i++) {
        const struct failed_op *op = &recorded->failures[i];
        const struct trial before = steering->latest.trial;

        if (has_failed_op(&steering->latest.summary, op) || !can_be_forced(steering->config, op))
            continue;
        forced++;
        for (failure_method *const *method = methods; *method; method++) {
            if (!(*method)(steering, op))
                continue;
            if (steering_run(steering))
                return true;
            if (has_failed_op(&steering->latest.summary, op))
                break;
            steering_undo(steering, &before);
        }
    }
    if (steering->latest.trial.rule_count != start.rule_count)
        steering_undo(steering, &start);
    return false;
}

/* A peer that has ended explains a silence better than the network does. */
static bool all_are_there_at(const struct run_summary *recorded, uint64_t event)
{
    for (uint32_t host = 1; host <= recorded->host_count; host++) {
        bool is_there = false;

        for (size_t i = 0; i < recorded->thread_count; i++)
            is_there |=
                recorded->last_calls[i].host == host && recorded->last_calls[i].event >= event;
        for (size_t i = 0; i < recorded->ending_count; i++)
            is_there |= recorded->endings[i].host == host && recorded->endings[i].event > event;
        if (!is_there && host_has_ended(recorded, host))
            return false;
    }
    return true;
}

/*
 * The traces of both ends must show a connection that was set up well. Then either the device gave
 * up its retries, or a message never arrived and its sender never ended. An unfinished WR alone is
 * no evidence: a program that crashes or hangs leaves those too.
 */
static bool shows_packet_loss(const struct steering *steering)
{
    const struct run_summary *recorded = steering->recorded;

    for (uint32_t host = 1; host <= MAX(steering->config->host_count, 2); host++)
        if (!run_summary_host(recorded, host).is_recorded)
            return false;
    for (size_t i = 0; i < recorded->failure_count && !recorded->blames_program; i++) {
        const struct failed_op *op = &recorded->failures[i];

        if (!op->call && op->error == IBV_WC_RETRY_EXC_ERR)
            return all_are_there_at(recorded, op->event);
        if (never_completed(op) && !host_has_ended(recorded, op->host) &&
            opcode_has(op->wr.opcode, OPCODE_CONSUMES_RECV) &&
            !run_summary_receive_of(recorded, &op->wr))
            return true;
    }
    return false;
}

/* The host's last call, if it did not end by itself, and a peer found it gone only after that. */
static const struct call_mark *call_before_kill(const struct run_summary *recorded, uint32_t host)
{
    const struct call_mark *last = NULL;
    uint64_t stopped = 0;

    for (size_t i = 0; i < recorded->thread_count; i++)
        if (recorded->last_calls[i].host == host && recorded->last_calls[i].event > stopped)
            stopped = (last = &recorded->last_calls[i])->event;
    for (size_t i = 0; i < recorded->ending_count; i++)
        if (recorded->endings[i].host == host)
            stopped = MAX(stopped, recorded->endings[i].event);
    for (uint32_t peer = 1; peer <= recorded->host_count && !host_has_ended(recorded, host); peer++)
        if (peer != host && run_summary_host(recorded, peer).lost_peer > stopped)
            return last;
    return NULL;
}

/* The victim was killed after its last call. It may have been idle then, until a WR found it gone.
 */
static bool try_kill(struct steering *steering, uint32_t host)
{
    const struct run_summary *recorded = steering->recorded;
    const struct call_mark *last = call_before_kill(recorded, host);
    const struct trial before = steering->latest.trial;
    struct choice_name point;
    uint64_t times_ns[2] = {0};

    /* If it had long been waiting, then why it waited is the failure. */
    if (ends_badly_after(recorded, recorded->last_silence.event ?: UINT64_MAX) &&
        run_summary_host(recorded, host).is_waiting)
        return false;
    if (!last || !steering_find_call(steering, last, &point, &times_ns[1]))
        return false;
    if (recorded->failure_count && !recorded->failures->call) {
        const struct completed_wr *wr =
            run_summary_find_wr(&steering->latest.summary, &recorded->failures->wr);

        times_ns[0] = wr ? wr->posted.time_ns : 0;
    }
    for (size_t i = 0; i < COUNT(times_ns); i++) {
        if (!times_ns[i])
            continue;
        trial_add_rule(&steering->latest.trial, "kill host=%u at=%" PRIu64 "ns optional", host,
                       times_ns[i] + 1);
        if (steering_run(steering))
            return true;
        steering_undo(steering, &before);
    }
    return false;
}

bool try_kill_after_hang(struct steering *steering)
{
    const struct run_summary *recorded = steering->recorded, *hung = &steering->latest.summary;
    const struct trial before = steering->latest.trial;
    uint64_t time_ns = 0;

    for (size_t i = 0; i < hung->thread_count; i++)
        time_ns = MAX(time_ns, hung->last_calls[i].time_ns);
    for (uint32_t host = 1; host <= steering->config->host_count; host++) {
        if (!call_before_kill(recorded, host))
            continue;
        trial_add_rule(&steering->latest.trial, "kill host=%u at=%" PRIu64 "ns optional", host,
                       time_ns + recorded->last_silence.length_ns);
        if (steering_run(steering))
            return true;
        steering_undo(steering, &before);
    }
    return false;
}

bool try_recorded_faults(struct steering *steering)
{
    return force_failures(steering, (failure_method *const[]){repeat_injection, NULL});
}

bool shows_kill(const struct steering *steering)
{
    for (uint32_t host = 1; host <= steering->config->host_count; host++)
        if (call_before_kill(steering->recorded, host))
            return true;
    return false;
}

bool try_kills(struct steering *steering)
{
    for (uint32_t host = 1; host <= steering->config->host_count; host++)
        if (try_kill(steering, host))
            return true;
    return false;
}

bool try_packet_loss(struct steering *steering)
{
    return shows_packet_loss(steering) &&
           force_failures(steering, (failure_method *const[]){lose_packets, NULL});
}

bool try_imitation(struct steering *steering)
{
    return force_failures(steering, (failure_method *const[]){lose_packets, inject_error, NULL});
}
