#include "sim/replay/steer.h"

#include <infiniband/verbs.h>
#include <inttypes.h>

#include "traces/names.h"

enum {
    /* A delay shifts what follows it, so ordering takes several rounds, and may never settle. */
    MAX_ORDER_ROUNDS = 12,
    /* Keeps the plan and the trace's header to a size that is quick to read. */
    MAX_ORDER_DELAYS = 5000,
    /* Each failure costs several runs and may add a rule. Later ones mostly follow from these. */
    MAX_FORCED_FAILURES = MAX_TRIAL_RULES,
};

/* Added to a delay, so that the completion lands clearly after the one that must come first. */
#define ORDER_MARGIN_NS (3 * MICROSECOND)

/* RNR retries run out within 100 ms with the usual timers, and within 5 s with the longest. */
#define SHORT_RECEIVE_DELAY_NS (100 * MILLISECOND)
#define LONG_RECEIVE_DELAY_NS (5 * SECOND)

struct steering {
    const struct run_summary *recorded;
    struct pool *pool;
    struct forced_choices order_delays;
    struct steered_run latest; /* its trial is changed in place for the next run */
};

static void open_latest_trace(const struct steering *steering, struct merge *merge,
                              struct stacks *stacks)
{
    *merge = (struct merge){.stacks = stacks};
    merge_add(merge, "", outcome_open_trace(&steering->latest.outcome));
}

static void run_trial(struct steering *steering)
{
    struct steered_run *latest = &steering->latest;
    struct stacks stacks = {0};
    struct merge merge;

    if (latest->outcome.result) {
        outcome_free(&latest->outcome);
        run_summary_free(&latest->summary);
    }
    latest->outcome = pool_run(steering->pool, &latest->trial, DETAIL_TRACE);
    if (!latest->outcome.result)
        die("interrupted");
    open_latest_trace(steering, &merge, &stacks);
    run_summary_read(&latest->summary, &merge,
                     (struct checks_config){
                         .enabled = true, .simulated = true, .all_hosts = true, .stacks = &stacks});
    merge_close(&merge);
    stacks_free(&stacks);
}

/*
 * Makes a WR complete later, and returns false if it cannot. A receive is delayed at its sender,
 * since nothing may overtake the completion of a message that has arrived.
 */
static bool delay_completion(struct forced_choices *delays, const struct completed_wr *wr,
                             uint64_t by_ns)
{
    struct choice_name name = {CHOICE_SENT, wr->posted.host, wr->qp, 0, wr->index};

    if (wr->receive)
        name = (struct choice_name){CHOICE_FETCH, wr->sent.posted.host, wr->sent.qp, 0,
                                    wr->sent.index};

    const struct forced_choice *earlier = forced_find(delays, name);

    if (!name.ordinal || (!earlier && delays->count == MAX_ORDER_DELAYS))
        return false;
    forced_add(delays, name, (earlier ? earlier->value : 0) + by_ns + ORDER_MARGIN_NS);
    return true;
}

/* Counts the completions that came too early. With `delays`, counts those that it could delay. */
static size_t compare_order(const struct run_summary *recorded, const struct run_summary *replayed,
                            struct forced_choices *delays)
{
    uint64_t until = recorded->failure_count ? recorded->failures->event : UINT64_MAX;
    struct map last_by_cq = {0}; /* of the WRs seen so far, the one that the replay polled last */
    size_t count = 0;

    /* After a gap the WRs' indexes are unknown. */
    if (recorded->has_gap)
        return 0;
    for (size_t i = 0; i < recorded->wr_count && recorded->wrs[i].polled.event < until; i++) {
        const struct completed_wr *original = &recorded->wrs[i];
        uint64_t cq = hash64(original->posted.host, original->cq);
        const struct completed_wr *wr = run_summary_find_wr(replayed, original);
        const struct completed_wr *last = map_get(&last_by_cq, cq);

        if (!wr || !original->signalled)
            continue;
        if (!last || wr > last) /* both point into one array, which is in polling order */
            map_put(&last_by_cq, cq, (void *)wr);
        else if (!delays || delay_completion(delays, wr, last->polled.time_ns - wr->polled.time_ns))
            count++;
    }
    map_clear(&last_by_cq);
    return count;
}

size_t count_out_of_order(const struct run_summary *recorded, const struct run_summary *replayed)
{
    return compare_order(recorded, replayed, NULL);
}

static void order_completions(struct steering *steering)
{
    struct steered_run *latest = &steering->latest;

    for (int round = 0; round < MAX_ORDER_ROUNDS; round++) {
        if (!compare_order(steering->recorded, &latest->summary, &steering->order_delays))
            return;
        trial_free(&latest->trial);
        trial_add_choices(&latest->trial, &steering->order_delays);
        run_trial(steering);
    }
}

/* The scheduling point before the call that posted a receive of the latest run. */
static struct choice_name point_before_post(const struct steering *steering,
                                            const struct completed_wr *receive)
{
    struct choice_name name = {CHOICE_BEFORE, receive->posted.host, receive->posted.thread};
    uint64_t qp_calls = 0, srq_calls = 0, last_ns = NEVER;
    struct stacks stacks = {0};
    struct merge merge;

    open_latest_trace(steering, &merge, &stacks);
    for (uint64_t number = 1; number <= receive->posted.event; number++) {
        const struct event *event = merge_next(&merge);

        assert(event);
        if (event->host != name.host || event->thread != name.who ||
            (event->kind != EVENT_ibv_post_recv && event->kind != EVENT_ibv_post_srq_recv))
            continue;

        uint64_t *calls = event->kind == EVENT_ibv_post_recv ? &qp_calls : &srq_calls;

        /* One call gives an event for each WR of its list, and these have the same time. */
        *calls += event->time_ns != last_ns;
        last_ns = event->time_ns;
        name.point = event->kind;
        name.ordinal = *calls;
    }
    merge_close(&merge);
    stacks_free(&stacks);
    return name;
}

/*
 * Each of the next functions changes the trial so as to cause a failure, or returns false and
 * leaves it unchanged. A change adds at most one rule.
 */
typedef bool failure_method(struct steering *steering, const struct failed_op *op);

/* From the post on, loses the WR's packets; or the responses, if the peer did receive it. */
static bool lose_packets(struct steering *steering, const struct failed_op *op)
{
    if (op->call || (op->error != STATUS_NEVER_COMPLETED && op->error != IBV_WC_RETRY_EXC_ERR))
        return false;

    const struct completed_wr *receive = run_summary_receive_of(steering->recorded, &op->wr);
    struct trial *trial = &steering->latest.trial;

    /* Any packet rule shifts the timing a little, so measure with one that never fires. */
    trial_add_rule(trial, "packet-loss at=24h optional");
    run_trial(steering);
    trial->rule_count--;

    const struct completed_wr *wr = run_summary_find_wr(&steering->latest.summary, &op->wr);

    if (wr)
        trial_add_rule(trial, "packet-loss host=%u at=%" PRIu64 "ns optional",
                       receive ? receive->posted.host : op->host, wr->posted.time_ns);
    return wr;
}

static bool delay_receive(struct steering *steering, const struct failed_op *op, uint64_t delay_ns)
{
    const struct run_summary *replayed = &steering->latest.summary;
    const struct completed_wr *receive =
        run_summary_receive_of(replayed, run_summary_find_wr(replayed, &op->wr));
    struct trial *trial = &steering->latest.trial;

    if (op->call || op->error != IBV_WC_RNR_RETRY_EXC_ERR || !receive)
        return false;

    struct trial_choice choice = {point_before_post(steering, receive), delay_ns};

    trial->max_delay_ns = delay_ns;
    APPEND(trial->choices, trial->choice_count, choice);
    return true;
}

static bool delay_receive_briefly(struct steering *steering, const struct failed_op *op)
{
    return delay_receive(steering, op, SHORT_RECEIVE_DELAY_NS);
}

static bool delay_receive_long(struct steering *steering, const struct failed_op *op)
{
    return delay_receive(steering, op, LONG_RECEIVE_DELAY_NS);
}

static bool inject_error(struct steering *steering, const struct failed_op *op)
{
    struct trial *trial = &steering->latest.trial;

    if (op->call)
        trial_add_rule(trial,
                       "fail-call host=%u call=%s errno=%" PRIu64 " when=%" PRIu64 " optional",
                       op->host, event_rows[op->call].name, op->error, op->ordinal);
    else if (op->error == STATUS_NEVER_COMPLETED)
        return false;
    else
        trial_add_rule(trial,
                       "error-completion host=%u qp=%u op=%s status=%" PRIu64 " when=%" PRIu64
                       " optional",
                       op->host, op->wr.qp, op->wr.receive ? "recv" : "send|write|read|atomic",
                       op->error, op->wr.index);
    return true;
}

static bool has_occurred(const struct steering *steering, const struct failed_op *op)
{
    return run_summary_has_failure(&steering->latest.summary, op);
}

static void force_failure(struct steering *steering, const struct failed_op *op)
{
    /* Those nearest to what really happened come first. */
    static failure_method *const methods[] = {lose_packets, delay_receive_briefly,
                                              delay_receive_long, inject_error};
    struct trial *trial = &steering->latest.trial;
    const struct trial before = *trial;

    for (size_t i = 0; i < COUNT(methods) && !has_occurred(steering, op); i++) {
        if (!methods[i](steering, op))
            continue;
        run_trial(steering);
        if (has_occurred(steering, op))
            return;
        trial->rule_count = before.rule_count;
        trial->choice_count = before.choice_count;
        trial->max_delay_ns = before.max_delay_ns;
        run_trial(steering);
    }
}

/* A recording may name a host that the replay lacks, or an error that no rule can give. */
static bool can_be_forced(const struct run_config *config, const struct failed_op *op)
{
    return op->host <= config->host_count && (op->error == STATUS_NEVER_COMPLETED ||
                                              value_name(op->call ? "errno" : "status", op->error));
}

struct steered_run steer(const struct run_config *config, const struct run_summary *recorded)
{
    struct steering steering = {recorded, pool_new(config, 0)};
    size_t forced = 0;

    run_trial(&steering);
    order_completions(&steering);
    for (size_t i = 0; i < recorded->failure_count && forced < MAX_FORCED_FAILURES; i++) {
        const struct failed_op *op = &recorded->failures[i];

        if (!has_occurred(&steering, op) && can_be_forced(config, op)) {
            force_failure(&steering, op);
            forced++;
        }
    }
    free(steering.order_delays.rows);
    map_clear(&steering.order_delays.by_key);
    pool_free(steering.pool);
    return steering.latest;
}

void steered_run_free(struct steered_run *steered)
{
    trial_free(&steered->trial);
    outcome_free(&steered->outcome);
    run_summary_free(&steered->summary);
}
