#include "sim/replay/prompter.h"

/* What must be there for a step comes this long before it. It is below the spacing of steps. */
#define CQE_MARGIN_NS (2 * MICROSECOND)
#define MESSAGE_MARGIN_NS (6 * MICROSECOND)

/* A call takes some virtual time itself, so a step that is only this late does not slip. */
#define TOLERANCE_NS (3 * MICROSECOND)

static struct prompter *started(struct run_guide *guide)
{
    struct prompter *prompter = CONTAINER_OF(guide, struct prompter, guide);

    if (prompter->follower.script)
        return prompter;
    follower_start(&prompter->follower, prompter->script, prompter->cast);
    prompter->has_offset = prompter->lead_ns;
    prompter->offset_ns =
        (int64_t)(prompter->lead_ns - prompter->script->steps[prompter->first_step].time_ns);
    return prompter;
}

static bool is_timed(const struct prompter *prompter, size_t step)
{
    return step != NO_STEP && step >= prompter->first_step;
}

static struct way way_of(const struct prompter *prompter, size_t step)
{
    return prompter->ways[step - prompter->script->first_timed];
}

static void on_event(struct run_guide *guide, const struct event *event)
{
    struct prompter *prompter = started(guide);
    struct step step;

    if (!step_read(&prompter->reader, event, &step))
        return;

    size_t at = follower_take(&prompter->follower, &step);

    if (!is_timed(prompter, at))
        return;

    int64_t offset_ns = (int64_t)(event->time_ns - prompter->script->steps[at].time_ns);

    if (!prompter->has_offset || (offset_ns > prompter->offset_ns + (int64_t)TOLERANCE_NS &&
                                  prompter->follower.matches[at] == STEP_SAME))
        prompter->offset_ns = offset_ns;
    prompter->has_offset = true;
}

static bool waits_for_event(uint32_t kind)
{
    return kind == EVENT_ibv_get_cq_event || kind == EVENT_rdma_get_cm_event ||
           kind == EVENT_ibv_get_async_event;
}

/* These return the time in the script until which the choice should delay, or 0. */

/* A call that waits must begin early, since its peer may wait for what it does first. */
static uint64_t before_call(const struct prompter *prompter, size_t at, uint32_t call)
{
    const struct step *step = &prompter->script->steps[at];

    if (call == EVENT_ibv_poll_cq)
        return step->kind && (!step->was_awaited || way_of(prompter, at).polls_late) ? step->time_ns
                                                                                     : 0;
    if (step->began_ns || waits_for_event(step->kind) || waits_for_event(call))
        return step->began_ns;
    return step->time_ns;
}

static uint64_t at_point(struct prompter *prompter, struct choice_name name)
{
    const struct step *steps = prompter->script->steps;
    bool is_call = name.point < CALL_KINDS, begins_call = is_call && name.kind == CHOICE_BEFORE;
    struct player *player =
        follower_player(&prompter->follower, name.host, name.who, begins_call ? name.point : 0);

    if (!player)
        return 0;
    player->points++;
    if (is_timed(prompter, player->cursor) &&
        way_of(prompter, player->cursor).wait_point == player->points)
        return steps[player->cursor].began_ns ?: steps[player->cursor].time_ns - CQE_MARGIN_NS;
    if (begins_call) {
        size_t expected = follower_expects(&prompter->follower, player, name.point);

        /* A poll may be empty, so it cannot be taken for a later one. */
        if (is_timed(prompter, expected) &&
            (expected == player->cursor || name.point != EVENT_ibv_poll_cq))
            return before_call(prompter, expected, name.point);
    } else if (is_call && is_timed(prompter, player->latest)) {
        return steps[player->latest].time_ns;
    }
    return 0;
}

static uint64_t at_send(const struct prompter *prompter, struct choice_name name)
{
    size_t at = script_find_send(prompter->script, name.host, name.who, name.ordinal);

    if (!is_timed(prompter, at))
        return 0;

    const struct step *send = &prompter->script->steps[at];

    if (name.kind == CHOICE_SENT)
        return way_of(prompter, at).cqe_late ? send->polled_ns - CQE_MARGIN_NS : 0;
    return way_of(prompter, at).message_late && send->arrived_ns
               ? send->arrived_ns - MESSAGE_MARGIN_NS
               : 0;
}

static uint64_t at_start(const struct prompter *prompter, uint32_t host)
{
    const struct script *script = prompter->script;

    for (size_t i = 0; i < script->actor_count && !script->lacks_start; i++)
        if (script->actors[i].host == host)
            return is_timed(prompter, script->actors[i].first)
                       ? script->steps[script->actors[i].first].time_ns
                       : 0;
    return 0;
}

static uint64_t choose_delay(struct run_guide *guide, struct choice_name name, uint64_t now_ns)
{
    struct prompter *prompter = started(guide);
    uint64_t until_ns = 0;

    if (name.kind == CHOICE_BEFORE || name.kind == CHOICE_AFTER)
        until_ns = at_point(prompter, name);
    else if (name.kind == CHOICE_SENT || name.kind == CHOICE_FETCH)
        until_ns = at_send(prompter, name);
    else if (name.kind == CHOICE_START)
        until_ns = at_start(prompter, name.host);

    int64_t delay_ns = (int64_t)(until_ns - now_ns) + prompter->offset_ns;

    return until_ns && prompter->has_offset && delay_ns > 0 ? (uint64_t)delay_ns : 0;
}

struct prompter prompter_for(const struct script *script, const uint32_t *cast, struct way *ways)
{
    assert(script->count);
    return (struct prompter){{on_event, choose_delay}, script, cast, ways, script->first_timed};
}
