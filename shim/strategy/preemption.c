#include "shim/strategy/preemption.h"

#include "traces/base/basics.h"

/* From many instructions at their first visits, to a few at visits that come late. */
static const struct mode {
    uint32_t stride; /* one instruction in so many is armed, */
    uint32_t hits;   /* for this many hits, */
    uint32_t one_in; /* and one visit in so many is picked */
} modes[] = {{2, 24, 8}, {4, 96, 4}, {8, 256, 2}, {12, 1024, 16}};

/* A run has one of these as its longest preemption. Most races need only a moment. */
static const uint64_t limits_ns[] = {30 * MICROSECOND,  30 * MICROSECOND, 300 * MICROSECOND,
                                     300 * MICROSECOND, 3 * MILLISECOND,  NEVER};

/* Above those of strategy.c, which uses the same key. */
enum { STREAM_RUN = 64, STREAM_FUNCTION, STREAM_ARM, STREAM_SIDE, STREAM_PICK, STREAM_VALUE };
enum { RUN_PREEMPTS, RUN_MODE, RUN_LIMIT };

enum {
    /* The other seeds stay cheap, and keep their few delays undisturbed. */
    PREEMPTING_ONE_IN = 2,
    /* Decoding so much code takes about 2 ms. Of more, only some functions are looked at. */
    SAMPLED_CODE_BYTES = 128 << 10,
    /* So much code has about 400 candidates. The stride grows so that no more are armed. */
    ARMED_CODE_BYTES = 8 << 10,
    /* A locked instruction is certain to be about shared memory, and is armed more often. */
    LOCKED_WEIGHT = 3,
    /* A hit costs 5 to 20 us. After so many in a process, only the first ones of a site count. */
    PROCESS_HITS = 1024,
    FIRST_HITS = 2,
    /* Picks thin out after each so many in a process, which keeps a failure quick to shrink. */
    THINNING_PICKS = 96,
};

#define MIN_PREEMPTION_NS (2 * MICROSECOND) /* one trip over the wire */

static uint64_t random_at(const struct strategy *strategy, unsigned stream, uint64_t what)
{
    return hash64(strategy->key + stream, what);
}

static const struct mode *mode_of(const struct strategy *strategy)
{
    return &modes[random_at(strategy, STREAM_RUN, RUN_MODE) % COUNT(modes)];
}

bool strategy_preempts(const struct strategy *strategy)
{
    const struct strategy_state state = {.strategy = *strategy};

    return strategy->style != STYLE_HOLD && strategy_varies(&state, CHOICE_BEFORE) &&
           random_at(strategy, STREAM_RUN, RUN_PREEMPTS) % PREEMPTING_ONE_IN == 0;
}

bool strategy_samples_function(const struct strategy *strategy, uint64_t function,
                               uint64_t code_bytes)
{
    return random_at(strategy, STREAM_FUNCTION, function) % MAX(code_bytes, 1) < SAMPLED_CODE_BYTES;
}

bool strategy_arms_instruction(const struct strategy *strategy, uint64_t site, bool is_locked,
                               uint64_t code_bytes)
{
    uint64_t stride =
        MAX(mode_of(strategy)->stride, MIN(code_bytes, SAMPLED_CODE_BYTES) / ARMED_CODE_BYTES);

    return random_at(strategy, STREAM_ARM, site) % stride < (is_locked ? LOCKED_WEIGHT : 1);
}

uint64_t strategy_preemption_ns(const struct strategy *strategy, uint64_t site, uint64_t visit,
                                uint64_t max_ns)
{
    uint64_t limit_ns = limits_ns[random_at(strategy, STREAM_RUN, RUN_LIMIT) % COUNT(limits_ns)];

    return log_uniform(hash64(random_at(strategy, STREAM_VALUE, site), visit), MIN_PREEMPTION_NS,
                       MIN(limit_ns, max_ns));
}

bool strategy_keeps_armed(const struct strategy *strategy, uint64_t hits,
                          const struct preemption_tally *tally)
{
    return hits < (tally->hits < PROCESS_HITS ? mode_of(strategy)->hits : FIRST_HITS);
}

/* A site keeps to one side in a run. Its first visits are favoured, as there may be no others. */
bool strategy_picks_instruction(const struct strategy *strategy, enum side side, uint64_t site,
                                uint64_t visit, const struct preemption_tally *tally)
{
    uint64_t one_in =
        MIN(mode_of(strategy)->one_in, visit + 1) * (1 + tally->picks / THINNING_PICKS);

    return random_at(strategy, STREAM_SIDE, site) % SIDES == side &&
           hash64(random_at(strategy, STREAM_PICK, site), visit) % one_in == 0;
}
