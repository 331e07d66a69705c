#include "sim/core/choices.h"

#include <inttypes.h>

#include "sim/core/journal.h"

/* What became of a forced choice. */
struct forced_use {
    bool came_up;
    uint64_t most_granted;
};

struct choices {
    struct strategy_state seed;
    struct map counts; /* occurrences by choice_key(), and visits by site */
    uint64_t delayed_until_ns;
    struct forced_use *uses; /* for each forced choice */
};

struct choices *choices_new(const struct run_config *config)
{
    struct choices *choices = NEW(struct choices);
    uint64_t seed = config->recorded || config->default_schedule ? 0 : config->seed;

    choices->seed = (struct strategy_state){
        .strategy = config->strategy.style ? config->strategy : strategy_for_seed(seed),
        .max_delay_ns = config->max_delay_ns,
        .loses_packets = config->recoverable};
    choices->uses = xzalloc(config->choices.count * sizeof(*choices->uses));
    return choices;
}

void choices_free(struct choices *choices)
{
    map_clear(&choices->counts);
    free(choices->uses);
    free(choices);
}

bool choices_are_made(const struct run *run)
{
    const struct run_config *config = run->config;

    return (config->seed && !config->default_schedule) || config->strategy.style ||
           config->choices.count || config->guide;
}

const struct strategy *choices_strategy(const struct run *run)
{
    return &run->choices->seed.strategy;
}

static uint64_t count_up(struct choices *choices, uint64_t key)
{
    uintptr_t count = (uintptr_t)map_get(&choices->counts, key) + 1;

    map_put(&choices->counts, key, (void *)count);
    return count;
}

static uint64_t value_from_seed(struct run *run, struct choice_point *point, uint64_t max)
{
    struct strategy_state *seed = &run->choices->seed;
    enum choice kind = point->name.kind;

    if (!strategy_varies(seed, kind) || now(run) < seed->strategy.starts_ns)
        return 0;
    if (kind == CHOICE_START)
        return strategy_start_delay(&seed->strategy, point->name.host, max);
    if (point->has_proposal)
        return MIN(MIN(point->proposal, max),
                   choice_kinds[kind].is_time ? strategy_delay_limit(seed) : NEVER);
    if (choice_kinds[kind].owner != OF_THREAD) {
        point->site = strategy_host_site(point->name.host, kind, point->site);
        point->visit = count_up(run->choices, point->site);
        if (!strategy_picks(&seed->strategy, point->site, point->visit))
            return 0;
    }
    if (!point->visit || !strategy_takes(seed, point->name.host))
        return 0;
    return strategy_value(seed, kind, point->name.point, point->site, point->visit, max);
}

uint64_t choice_value(struct run *run, struct choice_point *point, uint64_t max)
{
    if (!max || !choices_are_made(run))
        return 0;
    if (!point->name.ordinal)
        point->name.ordinal = count_up(run->choices, choice_key(point->name));

    const struct forced_choice *forced = forced_find(&run->config->choices, point->name);
    struct run_guide *guide = run->config->guide;
    uint64_t guided = guide && !forced ? guide->choose(guide, point->name, now(run)) : 0;

    point->forced = forced || guided;
    if (guided)
        return MIN(guided, max);
    if (forced) {
        struct forced_use *use = &run->choices->uses[forced - run->config->choices.rows];

        *use = (struct forced_use){true, MAX(use->most_granted, MIN(forced->value, max))};
    }

    uint64_t value = forced ? MIN(forced->value, max) : value_from_seed(run, point, max);

    assert(value <= max);
    return value;
}

void choice_record(struct run *run, const struct choice_point *point, uint64_t value,
                   struct choice_origin origin)
{
    char text[CHOICE_TEXT_BYTES];
    struct event *event = EVENT(choice, text, .value = value);

    assert(value && point->name.ordinal);
    choice_name_write(point->name, text);
    event->process = origin.process;
    event->thread = origin.thread;
    event->stack = origin.stack;
    journal_at(run_host(run, point->name.host), event);
    if (!choice_kinds[point->name.kind].is_time)
        return;
    run->choices->seed.spent_ns += value;
    run->choices->delayed_until_ns = MAX(run->choices->delayed_until_ns, now(run) + value);
}

uint64_t choices_delayed_ns(const struct run *run)
{
    return run->choices->seed.spent_ns;
}

uint64_t choices_delayed_until_ns(const struct run *run)
{
    return run->choices->delayed_until_ns;
}

uint64_t choose(const struct host *host, enum choice kind, uint64_t variant, uint64_t max)
{
    struct choice_point point = {.name = {kind, host->number}, .site = variant};
    uint64_t value = choice_value(host->run, &point, max);

    assert(choice_kinds[kind].owner == OF_HOST);
    if (value)
        choice_record(host->run, &point, value, (struct choice_origin){0});
    return value;
}

static json_t *ineffective_json(const struct forced_choice *forced, struct forced_use use)
{
    const char *unit = choice_kinds[forced->name.kind].is_time ? "ns" : "";
    char name[CHOICE_TEXT_BYTES];

    choice_name_write(forced->name, name);
    return json_pack(
        "{ss ss sI so so}", "name", name, "why", use.came_up ? "cut" : "unused", "value",
        (json_int_t)MIN(forced->value, INT64_MAX), "granted",
        use.came_up ? json_integer((json_int_t)use.most_granted) : json_null(), "message",
        use.came_up ? json_sprintf("the forced choice %s was cut from %" PRIu64 "%s to %" PRIu64
                                   "%s, the most that %s there",
                                   name, forced->value, unit, use.most_granted, unit,
                                   *unit ? "--max-delay and the device allow" : "was possible")
                    : json_sprintf("the forced choice %s never came up", name));
}

json_t *choices_ineffective(const struct run *run)
{
    const struct forced_choices *forced = &run->config->choices;
    json_t *list = json_array();

    for (size_t i = 0; !run->config->recorded && i < forced->count; i++) {
        struct forced_use use = run->choices->uses[i];

        if (use.most_granted < forced->rows[i].value)
            json_array_append_new(list, ineffective_json(&forced->rows[i], use));
    }
    return list;
}
