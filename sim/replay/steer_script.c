/*
 * Steering by the recording's script. A few plain ways of keeping it come first. Then the search
 * varies the ways of the run that has followed the recording furthest, near where the two part.
 */
#include "sim/replay/prompter.h"
#include "sim/replay/steering.h"

enum {
    MAX_WAIT_POINT = 8,   /* further points are mostly rounds of a loop */
    MAX_VARIED_STEPS = 4, /* in one variation of the best run */
    NEAR_STEPS_LOG2 = 8,  /* how far back it looks */
    FRESH_EVERY = 3,      /* one run in so many varies all steps, to get out of a dead end */
    MIN_TIMED_STEPS = 4,  /* of the first try at a shorter end of the script */
};

struct script_search {
    const struct script *script;
    size_t way_count;
    uint32_t *cast;
    uint64_t lead_ns, random;
    struct way *best;
    struct progress best_progress;
};

static uint64_t draw(struct script_search *search, uint64_t below)
{
    return hash64(++search->random, 0) % below;
}

static struct way *copy_ways(const struct script_search *search, const struct way *ways)
{
    return memcpy(xzalloc(search->way_count * sizeof(*ways)), ways,
                  search->way_count * sizeof(*ways));
}

/* Each run may show more of the threads, so the best one gives the cast. */
static void learn_from(struct script_search *search, const struct outcome *outcome,
                       const struct way *ways)
{
    struct script replayed;

    read_script_of(outcome, &replayed);

    struct progress progress = follow_run(search->script, &replayed);

    if (!search->cast || progress.score >= search->best_progress.score) {
        struct way *kept = copy_ways(search, ways);

        free(search->cast);
        free(search->best);
        search->cast = cast_threads(search->script, &replayed);
        search->best = kept;
        search->best_progress = progress;
    }
    script_free(&replayed);
}

struct script_search *script_search_new(const struct steering *steering)
{
    const struct script *script = steering->script;
    struct script_search *search = NEW(struct script_search);

    *search = (struct script_search){script, script->count - script->first_timed};
    search->best = xzalloc((search->way_count + 1) * sizeof(*search->best));
    if (search->way_count)
        learn_from(search, &steering->latest.outcome, search->best);
    search->lead_ns = search->best_progress.lead_ns;
    search->best_progress.score = 0; /* that run had no prompter, so it says nothing of ways */
    return search;
}

void script_search_free(struct script_search *search)
{
    free(search->cast);
    free(search->best);
    free(search);
}

static struct trial prompted_trial(struct prompter *prompter)
{
    return (struct trial){
        .default_schedule = true, .max_delay_ns = MAX_PAUSE_NS, .guide = &prompter->guide};
}

static bool comes_with(struct steering *steering, struct prompter *prompter,
                       struct script_search *learner)
{
    struct trial trial = prompted_trial(prompter);
    struct outcome outcome = pool_run(steering->pool, &trial, DETAIL_TRACE);
    bool came = steering_judge(steering, &outcome);

    if (learner && !came)
        learn_from(learner, &outcome, prompter->ways);
    outcome_free(&outcome);
    return came;
}

/* The fewer steps are timed, the fewer choices the shrinker has to remove. */
static void shorten(struct steering *steering, struct prompter *prompter)
{
    size_t end = prompter->script->count - prompter->script->actor_count;

    for (size_t length = MIN_TIMED_STEPS; prompter->first_step + length < end; length *= 2) {
        struct prompter shorter = *prompter;

        shorter.first_step = end - length;
        shorter.lead_ns = 0;
        if (comes_with(steering, &shorter, NULL)) {
            *prompter = shorter;
            return;
        }
    }
}

static bool try_ways(struct steering *steering, struct script_search *search, struct way *ways)
{
    struct prompter prompter = prompter_for(search->script, search->cast, ways);
    bool came;

    prompter.lead_ns = search->lead_ns;
    if ((came = comes_with(steering, &prompter, search))) {
        struct trial trial = prompted_trial(&prompter);

        shorten(steering, &prompter);
        came = steering_adopt(steering, &trial);
    }
    free(ways);
    return came;
}

bool try_plain_script(struct steering *steering, struct script_search *search)
{
    static const struct way plain[] = {
        {0},
        {.cqe_late = true},
        {.polls_late = true},
        {.cqe_late = true, .message_late = true},
        {.wait_point = 1},
        {.wait_point = 1, .cqe_late = true},
    };

    for (size_t i = 0; i < COUNT(plain) && search->way_count && !steering->out_of_time; i++) {
        struct way *ways = copy_ways(search, search->best);

        for (size_t j = 0; j < search->way_count; j++)
            ways[j] = plain[i];
        if (try_ways(steering, search, ways))
            return true;
    }
    return false;
}

/* The survivor's mistake may show only if the kill finds each thread where it was. */
bool try_kills_in_script(struct steering *steering, struct script_search *search)
{
    if (!search->way_count || !shows_kill(steering))
        return false;

    struct prompter prompter = prompter_for(search->script, search->cast, search->best);
    struct trial trial = prompted_trial(&prompter);

    prompter.lead_ns = search->lead_ns;
    if (steering_adopt(steering, &trial) || try_kills(steering))
        return true;
    steering_undo(steering, &(struct trial){0});
    return false;
}

static struct way random_way(struct script_search *search)
{
    struct way way = {0};

    if (draw(search, 3))
        way.wait_point = (uint8_t)(1 + draw(search, 1 + draw(search, MAX_WAIT_POINT)));
    way.polls_late = draw(search, 2);
    way.cqe_late = draw(search, 2);
    way.message_late = draw(search, 2);
    return way;
}

/* Mostly just before the parting; else one of the last steps, which say how each thread ended. */
static size_t step_to_vary(struct script_search *search)
{
    size_t parted = search->best_progress.parted - search->script->first_timed;
    size_t from = draw(search, 4) ? parted : search->way_count - 1;
    size_t span = (size_t)2 << draw(search, NEAR_STEPS_LOG2);

    return from - draw(search, MIN(span, from + 1));
}

bool try_varied_script(struct steering *steering, struct script_search *search)
{
    if (!search->way_count)
        return false;

    struct way *ways = copy_ways(search, search->best);

    if (!draw(search, FRESH_EVERY)) {
        uint64_t one_in = 1 + draw(search, 4);

        for (size_t i = 0; i < search->way_count; i++)
            ways[i] = draw(search, one_in) ? (struct way){0} : random_way(search);
    } else {
        for (uint64_t left = 1 + draw(search, MAX_VARIED_STEPS); left; left--) {
            size_t step = step_to_vary(search);

            ways[step] = random_way(search);
        }
    }
    return try_ways(steering, search, ways);
}
