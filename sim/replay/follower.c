#include "sim/replay/follower.h"

enum {
    LOOKAHEAD = 12,      /* a few rounds of a usual loop */
    MAX_PASSED = 6,      /* a step that so many have passed is taken never to come */
    COMPARED_STEPS = 48, /* of two threads, to tell how alike they are */
};

static bool is_like(const struct step *a, const struct step *b)
{
    return a->kind == b->kind && a->queue == b->queue;
}

static uint64_t likeness(const struct script *recorded, size_t a, const struct script *replayed,
                         size_t b)
{
    uint64_t score = 0;

    for (int i = 0; i < COMPARED_STEPS && a != NO_STEP && b != NO_STEP; i++) {
        const struct step *left = &recorded->steps[a], *right = &replayed->steps[b];

        if (left->kind != right->kind)
            break;
        score += 1 + is_like(left, right) + (left->result == right->result);
        a = left->next;
        b = right->next;
    }
    return score;
}

struct pairing {
    uint64_t score;
    size_t recorded, replayed;
};

static int best_first(const void *left, const void *right)
{
    const struct pairing *a = left, *b = right;

    if (a->score != b->score)
        return a->score < b->score ? 1 : -1;
    return a->recorded != b->recorded ? (a->recorded > b->recorded) - (a->recorded < b->recorded)
                                      : (a->replayed > b->replayed) - (a->replayed < b->replayed);
}

uint32_t *cast_threads(const struct script *recorded, const struct script *replayed)
{
    uint32_t *cast = xzalloc((recorded->actor_count + 1) * sizeof(*cast));
    bool *is_cast = xzalloc(replayed->actor_count + 1);
    struct pairing *pairs = NULL;
    size_t count = 0;

    for (size_t i = 0; i < recorded->actor_count && !recorded->lacks_start; i++) {
        for (size_t j = 0; j < replayed->actor_count && !replayed->lacks_start; j++) {
            const struct actor *a = &recorded->actors[i], *b = &replayed->actors[j];
            uint64_t score =
                a->host == b->host ? likeness(recorded, a->first, replayed, b->first) : 0;

            if (score)
                APPEND(pairs, count, (struct pairing){score, i, j});
        }
    }
    if (count)
        qsort(pairs, count, sizeof(*pairs), best_first);
    for (size_t i = 0; i < count; i++) {
        if (cast[pairs[i].recorded] || is_cast[pairs[i].replayed])
            continue;
        cast[pairs[i].recorded] = replayed->actors[pairs[i].replayed].thread;
        is_cast[pairs[i].replayed] = true;
    }
    free(pairs);
    free(is_cast);
    return cast;
}

static struct player *give_part(struct follower *follower, size_t actor, uint32_t thread)
{
    struct player *player = &follower->players[actor];

    player->thread = thread;
    map_put(&follower->by_thread, hash64(follower->script->actors[actor].host, thread), player);
    return player;
}

static uint64_t serial_key(const struct step *step)
{
    return hash64(hash64(step->host, step->kind), step->serial);
}

void follower_start(struct follower *follower, const struct script *script, const uint32_t *cast)
{
    *follower =
        (struct follower){script, xzalloc((script->actor_count + 1) * sizeof(struct player)),
                          xzalloc(script->count + 1)};
    for (size_t i = 0; i < script->actor_count; i++) {
        follower->players[i] = (struct player){
            .cursor = script->lacks_start ? NO_STEP : script->actors[i].first, .latest = NO_STEP};
        if (cast && cast[i])
            give_part(follower, i, cast[i]);
    }
    for (size_t i = script->first_timed; i < script->count && script->lacks_start; i++)
        if (script->steps[i].serial)
            map_put(&follower->by_serial, serial_key(&script->steps[i]), &script->steps[i]);
}

void follower_free(struct follower *follower)
{
    free(follower->players);
    free(follower->matches);
    map_clear(&follower->by_thread);
    map_clear(&follower->by_serial);
}

/* A call of rdma_cm makes other calls, whose steps come before its own. */
static bool may_nest(uint32_t kind)
{
    return starts_with(event_rows[kind].name, "rdma_");
}

struct player *follower_player(struct follower *follower, uint32_t host, uint32_t thread,
                               uint32_t kind)
{
    const struct script *script = follower->script;
    struct player *player = map_get(&follower->by_thread, hash64(host, thread));

    for (size_t i = 0; !player && kind && i < script->actor_count && !script->lacks_start; i++) {
        uint32_t first = script->steps[script->actors[i].first].kind;

        if (script->actors[i].host == host && !follower->players[i].thread &&
            (first == kind || (first && may_nest(first) && may_nest(kind))))
            player = give_part(follower, i, thread);
    }
    return player;
}

static size_t look_ahead(const struct follower *follower, const struct player *player,
                         const struct step *like, bool any_queue)
{
    const struct step *steps = follower->script->steps;
    size_t at = player->cursor;

    for (int i = 0; i < LOOKAHEAD && at != NO_STEP; i++, at = steps[at].next)
        if (!follower->matches[at] && steps[at].kind == like->kind &&
            (any_queue || is_like(&steps[at], like)))
            return at;
    return NO_STEP;
}

size_t follower_expects(const struct follower *follower, const struct player *player, uint32_t kind)
{
    if (player->cursor == NO_STEP || !follower->script->steps[player->cursor].kind ||
        may_nest(kind))
        return player->cursor;
    return look_ahead(follower, player, &(struct step){.kind = kind}, true);
}

static struct player *join_at_serial(struct follower *follower, const struct step *step)
{
    const struct script *script = follower->script;
    const struct step *recorded =
        step->serial ? map_get(&follower->by_serial, serial_key(step)) : NULL;

    for (size_t i = 0; recorded && i < script->actor_count; i++) {
        if (script->actors[i].host != recorded->host ||
            script->actors[i].thread != recorded->thread || follower->players[i].thread)
            continue;
        follower->players[i].cursor = (size_t)(recorded - script->steps);
        return give_part(follower, i, step->thread);
    }
    return NULL;
}

size_t follower_take(struct follower *follower, const struct step *step)
{
    const struct step *steps = follower->script->steps;
    struct player *player = follower_player(follower, step->host, step->thread, step->kind)
                                ?: join_at_serial(follower, step);

    if (!player)
        return NO_STEP;

    size_t at = look_ahead(follower, player, step, false);

    if (at == NO_STEP && steps[player->cursor].kind == step->kind)
        at = player->cursor;
    player->latest = at == player->cursor ? at : NO_STEP;
    player->points = 0;
    if (at == NO_STEP)
        return at;
    follower->matches[at] =
        at == player->cursor && is_like(&steps[at], step) && steps[at].result == step->result
            ? STEP_SAME
            : STEP_LIKE;
    player->passed = at == player->cursor ? 0 : player->passed + 1;
    /* The actor's last step matches no call, so the cursor stops there. */
    while (steps[player->cursor].kind && (follower->matches[player->cursor] ||
                                          (player->passed > MAX_PASSED && player->cursor < at)))
        player->cursor = steps[player->cursor].next;
    return at;
}

struct progress follow_run(const struct script *recorded, const struct script *replayed)
{
    struct progress progress = {.parted = recorded->count - MIN(recorded->count, 1)};
    uint32_t *cast = cast_threads(recorded, replayed);
    struct follower follower;

    follower_start(&follower, recorded, cast);
    for (size_t i = 0; i < replayed->count && replayed->steps[i].kind; i++) {
        size_t at = follower_take(&follower, &replayed->steps[i]);

        if (at != NO_STEP && follower.matches[at] == STEP_SAME)
            progress.last_alike = i;
        if (at == recorded->first_timed)
            progress.lead_ns = replayed->steps[i].true_ns;
    }
    for (size_t i = recorded->count; i-- > recorded->first_timed;) {
        progress.score += follower.matches[i];
        if (recorded->steps[i].kind && follower.matches[i] != STEP_SAME)
            progress.parted = i;
    }
    follower_free(&follower);
    free(cast);
    return progress;
}

uint64_t count_shared_calls(const struct script *recorded, const struct script *replayed)
{
    struct map unmatched = {0};
    uint64_t count = 0;

    for (const struct script *script = recorded; script;
         script = script == recorded ? replayed : NULL) {
        for (size_t i = 0; i < script->count && script->steps[i].kind; i++) {
            uint64_t key = hash64(script->steps[i].kind, script->steps[i].result);
            uintptr_t left = (uintptr_t)map_get(&unmatched, key);
            bool is_shared = script == replayed && left;

            map_put(&unmatched, key, (void *)(script == recorded ? left + 1 : left - is_shared));
            count += is_shared;
        }
    }
    map_clear(&unmatched);
    return count;
}
