/* Steering by single delays that the recording suggests. */
#include <infiniband/verbs.h>

#include "sim/replay/follower.h"
#include "sim/replay/steering.h"

enum {
    /* A delay shifts what follows it, so ordering takes several rounds, and may never settle. */
    MAX_ORDER_ROUNDS = 12,
    /* Keeps the plan and the trace's header to a size that is quick to read. */
    MAX_ORDER_DELAYS = 5000,
    /* The first round of a loop is often special. */
    CALLS_TRIED_AFTER_GAP = 2,
    /* A few rounds of a protocol, on either side of where the runs part. */
    PEER_CALLS_TRIED = 16,
};

/* Added to a delay, so that the completion lands clearly after the one that must come first. */
#define ORDER_MARGIN_NS (3 * MICROSECOND)

/* RNR retries run out within 100 ms with the usual timers, and within 5 s with the longest. */
#define SHORT_RECEIVE_DELAY_NS (100 * MILLISECOND)
#define LONG_RECEIVE_DELAY_NS (5 * SECOND)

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

bool try_recorded_order(struct steering *steering)
{
    struct steered_run *latest = &steering->latest;
    struct forced_choices delays = {0};
    bool matches = false;

    for (int round = 0; round < MAX_ORDER_ROUNDS && !matches &&
                        compare_order(steering->recorded, &latest->summary, &delays);
         round++) {
        trial_free(&latest->trial);
        trial_add_choices(&latest->trial, &delays);
        matches = steering_run(steering);
    }
    free(delays.rows);
    map_clear(&delays.by_key);
    return matches;
}

static void add_delay(struct steering *steering, struct choice_name point, uint64_t delay_ns)
{
    struct trial *trial = &steering->latest.trial;

    APPEND(trial->choices, trial->choice_count, (struct trial_choice){point, delay_ns});
    if (delay_ns > MAX(trial->max_delay_ns, steering->config->max_delay_ns))
        trial->max_delay_ns = delay_ns;
}

static bool try_delay(struct steering *steering, const struct call_mark *call, uint64_t delay_ns)
{
    const struct trial before = steering->latest.trial;
    struct choice_name point;
    uint64_t time_ns;

    if (!steering_find_call(steering, call, &point, &time_ns))
        return false;
    add_delay(steering, point, delay_ns);

    /* The latest run stays, unless this one is to take its place. */
    struct trial *trial = &steering->latest.trial;
    struct outcome outcome = pool_run(steering->pool, trial, DETAIL_TRACE);
    bool came = steering_judge(steering, &outcome);

    outcome_free(&outcome);
    if (came)
        return steering_run(steering);
    trial->choice_count = before.choice_count;
    trial->max_delay_ns = before.max_delay_ns;
    return false;
}

/* For a message that found no receive: the receive that takes it in the replay is posted late. */
bool try_late_receive(struct steering *steering)
{
    const struct run_summary *recorded = steering->recorded, *replayed = &steering->latest.summary;

    for (size_t i = 0; i < recorded->failure_count; i++) {
        const struct failed_op *op = &recorded->failures[i];
        const struct completed_wr *receive =
            run_summary_receive_of(replayed, run_summary_find_wr(replayed, &op->wr));

        if (op->call || op->error != IBV_WC_RNR_RETRY_EXC_ERR || !receive)
            continue;

        const struct call_mark post = {.host = receive->posted.host,
                                       .event = receive->posted.event};

        return try_delay(steering, &post, SHORT_RECEIVE_DELAY_NS) ||
               try_delay(steering, &post, LONG_RECEIVE_DELAY_NS);
    }
    return false;
}

/* After a gap no ordinal is known, so the first calls from the same site stand in. */
static bool try_pause(struct steering *steering, struct call_mark call)
{
    uint64_t delay_ns = MIN(call.pause_ns, MAX_PAUSE_NS);

    if (!steering->recorded->has_gap)
        return try_delay(steering, &call, delay_ns);
    for (call.ordinal = 1; call.ordinal <= CALLS_TRIED_AFTER_GAP; call.ordinal++)
        if (try_delay(steering, &call, delay_ns))
            return true;
    return false;
}

bool try_recorded_pauses(struct steering *steering)
{
    const struct call_mark *pauses = steering->recorded->pauses;

    for (const struct call_mark *call = pauses;
         call < pauses + MAX_PAUSES && call->pause_ns && !steering->out_of_time; call++)
        if (try_pause(steering, *call))
            return true;
    return false;
}

static bool is_racy_call_of_peer(const struct steering *steering, const struct step *step)
{
    return !run_summary_host(steering->recorded, step->host).is_recorded && step->kind &&
           step->kind != EVENT_ibv_poll_cq && is_racy_kind(step->kind);
}

/*
 * A host with no trace has no recorded pauses. But where a recorded one waited longest, or in vain,
 * it probably waited for that peer.
 */
bool try_late_peer(struct steering *steering)
{
    uint64_t delay_ns = MAX(2 * MIN(steering->recorded->longest_silence_ns, MAX_PAUSE_NS / 2),
                            SHORT_RECEIVE_DELAY_NS);
    struct script replayed;
    bool came = false;

    read_script_of(&steering->latest.outcome, &replayed);

    size_t parted = follow_run(steering->script, &replayed).last_alike;

    /* Outwards from there, to both sides in turn. */
    for (size_t i = 0, tried = 0;
         i < 2 * replayed.count && tried < PEER_CALLS_TRIED && !came && !steering->out_of_time;
         i++) {
        size_t at = i % 2 ? parted - (i + 1) / 2 : parted + i / 2;

        if (at >= replayed.count || !is_racy_call_of_peer(steering, &replayed.steps[at]))
            continue;
        tried++;
        came = try_delay(
            steering,
            &(struct call_mark){.host = replayed.steps[at].host, .event = replayed.steps[at].event},
            delay_ns);
    }
    script_free(&replayed);
    return came;
}
