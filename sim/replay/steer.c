#include "sim/replay/steer.h"

#include <infiniband/verbs.h>
#include <inttypes.h>

#include "traces/names.h"

enum { MOST_ORDER_ROUNDS = 12, MOST_DELAYS = 5000, MOST_STEERED = 8, WAYS = 3 };

#define MARGIN_NS (3 * MICROSECOND)

static const struct account *recorded;
static struct account *replayed;
static struct outcome *latest;
static struct forced_choices delays;
static struct trial trial;
static size_t line_count;

static void add_line(char *line)
{
    trial.lines = xrealloc(trial.lines, (line_count + 2) * sizeof(char *));
    trial.lines[line_count++] = line;
    trial.lines[line_count] = NULL;
}

static void drop_lines(size_t kept)
{
    for (; line_count > kept; trial.lines[line_count] = NULL)
        free(trial.lines[--line_count]);
}

static void open_latest(struct merge *merge, struct stacks *stacks)
{
    *merge = (struct merge){.stacks = stacks};
    merge_add(merge, "", outcome_trace(latest));
}

static void run_again(void)
{
    struct stacks stacks = {0};
    struct merge merge;

    trial.departures = xrealloc(trial.departures, (delays.count + 1) * sizeof(*trial.departures));
    for (trial.departure_count = 0; trial.departure_count < delays.count; trial.departure_count++)
        trial.departures[trial.departure_count] = (struct departure){
            delays.rows[trial.departure_count].name, delays.rows[trial.departure_count].value};
    if (latest->result) {
        outcome_free(latest);
        account_free(replayed);
    }
    if (!(*latest = pool_run(&trial, true, false)).result)
        die("interrupted");
    open_latest(&merge, &stacks);
    account_take(replayed, &merge, (struct check_setup){true, true, true, &stacks});
    merge_close(&merge);
    stacks_free(&stacks);
}

/* A receive is made later by holding its message back, since nothing may pass a completion that is
 * due. */
static bool delay(const struct completed *work, uint64_t by_ns)
{
    struct choice_name name = {CHOICE_SENT, work->posted.host, work->qp, 0, work->index};

    if (work->receive)
        name = (struct choice_name){CHOICE_FETCH, work->sent.posted.host, work->sent.qp, 0,
                                    work->sent.index};

    const struct forced_choice *earlier = forced_find(&delays, name);

    if (!name.ordinal || (!earlier && delays.count == MOST_DELAYS))
        return false;
    forced_add(&delays, name, (earlier ? earlier->value : 0) + by_ns + MARGIN_NS);
    return true;
}

size_t count_out_of_order(const struct account *recording, const struct account *replay,
                          bool (*mend)(const struct completed *, uint64_t))
{
    uint64_t until = recording->mishap_count ? recording->mishaps->event : UINT64_MAX;
    struct map latest_by_cq = {0};
    size_t count = 0;

    for (const struct completed *it = recording->works;
         it < recording->works + recording->work_count && it->polled.event < until &&
         !recording->has_gap;
         it++) {
        uint64_t key = hash64(it->posted.host, it->cq);
        const struct completed *twin = account_find(replay, it),
                               *last = map_get(&latest_by_cq, key);

        if (!twin || !it->signalled)
            continue;
        if (!last || twin > last)
            map_put(&latest_by_cq, key, (void *)twin);
        else
            count += !mend || mend(twin, last->polled.time_ns - twin->polled.time_ns);
    }
    map_clear(&latest_by_cq);
    return count;
}

/* Which of its thread's calls a post was. The requests of one list have one time. */
static struct choice_name name_of_post(const struct completed *work)
{
    struct choice_name name = {CHOICE_BEFORE, work->posted.host, work->posted.thread};
    uint64_t counts[2] = {0}, last_ns = NEVER;
    struct stacks stacks = {0};
    struct merge merge;

    open_latest(&merge, &stacks);
    for (uint64_t number = 1; number <= work->posted.event; number++) {
        const struct event *event = merge_next(&merge);
        bool shared = event->kind == EVENT_ibv_post_srq_recv;

        if (event->host != name.host || event->thread != name.who ||
            (!shared && event->kind != EVENT_ibv_post_recv))
            continue;
        name.point = event->kind;
        name.ordinal = counts[shared] += event->time_ns != last_ns;
        last_ns = event->time_ns;
    }
    merge_close(&merge);
    stacks_free(&stacks);
    return name;
}

static bool delay_receive(const struct mishap *mishap, const char *span)
{
    const struct completed *receive =
        account_receipt(replayed, account_find(replayed, &mishap->work));
    char name[CHOICE_TEXT_BYTES];

    if (!receive)
        return false;
    choice_name_write(name_of_post(receive), name);
    add_line(xasprintf("max-delay %s", span));
    add_line(xasprintf("choice %s=%s", name, span));
    return true;
}

/* From the post on, the request's packets are lost; or their answers, if the peer is known to have
 * got it. */
static bool lose_packets(const struct mishap *mishap)
{
    const struct completed *receipt = account_receipt(recorded, &mishap->work), *twin;
    uint32_t host = receipt ? receipt->posted.host : mishap->host;

    /* A rule for packets changes their timing a little, so the aim is taken with one in place. */
    add_line(xasprintf("fault packet-loss at=24h optional"));
    run_again();
    drop_lines(line_count - 1);
    if ((twin = account_find(replayed, &mishap->work)))
        add_line(xasprintf("fault packet-loss host=%u at=%" PRIu64 "ns optional", host,
                           twin->posted.time_ns));
    return twin;
}

/* The ways that are nearest to what really happened come first. False: there is no such way. */
static bool try_way(const struct mishap *mishap, int way)
{
    const struct completed *work = &mishap->work;
    bool last = way == WAYS - 1;

    if (mishap->call && last)
        add_line(xasprintf(
            "fault fail-call host=%u call=%s errno=%" PRIu64 " when=%" PRIu64 " optional",
            mishap->host, event_rows[mishap->call].name, mishap->outcome, mishap->ordinal));
    else if (mishap->call)
        return false;
    else if (mishap->outcome == MISHAP_UNFINISHED ||
             (mishap->outcome == IBV_WC_RETRY_EXC_ERR && !last))
        return !way && lose_packets(mishap);
    else if (!last)
        return mishap->outcome == IBV_WC_RNR_RETRY_EXC_ERR &&
               delay_receive(mishap, way ? "5s" : "100ms");
    else
        add_line(xasprintf("fault error-completion host=%u qp=%u op=%s status=%" PRIu64
                           " when=%" PRIu64 " optional",
                           mishap->host, work->qp,
                           work->receive ? "recv" : "send|write|read|atomic", mishap->outcome,
                           work->index));
    return true;
}

static bool can_be_written(const struct mishap *mishap)
{
    return mishap->host <= pool_config()->host_count &&
           (mishap->outcome == MISHAP_UNFINISHED ||
            value_name(mishap->call ? "errno" : "status", mishap->outcome));
}

static void bring_about(const struct mishap *mishap)
{
    size_t kept = line_count;

    for (int way = 0; way < WAYS && !account_has(replayed, mishap); way++) {
        if (!try_way(mishap, way))
            continue;
        run_again();
        if (account_has(replayed, mishap))
            return;
        drop_lines(kept);
        run_again();
    }
}

struct trial steer(const struct account *recording, struct outcome *outcome,
                   struct account *account)
{
    size_t steered = 0;

    recorded = recording;
    *(latest = outcome) = (struct outcome){0};
    replayed = account;
    run_again();
    for (int round = 0; round < MOST_ORDER_ROUNDS && count_out_of_order(recorded, replayed, delay);
         round++)
        run_again();
    for (const struct mishap *it = recorded->mishaps;
         it < recorded->mishaps + recorded->mishap_count; it++)
        if (!account_has(replayed, it) && can_be_written(it) && steered++ < MOST_STEERED)
            bring_about(it);
    return trial;
}
