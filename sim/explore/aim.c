#include "sim/explore/aim.h"

enum {
    /* The first runs are plain seeds. They find most bugs that one delay exposes. */
    PLAIN_RUNS = 50,
    /* After them, one run in so many is still plain, and brings in what no parent would lead to. */
    PLAIN_ONE_IN = 3,
    /*
     * An aimed run knows nothing of the last few runs, so that those can be in progress beside it.
     * Their number grows with the search, which then keeps more cores busy.
     */
    MIN_RUNS_UNKNOWN = 16,
    UNKNOWN_RUNS_DIVISOR = 8,
    /* A fault during the recovery from another is worth trying; programs give up after more. */
    MAX_FAULTS = 2,
    /* Most aimed faults come at a rare moment of the default schedule, with no delay after them. */
    FAULT_AT_NEW_ONE_IN = 4,
    FAULT_WITH_SEED_ONE_IN = 3,
    /* A hold begins at one of the first few chances, since the first may be another thread's. */
    MAX_HOLD_SKIPS = 6,
    /* Of these many holds, one delays the device and the others a thread. */
    DEVICE_HOLD_ONE_IN = 5,
    /*
     * The longer a program's routine, the fewer runs it affords, and the less seeds see of its rare
     * moments. So holds there take a further share of the runs, which is a half at this rarity.
     */
    LONG_ROUTINE_CALLS = 3000,
    MAX_ROUTINE_CALLS = 2 * LONG_ROUTINE_CALLS, /* which leaves a third for the other moves */
    /* A hold mostly takes the host with the longest lead, of so many that it draws. */
    HOSTS_DRAWN = 3,
    /* Of so many holds, one begins at any time, and the others within the lead. */
    FREE_HOLD_ONE_IN = 5,
    /* A redraw changes a few of the last delays before the moment, by at most this factor. */
    MAX_REDRAWN = 3,
    REDRAW_WINDOW = 8,
    REDRAW_FACTOR = 64,
};

/* Less than a post takes, and a little more than a round trip. */
#define MIN_LEAD_NS UINT64_C(100)
#define CLOSE_LEAD_NS (20 * MICROSECOND)

/* What an aimed run does, and where. Each row is as likely as any other. */
static const struct move {
    enum { HOLD, SHUFFLE_ALL, SHUFFLE, SEED, REDRAW } action;
    enum { AT_RARE, AT_NEW } place;
} moves[] = {
    {HOLD, AT_RARE},        {HOLD, AT_RARE},        {SEED, AT_RARE},        {SHUFFLE, AT_RARE},
    {SHUFFLE_ALL, AT_RARE}, {SHUFFLE_ALL, AT_RARE}, {SHUFFLE_ALL, AT_RARE}, {HOLD, AT_NEW},
    {HOLD, AT_NEW},         {SEED, AT_NEW},         {SHUFFLE, AT_NEW},      {REDRAW, AT_NEW},
    {REDRAW, AT_NEW},
};

/* Unlike the keys of the strategy's own streams. */
#define AIM_KEY UINT64_C(0x61696d)

bool is_aimed(uint64_t position, const struct trial *plain)
{
    if (position < PLAIN_RUNS || plain->fault_class == FAULT_CLASS_CALLS)
        return false;
    return hash64(AIM_KEY, plain->number) % PLAIN_ONE_IN != 0;
}

bool has_aimed_runs(uint64_t runs)
{
    return runs > PLAIN_RUNS;
}

uint64_t runs_known_at(uint64_t position)
{
    return position - MIN(position, MAX(MIN_RUNS_UNKNOWN, position / UNKNOWN_RUNS_DIVISOR));
}

static uint64_t random_span(struct random *random, uint64_t min_ns, uint64_t max_ns)
{
    return log_uniform(random_below(random, UINT64_MAX), min_ns, max_ns);
}

static uint64_t time_before(uint64_t time_ns, uint64_t lead_ns)
{
    return time_ns - MIN(time_ns, lead_ns);
}

/*
 * The parent's choices before that time lead the run there. With `later_ns`, later ones are forced
 * too, until their delays add up to that: they may still come up, and combine with the new ones.
 */
static void inherit(struct trial *trial, const struct parent *parent, uint64_t time_ns,
                    uint64_t later_ns)
{
    *trial = (struct trial){.number = trial->number,
                            .seed = parent->trial.seed,
                            .fault_class = parent->trial.fault_class,
                            .default_schedule = true,
                            .is_aimed = true,
                            .unconnected_host = parent->trial.unconnected_host,
                            .rule_count = parent->trial.rule_count};
    memcpy(trial->rules, parent->trial.rules, sizeof(trial->rules));
    for (size_t i = 0; i < parent->choice_count; i++) {
        const struct made_choice *made = &parent->choices[i];

        if (made->time_ns >= time_ns) {
            uint64_t cost_ns = choice_kinds[made->name.kind].is_time ? made->value : 1;

            if (cost_ns > later_ns)
                break;
            later_ns -= cost_ns;
        }
        APPEND(trial->choices, trial->choice_count, (struct trial_choice){made->name, made->value});
    }
}

/* Mostly a host that the others can get far ahead of. It may be the moment's own. */
static uint32_t host_to_hold(const struct corpus *corpus, struct random *random, uint32_t hosts)
{
    uint32_t best = 1 + (uint32_t)random_below(random, hosts);

    for (unsigned drawn = 1; drawn < HOSTS_DRAWN; drawn++) {
        uint32_t host = 1 + (uint32_t)random_below(random, hosts);

        /* A lead that differs only by chance must not always win. */
        if ((corpus_lead_ns(corpus, host) ?: NEVER) / 2 >
            (corpus_lead_ns(corpus, best) ?: NEVER / 2) + CLOSE_LEAD_NS)
            best = host;
    }
    return best;
}

/*
 * Holds one host from some time before the moment, so that the moment finds it behind. A hold that
 * begins earlier than the others' lead only makes them wait, so most begin within it.
 */
static struct strategy hold_before(const struct corpus *corpus, const struct run_config *config,
                                   struct random *random, struct moment moment)
{
    uint32_t host = host_to_hold(corpus, random, config->command_count ?: config->host_count);
    uint64_t most_ns = corpus_lead_ns(corpus, host), lead_ns;

    if (most_ns && random_below(random, FREE_HOLD_ONE_IN))
        lead_ns = random_below(random, most_ns + CLOSE_LEAD_NS);
    else
        lead_ns = random_span(random, MIN_LEAD_NS, MIN(moment.time_ns, config->max_delay_ns));

    uint64_t length_ns = random_below(random, 2) ? config->max_delay_ns
                                                 : random_span(random, lead_ns + CLOSE_LEAD_NS,
                                                               4 * (lead_ns + CLOSE_LEAD_NS));
    uint32_t skips = random_below(random, 2) ? (uint32_t)random_below(random, MAX_HOLD_SKIPS) : 0;
    struct strategy strategy = strategy_hold(random_below(random, UINT64_MAX), host, skips,
                                             length_ns, !random_below(random, DEVICE_HOLD_ONE_IN));

    strategy.starts_ns = time_before(moment.time_ns, lead_ns);
    return strategy;
}

static struct strategy strategy_for(const struct move *move, const struct corpus *corpus,
                                    const struct run_config *config, struct random *random,
                                    struct moment moment)
{
    if (move->action == HOLD)
        return hold_before(corpus, config, random, moment);

    uint64_t seed = 1 + random_below(random, UINT32_MAX);
    struct strategy strategy =
        move->action == SEED ? strategy_for_seed(seed) : strategy_shuffle(seed);

    if (move->action != SHUFFLE_ALL)
        strategy.starts_ns =
            time_before(moment.time_ns, random_span(random, MIN_LEAD_NS, 4 * CLOSE_LEAD_NS));
    return strategy;
}

/* Keeps all of the parent's choices but a few of those that led to the moment. False: none did. */
static bool redraw(struct trial *trial, const struct run_config *config, struct random *random,
                   struct branch_point point)
{
    const struct parent *parent = point.parent;
    struct strategy_state spent = {.max_delay_ns = config->max_delay_ns};
    size_t before = 0;

    for (size_t i = 0; i < parent->choice_count; i++) {
        before += parent->choices[i].time_ns <= point.moment.time_ns;
        if (choice_kinds[parent->choices[i].name.kind].is_time)
            spent.spent_ns += parent->choices[i].value;
    }
    if (!before)
        return false;
    inherit(trial, parent, NEVER, 0);
    for (uint64_t left = 1 + random_below(random, MAX_REDRAWN); left; left--) {
        struct trial_choice *choice =
            &trial->choices[before - 1 - random_below(random, MIN(before, REDRAW_WINDOW))];
        uint64_t max_ns = MIN(config->max_delay_ns, strategy_delay_limit(&spent));

        if (!choice_kinds[choice->name.kind].is_time)
            choice->value = random_below(random, 2 * choice->value + 1);
        else
            choice->value =
                random_span(random, 1 + choice->value / REDRAW_FACTOR,
                            MIN(max_ns, (choice->value + CLOSE_LEAD_NS) * REDRAW_FACTOR));
    }
    return true;
}

static const struct move *pick_move(const struct corpus *corpus, struct random *random)
{
    static const struct move rare_hold = {HOLD, AT_RARE};
    uint64_t rarity = MIN(corpus_base_rarity(corpus), MAX_ROUTINE_CALLS);

    if (random_below(random, rarity + LONG_ROUTINE_CALLS) < rarity)
        return &rare_hold;
    return &moves[random_below(random, COUNT(moves))];
}

static bool pick(struct corpus *corpus, const struct move *move, struct random *random,
                 struct branch_point *point)
{
    return (move->place == AT_NEW && corpus_pick_new(corpus, random, point)) ||
           corpus_pick_rare(corpus, random, point);
}

/* A fault is added only to a parent that has at most a transient one, and some time after that. */
static bool takes_fault(const struct branch_point *point)
{
    const struct trial *parent = &point->parent->trial;

    return !parent->rule_count ||
           (parent->fault_class == FAULT_CLASS_TRANSIENT && parent->rule_count < MAX_FAULTS &&
            parent->rules[parent->rule_count - 1].at_ns < point->moment.time_ns);
}

/* Most faults hit the very call that is rare, and the others one of its neighbours. */
static uint64_t time_near(struct random *random, uint64_t time_ns)
{
    uint64_t shift_ns = random_span(random, MIN_LEAD_NS, CLOSE_LEAD_NS);
    const uint64_t times_ns[] = {time_ns, time_ns, time_ns, time_ns + shift_ns,
                                 time_before(time_ns, shift_ns)};

    return times_ns[random_below(random, COUNT(times_ns))];
}

static bool add_fault(struct trial *trial, struct corpus *corpus,
                      const struct fault_targets *targets, struct random *random)
{
    enum fault_class fault_class = trial->fault_class;
    bool at_new = !random_below(random, FAULT_AT_NEW_ONE_IN);
    struct branch_point point;

    if (!(at_new && corpus_pick_new(corpus, random, &point) && takes_fault(&point)) &&
        !corpus_pick_rare(corpus, random, &point))
        return false;
    if (point.moment.time_ns < targets->connected_ns)
        return false;
    point.moment.time_ns = MAX(targets->connected_ns, time_near(random, point.moment.time_ns));
    inherit(trial, point.parent, point.moment.time_ns, 0);
    trial->fault_class = fault_class;
    trial_add_fault(trial, targets, random_below(random, UINT32_MAX), point.moment);
    if (!random_below(random, FAULT_WITH_SEED_ONE_IN)) {
        trial->strategy = strategy_for_seed(1 + random_below(random, UINT32_MAX));
        trial->strategy.starts_ns = point.moment.time_ns;
    }
    return true;
}

struct trial aimed_trial(struct corpus *corpus, const struct fault_targets *targets,
                         const struct run_config *config, const struct trial *plain)
{
    struct random random = {hash64(AIM_KEY + 1, plain->number)};
    const struct move *move = pick_move(corpus, &random);
    struct trial trial = *plain;
    struct branch_point point;

    if (plain->rule_count)
        return add_fault(&trial, corpus, targets, &random) ? trial : *plain;
    if (!pick(corpus, move, &random, &point))
        return *plain;
    if (move->action == REDRAW && redraw(&trial, config, &random, point))
        return trial;

    struct strategy strategy = strategy_for(move, corpus, config, &random, point.moment);

    inherit(&trial, point.parent, strategy.starts_ns,
            random_below(&random, 2) ? config->max_delay_ns : 0);
    if (plain->fault_class == FAULT_CLASS_RECOVERABLE && !trial.rule_count)
        trial.fault_class = FAULT_CLASS_RECOVERABLE;
    trial.strategy = strategy;
    return trial;
}
