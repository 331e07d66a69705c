#include "sim/core/choices.h"

#include "sim/core/journal.h"

static struct strategy_state state;
static struct map counts;

bool choices_are_made(void)
{
    return (run->seed && !run->calm) || run->choices.count;
}

const struct strategy *choices_strategy(void)
{
    return &state.strategy;
}

void choices_start(void)
{
    state = (struct strategy_state){strategy_for_seed(run->recorded || run->calm ? 0 : run->seed),
                                    run->max_delay_ns, run->recoverable};
    shared->strategy = state.strategy;
    shared->choosing = choices_are_made();
    for (size_t i = 0; i < run->choices.count; i++) {
        struct choice_name name = run->choices.rows[i].name;
        uint64_t bit = forced_filter_bit(thread_key(name.host, name.who), name.kind == CHOICE_AFTER,
                                         name.point, name.ordinal);

        if (choice_kinds[name.kind].owner == OF_THREAD)
            shared->forced_filter[bit / 8] |= (uint8_t)(1 << bit % 8);
    }
}

static uint64_t count_up(uint64_t key)
{
    uintptr_t count = (uintptr_t)map_get(&counts, key) + 1;

    map_put(&counts, key, (void *)count);
    return count;
}

static uint64_t seeded(struct choice_point *occasion, uint64_t most)
{
    enum choice kind = occasion->name.kind;

    if (!strategy_varies(&state, kind) || now() < run->calm_until_ns)
        return 0;
    /* So no two seeds are the same run. */
    if (kind == CHOICE_START)
        return 1 + hash64(state.strategy.key, occasion->name.host) % MIN(most, MILLISECOND);
    if (occasion->favourite)
        return MIN(occasion->favourite - 1,
                   choice_kinds[kind].is_time ? strategy_delay_limit(&state) : most);
    /* The preload has done the picking for a thread's own choices. */
    if (choice_kinds[kind].owner != OF_THREAD) {
        occasion->site = hash64(hash64(occasion->name.host, kind), occasion->site);
        occasion->visit = count_up(occasion->site);
        if (!strategy_picks(&state.strategy, occasion->site, occasion->visit))
            return 0;
    }
    return occasion->visit ? strategy_value(&state, kind, occasion->name.point, occasion->site,
                                            occasion->visit, most)
                           : 0;
}

uint64_t choice_answer(struct choice_point *occasion, uint64_t most)
{
    if (!most || !choices_are_made())
        return 0;
    if (!occasion->name.ordinal)
        occasion->name.ordinal = count_up(choice_key(occasion->name));

    struct forced_choice *pin = forced_find(&run->choices, occasion->name);

    occasion->seeded = !pin;
    if (!pin)
        return seeded(occasion, most);
    pin->used = true;
    return MIN(pin->value, most);
}

void choice_note(const struct choice_point *occasion, uint64_t value, const struct thread *thread,
                 uint32_t stack)
{
    char text[CHOICE_TEXT_BYTES];
    struct event *event = EVENT(choice, text, .value = value);

    choice_name_write(occasion->name, text);
    event->stack = stack;
    if (thread)
        journal_by(thread, event);
    else
        journal_at(&hosts[occasion->name.host - 1], event);
    if (choice_kinds[occasion->name.kind].is_time)
        state.spent_ns += value;
}

uint64_t choose(const struct host *host, enum choice kind, uint64_t sort, uint64_t most)
{
    struct choice_point occasion = {{kind, host->number}, .site = sort};
    uint64_t value = choice_answer(&occasion, most);

    if (value)
        choice_note(&occasion, value, NULL, 0);
    return value;
}

size_t choices_unused(void)
{
    size_t count = 0;

    for (size_t i = 0; i < run->choices.count; i++)
        count += !run->choices.rows[i].used;
    return count;
}
