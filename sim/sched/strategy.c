#include "sim/sched/strategy.h"

#include "sim/core/config.h"

/*
 * Programs have deadlines, and a busy machine still gets work done. Once a run's delays add up to
 * the first of these multiples of --max-delay they are short, and after the second, very short.
 */
enum { LONG_ALLOWANCE = 6, SHORT_ALLOWANCE = 8 };

#define STEADY_NS (2 * MILLISECOND)
#define SHORT_NS (100 * MICROSECOND)
#define VERY_SHORT_NS (10 * MICROSECOND)
#define SHORTEST_NS (2 * MICROSECOND)

static uint64_t spent_ns;

/* Seeds take the styles in turn. Within a style, each run of `stride` seeds tries every site once.
 */
struct strategy strategy_of(uint64_t seed)
{
    static const struct {
        enum style style;
        uint32_t stride;
        bool spares_threads;
    } round[] = {{STYLE_FIRST, 6},     {STYLE_STEADY, 4},  {STYLE_NOISE, 12},
                 {STYLE_SINGLE, 3},    {STYLE_FADING, 9},  {STYLE_FIRST, 14},
                 {STYLE_PRIORITY, 24}, {STYLE_STEADY, 10}, {STYLE_FADING, 4, true}};
    uint64_t row = (seed - 1) % COUNT(round), lap = (seed - 1) / COUNT(round);
    uint32_t stride = round[row].stride;

    if (!seed)
        return (struct strategy){.style = STYLE_CALM};
    if (round[row].style >= STYLE_NOISE)
        stride = stride * (1 + lap % 4) / 2;
    return (struct strategy){hash64(seed, 0), hash64(row, lap / stride), round[row].style,
                             stride,          (uint32_t)(lap % stride),  round[row].spares_threads};
}

/* The order of ready threads and the length of turns vary only in some styles, to keep the rest
 * sharp. */
bool strategy_varies(const struct strategy *strategy, enum choice kind)
{
    if (kind == CHOICE_LOSS || kind == CHOICE_FLAP)
        return run->recoverable;
    if (strategy->spares_threads && choice_kinds[kind].owner == OF_THREAD)
        return false;
    if (kind == CHOICE_PAUSE || kind == CHOICE_SLICE)
        return strategy->style == STYLE_NOISE;
    if (strategy->style == STYLE_NOISE)
        return hash64(strategy->key, kind) % 4 != 0;
    return strategy->style != STYLE_CALM;
}

/* Every order of magnitude is as likely as any other. */
static uint64_t between(uint64_t random, uint64_t least, uint64_t most)
{
    if (most <= least)
        return most;

    unsigned low = 63 - (unsigned)__builtin_clzll(least),
             high = 64 - (unsigned)__builtin_clzll(most);
    uint64_t floor = UINT64_C(1) << (low + random % (high - low));

    return MIN(most, MAX(least, floor + hash64(random, 0) % floor));
}

static uint64_t delay_for(const struct strategy *strategy, const struct choice_point *occasion,
                          uint64_t most)
{
    static const uint64_t noise_scales[] = {30 * MICROSECOND, MILLISECOND, NEVER};
    uint64_t of_site = hash64(strategy->key + 1, occasion->site);
    uint64_t of_visit = hash64(of_site, occasion->visit);
    uint64_t long_ns = of_site % 2 ? most : between(of_site / 2, most / 64 + 1, most);

    switch (strategy->style) {
    case STYLE_FIRST:
        return long_ns;
    case STYLE_STEADY:
        return between(of_site, 4 * SHORTEST_NS, MIN(most, STEADY_NS));
    case STYLE_FADING:
        return MAX(long_ns / occasion->visit, MIN(most, SHORT_NS));
    case STYLE_SINGLE:
        return between(of_visit, SHORTEST_NS, most);
    case STYLE_PRIORITY:
        if (is_lock_point(occasion->name.point))
            return between(of_visit, 4 * SHORT_NS, MIN(most, STEADY_NS));
        return between(of_visit, SHORTEST_NS, MIN(most, SHORT_NS));
    default:
        return between(of_visit, 128, MIN(most, noise_scales[strategy->key % COUNT(noise_scales)]));
    }
}

uint64_t strategy_allows(void)
{
    uint64_t delays = spent_ns / MAX(run->max_delay_ns, 1);

    return delays < LONG_ALLOWANCE ? NEVER : (delays < SHORT_ALLOWANCE ? SHORT_NS : VERY_SHORT_NS);
}

uint64_t strategy_answer(const struct strategy *strategy, const struct choice_point *occasion,
                         uint64_t most)
{
    if (!choice_kinds[occasion->name.kind].is_time)
        return 1 + hash64(hash64(strategy->key + 1, occasion->site), occasion->visit) % most;
    return MIN(delay_for(strategy, occasion, most), strategy_allows());
}

void strategy_spend(uint64_t delay_ns)
{
    spent_ns += delay_ns;
}
