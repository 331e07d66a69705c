#include "shim/strategy/strategy.h"

#include "traces/base/basics.h"

enum { SHUFFLE_MESSAGES, SHUFFLE_MEMORY, SHUFFLE_COMPLETIONS }; /* rows of shuffles[] */

/*
 * The rotation. A smaller stride delays more sites in one run, which finds a bug sooner unless two
 * delays cancel out; so the most useful styles come twice, dense and sparse. The strides differ so
 * that the sweeps do not stay in step.
 */
static const struct {
    enum style style;
    uint32_t stride;
    bool devices_only;
    uint32_t shuffle;
} rotation[] = {
    {STYLE_FIRST, 6},
    {STYLE_STEADY, 4},
    {STYLE_NOISE, 12},
    {STYLE_SINGLE, 3},
    {STYLE_FADING, 9},
    {STYLE_FIRST, 14},
    {STYLE_PRIORITY, 24},
    {STYLE_STEADY, 10},
    {STYLE_FADING, 4, true},
    {STYLE_SHUFFLE, .shuffle = SHUFFLE_MESSAGES},
    {STYLE_SHUFFLE, .shuffle = SHUFFLE_MEMORY},
    {STYLE_SHUFFLE, .shuffle = SHUFFLE_COMPLETIONS},
};

/* Each use of the seed's key has a stream of its own, so that the decisions are unrelated. */
enum { STREAM_PICK, STREAM_VALUE, STREAM_WHOLE_HOST, STREAM_STAGGER, STREAM_DEMOTE, STREAM_KEEP };

enum {
    /* A random style tries 1/2, 1, 3/2 and 2 times its stride, since no one density suits all. */
    DENSITY_STEPS = 4,
    /* Its picks thin out after each so many visits, or a hot loop would take them all. */
    RANDOM_THINNING_VISITS = 16,
    /* STYLE_SINGLE picks visit v with chance 2 / (v + 3): a half at first, and never none. */
    SINGLE_WEIGHT = 2,
    SINGLE_OFFSET = 3,
    /* STYLE_PRIORITY demotes at one lock in 3, and at one fewer after each 4 visits. */
    DEMOTE_ONE_IN = 3,
    DEMOTE_THINNING_VISITS = 4,
    /*
     * A second thread is delayed most often just after an unlock. There the work of its critical
     * section shows, and what follows from that work has yet to happen.
     */
    STAGGER_AFTER_UNLOCK_ONE_IN = 2,
    STAGGER_ELSEWHERE_ONE_IN = 7,
    /* A seed whose key begins with so many zero bits never staggers, to keep some runs simple. */
    UNSTAGGERED_KEY_BITS = 2,
    /* A whole host stops now and then, as in a pause of its VM. Most bugs need only one thread. */
    WHOLE_HOST_ONE_IN = 5,
    /* STYLE_NOISE leaves some kinds of choice out of each run, as swarm testing does. */
    NOISE_OMITS_ONE_IN = 4,
    /* QPs share sites in so many groups: neighbours differ, and a thousand QPs add no sites. */
    QP_GROUPS = 4,
    /* A long delay is the longest allowed for half of the sites, and at least this part of it. */
    LONG_DELAY_DIVISOR = 64,
    /*
     * Programs have deadlines, and a busy machine still gets work done. Once a run's delays add up
     * to these multiples of --max-delay, later ones are short, and then very short.
     */
    LONG_ALLOWANCE = 6,
    SHORT_ALLOWANCE = 8,
    /* A hold looks for its chance at the first few visits of each site. */
    HOLD_VISITS = 8,
    /*
     * A JVM takes locks by the ten thousand as it starts, and a launcher never makes a verbs call.
     * So picks thin out after each so many with no verbs call between them: 70,000 become 1,500.
     */
    THINNING_PICKS = 128,
};

#define MIN_NOISE_NS UINT64_C(128)       /* a few polls: enough to swap two close events */
#define MIN_DELAY_NS (2 * MICROSECOND)   /* one trip over the wire */
#define VERY_SHORT_NS (10 * MICROSECOND) /* a round trip */
#define SHORT_NS (100 * MICROSECOND)     /* several round trips, or the set-up of a QP */
#define MIN_STEADY_NS (4 * MIN_DELAY_NS) /* less would only shift a loop, and not reorder it */
#define MAX_STEADY_NS (2 * MILLISECOND)  /* it is paid at every visit */
#define MIN_DEMOTION_NS (4 * SHORT_NS)   /* time for messages to come in meanwhile */
#define MAX_START_DELAY_NS MILLISECOND   /* varies the phase between the hosts, and no more */

/* Each run of STYLE_NOISE has one of these as its longest delay. */
static const uint64_t noise_limits_ns[] = {30 * MICROSECOND, MILLISECOND, NEVER};

#define KIND(name) (UINT64_C(1) << CHOICE_##name)
#define THREAD_KINDS (KIND(BEFORE) | KIND(AFTER))
#define MESSAGE_KINDS (KIND(FETCH) | KIND(CM) | KIND(IP))

#define MEMORY_KINDS (KIND(READ) | KIND(TEAR) | KIND(ATOMIC) | KIND(WRITE) | KIND(PLACE))

/* What a shuffle varies. A seed takes one of the first three rows, and an aimed run any. */
static const struct shuffle {
    uint64_t kinds; /* 0: a random set */
    uint64_t min_ns, max_ns;
    uint64_t nudged; /* kinds that get less than one trip over the wire */
    uint32_t one_in; /* of the visits are picked */
    uint32_t visits; /* a site is then left alone, which keeps a failure small enough to shrink */
} shuffles[] = {
    /* The wider the range, the more often one delay outlasts a chain of others. */
    [SHUFFLE_MESSAGES] = {MESSAGE_KINDS, MIN_DELAY_NS, MILLISECOND, 0, 1, 200},
    /* The CPU's accesses must fall between the device's, so the CPU is moved too, by a little. */
    [SHUFFLE_MEMORY] = {MEMORY_KINDS, MIN_DELAY_NS, SHORT_NS / 2, KIND(RECEIVED) | KIND(PAUSE), 2,
                        2000},
    /* Many programs count on a send completing before the reply to it comes. */
    [SHUFFLE_COMPLETIONS] = {KIND(SENT), 4 * MIN_DELAY_NS, MILLISECOND, 0, 1, 200},
    {MESSAGE_KINDS, MIN_DELAY_NS, MILLISECOND, 0, 1, 200},
    {MESSAGE_KINDS, 4 * MIN_DELAY_NS, MAX_STEADY_NS, 0, 2, 200}, /* some steps must be prompt */
    {MESSAGE_KINDS | THREAD_KINDS, MIN_DELAY_NS, 4 * SHORT_NS, 0, 2, 100},
    {MESSAGE_KINDS | MEMORY_KINDS, MIN_DELAY_NS, SHORT_NS, THREAD_KINDS, 2, 200},
    {THREAD_KINDS, MIN_NOISE_NS, 4 * SHORT_NS, 0, 3, 100},
    {0, MIN_NOISE_NS, 4 * SHORT_NS, 0, 2, 100},
};

static bool is_random(enum style style)
{
    return style == STYLE_NOISE || style == STYLE_PRIORITY;
}

static uint64_t random_at(const struct strategy *strategy, unsigned stream, uint64_t site,
                          uint64_t visit)
{
    return hash64(hash64(strategy->key + stream, site), visit);
}

static struct strategy shuffle_for(uint64_t seed, uint64_t row)
{
    uint64_t key = hash64(seed, 0);
    /* These two come up at every timeslice, and would leave nothing of the others. */
    uint64_t any_kinds = hash64(key, 0) & ~(KIND(PAUSE) | KIND(SLICE));

    return (struct strategy){.key = key,
                             .style = STYLE_SHUFFLE,
                             .shuffle = (uint32_t)row,
                             .kinds = (shuffles[row].kinds ?: any_kinds) | shuffles[row].nudged};
}

struct strategy strategy_for_seed(uint64_t seed)
{
    if (!seed)
        return (struct strategy){.style = STYLE_DEFAULT};

    uint64_t row = (seed - 1) % COUNT(rotation), lap = (seed - 1) / COUNT(rotation);
    uint32_t stride = rotation[row].stride;

    if (rotation[row].style == STYLE_SHUFFLE)
        return shuffle_for(seed, rotation[row].shuffle);
    if (is_random(rotation[row].style))
        stride = stride * (1 + lap % DENSITY_STEPS) / 2;
    return (struct strategy){.key = hash64(seed, 0),
                             .sweep = hash64(row, lap / stride),
                             .style = rotation[row].style,
                             .stride = stride,
                             .phase = (uint32_t)(lap % stride),
                             .devices_only = rotation[row].devices_only};
}

struct strategy strategy_shuffle(uint64_t seed)
{
    return shuffle_for(seed, hash64(seed, STYLE_SHUFFLE) % COUNT(shuffles));
}

struct strategy strategy_hold(uint64_t seed, uint32_t host, uint32_t skips, uint64_t length_ns,
                              bool device)
{
    /* A thread that only spins on memory comes to no scheduling point, but it does wake up. */
    return (struct strategy){.key = hash64(seed, STYLE_HOLD),
                             .style = STYLE_HOLD,
                             .kinds = device ? MESSAGE_KINDS : THREAD_KINDS | KIND(PAUSE),
                             .hold_ns = length_ns,
                             .held_host = host,
                             .hold_skips = skips};
}

static bool has_own_kinds(const struct strategy *strategy)
{
    return strategy->style == STYLE_SHUFFLE || strategy->style == STYLE_HOLD;
}

bool strategy_considers_call(enum side side, enum event_kind call, bool has_threads)
{
    /* With one thread, a delay matters only at calls that the peer or the device can observe. */
    enum { BEFORE = 1 << SIDE_BEFORE, BOTH = BEFORE | 1 << SIDE_AFTER };
    static const uint8_t observable[CALL_KINDS] = {
        [EVENT_ibv_post_send] = BOTH,      [EVENT_ibv_post_recv] = BOTH,
        [EVENT_ibv_post_srq_recv] = BOTH,  [EVENT_ibv_poll_cq] = BOTH,
        [EVENT_ibv_modify_qp] = BOTH,      [EVENT_ibv_req_notify_cq] = BEFORE,
        [EVENT_ibv_get_cq_event] = BOTH,   [EVENT_ibv_reg_mr] = BEFORE,
        [EVENT_ibv_dereg_mr] = BEFORE,     [EVENT_ibv_bind_mw] = BEFORE,
        [EVENT_ibv_dealloc_mw] = BEFORE,   [EVENT_ibv_destroy_qp] = BEFORE,
        [EVENT_ibv_attach_mcast] = BEFORE, [EVENT_rdma_listen] = BEFORE,
        [EVENT_rdma_connect] = BOTH,       [EVENT_rdma_accept] = BOTH,
        [EVENT_rdma_reject] = BEFORE,      [EVENT_rdma_disconnect] = BEFORE,
        [EVENT_rdma_destroy_id] = BEFORE,  [EVENT_rdma_get_cm_event] = BEFORE,
        [EVENT_rdma_establish] = BEFORE,   [EVENT_ibv_get_async_event] = BEFORE};

    return has_threads || observable[call] >> side & 1;
}

bool strategy_considers_syscall(enum side side, enum point point, bool has_threads,
                                bool on_virtual_fd, bool prints)
{
    bool on_any_file = point == POINT_read || point == POINT_write || point == POINT_readv ||
                       point == POINT_writev || point == POINT_close;

    if (has_threads)
        return !prints || side == SIDE_BEFORE;
    return side == SIDE_BEFORE && (!on_any_file || on_virtual_fd);
}

bool strategy_picks(const struct strategy *strategy, uint64_t site, uint64_t visit)
{
    uint64_t random = random_at(strategy, STREAM_PICK, site, visit);

    if (strategy->style == STYLE_DEFAULT)
        return false;
    if (strategy->style == STYLE_HOLD)
        return visit <= HOLD_VISITS;
    if (strategy->style == STYLE_SHUFFLE)
        return visit <= shuffles[strategy->shuffle].visits &&
               random % shuffles[strategy->shuffle].one_in == 0;
    if (is_random(strategy->style))
        return random % (strategy->stride * (1 + visit / RANDOM_THINNING_VISITS)) == 0;
    if (hash64(strategy->sweep, site) % strategy->stride != strategy->phase)
        return false;
    if (strategy->style == STYLE_FIRST)
        return random % visit == 0;
    return strategy->style != STYLE_SINGLE || random % (visit + SINGLE_OFFSET) < SINGLE_WEIGHT;
}

static bool is_unlock(unsigned point)
{
    return point == POINT_pthread_mutex_unlock || point == POINT_pthread_spin_unlock ||
           point == POINT_pthread_rwlock_unlock || point == POINT_mtx_unlock;
}

/* A thread that is delayed inside a critical section mostly just makes the others wait too. */
static bool is_outside_lock(enum side side, unsigned point)
{
    bool waits_under_lock = point == POINT_pthread_cond_wait || point == POINT_cnd_wait ||
                            point == POINT_pthread_cond_timedwait || point == POINT_cnd_timedwait ||
                            point == POINT_pthread_cond_clockwait;

    return is_lock_point(point) && !waits_under_lock && (side == SIDE_AFTER) == is_unlock(point);
}

/* Priorities mostly change at locks, and the thread then stays behind while messages come in. */
static bool demotes(const struct strategy *strategy, enum side side, unsigned point, uint64_t site,
                    uint64_t visit)
{
    uint64_t one_in = DEMOTE_ONE_IN + visit / DEMOTE_THINNING_VISITS;

    return strategy->style == STYLE_PRIORITY && is_outside_lock(side, point) &&
           random_at(strategy, STREAM_DEMOTE, site, visit) % one_in == 0;
}

/*
 * While one thread is delayed, a second may be delayed at a lock until later. The first then goes
 * on while the second is half way through, which two unrelated picks would seldom bring about.
 */
static bool staggers(const struct strategy *strategy, enum side side, unsigned point, uint64_t site,
                     uint64_t visit)
{
    bool after_unlock = side == SIDE_AFTER && is_unlock(point);
    uint64_t one_in = after_unlock ? STAGGER_AFTER_UNLOCK_ONE_IN : STAGGER_ELSEWHERE_ONE_IN;

    return is_outside_lock(side, point) &&
           (strategy->key >> (64 - UNSTAGGERED_KEY_BITS) || strategy->style == STYLE_PRIORITY) &&
           random_at(strategy, STREAM_STAGGER, site, visit) % one_in == 0;
}

enum pick strategy_pick_point(const struct strategy *strategy, enum side side, unsigned point,
                              uint64_t site, uint64_t visit, bool another_is_delayed)
{
    if (has_own_kinds(strategy) && !(strategy->kinds & THREAD_KINDS))
        return PICK_NONE;
    if (another_is_delayed && !has_own_kinds(strategy) &&
        staggers(strategy, side, point, site, visit))
        return PICK_STAGGERED;
    /* With a second thread held up anywhere, the first would only come back to the same state. */
    if (another_is_delayed && strategy->style == STYLE_PRIORITY)
        return PICK_NONE;
    if (strategy_picks(strategy, site, visit) || demotes(strategy, side, point, site, visit))
        return PICK_ALONE;
    return PICK_NONE;
}

bool strategy_keeps_pick(const struct strategy *strategy, uint64_t site, uint64_t visit,
                         uint64_t picks)
{
    uint64_t root = 1 + picks / THINNING_PICKS;

    return strategy->style == STYLE_HOLD ||
           random_at(strategy, STREAM_KEEP, site, visit) % (root * root) == 0;
}

bool strategy_varies(const struct strategy_state *state, enum choice kind)
{
    const struct strategy *strategy = &state->strategy;

    if (kind == CHOICE_LINES) /* it says how a READ is torn */
        kind = CHOICE_TEAR;
    /* A shuffle or a hold would lose every packet that it may. */
    if (kind == CHOICE_LOSS || kind == CHOICE_FLAP)
        return state->loses_packets && !has_own_kinds(strategy);
    if (has_own_kinds(strategy))
        return kind != CHOICE_START && strategy->kinds >> kind & 1;
    if (strategy->devices_only && choice_kinds[kind].owner == OF_THREAD)
        return false;
    /* These two come up so often that they would drown the few delays of any other style. */
    if (kind == CHOICE_PAUSE || kind == CHOICE_SLICE)
        return strategy->style == STYLE_NOISE;
    if (strategy->style == STYLE_NOISE)
        return hash64(strategy->key, kind) % NOISE_OMITS_ONE_IN != 0;
    return strategy->style != STYLE_DEFAULT;
}

bool strategy_takes(struct strategy_state *state, uint32_t host)
{
    const struct strategy *strategy = &state->strategy;

    return strategy->style != STYLE_HOLD ||
           (host == strategy->held_host && state->hold_chances++ == strategy->hold_skips);
}

uint64_t strategy_host_site(uint32_t host, enum choice kind, uint64_t variant)
{
    return hash64(hash64(host, kind), variant);
}

uint64_t strategy_qp_variant(uint32_t qp_ordinal, uint64_t variant)
{
    return hash64(qp_ordinal % QP_GROUPS, variant);
}

uint64_t log_uniform(uint64_t random, uint64_t min, uint64_t max)
{
    if (max <= min)
        return max;

    unsigned low = 63 - (unsigned)__builtin_clzll(min), high = 64 - (unsigned)__builtin_clzll(max);
    uint64_t floor = UINT64_C(1) << (low + random % (high - low));

    return MIN(max, MAX(min, floor + hash64(random, 0) % floor));
}

static uint64_t delay_for(const struct strategy *strategy, enum choice kind, unsigned point,
                          uint64_t site, uint64_t visit, uint64_t max)
{
    const struct shuffle *shuffle = &shuffles[strategy->shuffle];
    uint64_t of_site = hash64(strategy->key + STREAM_VALUE, site);
    uint64_t of_visit = hash64(of_site, visit);
    uint64_t long_ns =
        of_site % 2 ? max : log_uniform(of_site / 2, max / LONG_DELAY_DIVISOR + 1, max);

    switch ((enum style)strategy->style) {
    case STYLE_FIRST:
        return long_ns;
    case STYLE_STEADY:
        return log_uniform(of_site, MIN_STEADY_NS, MIN(max, MAX_STEADY_NS));
    case STYLE_FADING:
        return MAX(long_ns / visit, MIN(max, SHORT_NS));
    case STYLE_SINGLE:
        return log_uniform(of_visit, MIN_DELAY_NS, max);
    case STYLE_PRIORITY:
        if (is_lock_point(point))
            return log_uniform(of_visit, MIN_DEMOTION_NS, MIN(max, MAX_STEADY_NS));
        return log_uniform(of_visit, MIN_DELAY_NS, MIN(max, SHORT_NS));
    case STYLE_NOISE:
        return log_uniform(of_visit, MIN_NOISE_NS,
                           MIN(max, noise_limits_ns[strategy->key % COUNT(noise_limits_ns)]));
    case STYLE_SHUFFLE:
        if (shuffle->nudged >> kind & 1)
            return log_uniform(of_visit, MIN_NOISE_NS, MIN(max, MIN_DELAY_NS));
        return log_uniform(of_visit, shuffle->min_ns, MIN(max, shuffle->max_ns));
    case STYLE_HOLD:
        return MIN(max, strategy->hold_ns);
    case STYLE_DEFAULT:
        break;
    }
    return 0;
}

uint64_t strategy_delay_limit(const struct strategy_state *state)
{
    uint64_t delays = state->spent_ns / MAX(state->max_delay_ns, 1);

    if (delays < LONG_ALLOWANCE)
        return NEVER;
    return delays < SHORT_ALLOWANCE ? SHORT_NS : VERY_SHORT_NS;
}

uint64_t strategy_value(const struct strategy_state *state, enum choice kind, unsigned point,
                        uint64_t site, uint64_t visit, uint64_t max)
{
    if (!choice_kinds[kind].is_time)
        return 1 + random_at(&state->strategy, STREAM_VALUE, site, visit) % max;
    return MIN(delay_for(&state->strategy, kind, point, site, visit, max),
               strategy_delay_limit(state));
}

uint64_t strategy_start_delay(const struct strategy *strategy, uint32_t host, uint64_t max_ns)
{
    return 1 + hash64(strategy->key, host) % MIN(max_ns, MAX_START_DELAY_NS);
}

bool strategy_delays_host(const struct strategy *strategy, uint64_t site)
{
    return hash64(strategy->key + STREAM_WHOLE_HOST, site) % WHOLE_HOST_ONE_IN == 0;
}

bool strategy_has_priorities(const struct strategy *strategy)
{
    return strategy->style == STYLE_PRIORITY;
}

/* A fixed order, after which come the threads that have been delayed, the latest last. */
uint64_t strategy_rank(const struct strategy *strategy, uint32_t thread_number,
                       uint64_t last_delayed_ns)
{
    return last_delayed_ns ? last_delayed_ns + UINT32_MAX
                           : (uint32_t)hash64(strategy->key, thread_number);
}
