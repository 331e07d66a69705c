#include "shim/sim/process/loops.h"

#include "shim/sim/process/process.h"

enum {
    /* Each SIGTRAP searches them all. A loop that finds no room is left to the watchdog. */
    MAX_BREAKPOINTS = 2 * MAX_JUMPS,

    /* A LOOP_UNKNOWN is stepped after so many rounds with no call, or dropped after so many hits.
     */
    ROUNDS_BEFORE_STEPS = 3,
    UNKNOWN_CREDIT = 256,
    /* Its neighbours within so many bytes may be in the same loop, and would end the stepping. */
    NEIGHBOUR_BYTES = 256,

    /* A LOOP_PURE is dropped after so many hits with no idle round. They cost what a proof does. */
    PURE_CREDIT = 2048,

    /* A jump that other code shares is dropped after so many hits that were not the loop's. */
    FIRST_SHARED_CREDIT = 1 << 18,
    SHARED_CREDIT = 1 << 12,

    /* An endless loop has no count to use up, so in a quiet run a few thousand rounds will do. */
    WEIGHT_HOPELESS = 32 * WEIGHT_TRAPPED,
};

enum state { SET, LIFTED, DROPPED };

static struct breakpoint {
    struct loop_jump jump;
    enum state state;
    uint32_t credit;
    bool stepped; /* it has been, when it first ran out */
} breakpoints[MAX_BREAKPOINTS];

static size_t breakpoint_count;
static bool some_lifted;

#define EACH_BREAKPOINT(it) \
    for (struct breakpoint *it = breakpoints; it < breakpoints + breakpoint_count; it++)

struct comparison {
    const struct loop_jump *jump;
    uint8_t first;
    bool same;
};

static void compare_code(void *data)
{
    struct comparison *comparison = data;
    const volatile uint8_t *code = (const uint8_t *)comparison->jump->address;
    bool same = code[0] == comparison->first;

    for (size_t i = 1; i < comparison->jump->length; i++)
        same &= code[i] == comparison->jump->code[i];
    comparison->same = same;
}

/* The code may have been unloaded, or generated anew. */
static bool code_is(const struct loop_jump *jump, uint8_t first)
{
    struct comparison comparison = {jump, first};

    return try_access(compare_code, &comparison) && comparison.same;
}

static void set_state(struct breakpoint *breakpoint, enum state state)
{
    const struct loop_jump *jump = &breakpoint->jump;

    if (state == SET && !code_is(jump, BREAKPOINT) &&
        !(code_is(jump, jump->code[0]) && patch_byte(jump->address, BREAKPOINT)))
        state = DROPPED;
    else if (state != SET && breakpoint->state == SET && code_is(jump, BREAKPOINT))
        patch_byte(jump->address, jump->code[0]);
    breakpoint->state = state;
}

static uint32_t first_credit(const struct loop_jump *jump)
{
    if (jump->kind == LOOP_PURE)
        return PURE_CREDIT;
    return jump->registers ? FIRST_SHARED_CREDIT : UNKNOWN_CREDIT;
}

static void add(const struct loop_jump *jump)
{
    struct breakpoint *it = breakpoints;

    while (it < breakpoints + breakpoint_count && it->jump.address != jump->address)
        it++;

    bool is_new = it == breakpoints + breakpoint_count;

    if (is_new && breakpoint_count == MAX_BREAKPOINTS) {
        if (jump->kind == LOOP_NAMED)
            give_up("--yield-at: a process can have at most %d such points", MAX_BREAKPOINTS);
        return;
    }
    if (!is_new && jump->kind == LOOP_UNKNOWN)
        return;
    breakpoint_count += is_new;
    *it = (struct breakpoint){.jump = *jump, .credit = first_credit(jump)};
    set_state(it, SET);
}

void loops_set_breakpoints(void)
{
    patch_begin_batch();
    for (size_t i = 0; i < MIN(shared->jump_count, MAX_JUMPS); i++)
        add(&shared->jumps[i]);
    patch_end_batch();
    shared->jump_count = 0;
}

void loops_restore(void)
{
    if (!some_lifted)
        return;
    some_lifted = false;
    shared->running_out = false;
    EACH_BREAKPOINT(it)
    if (it->state == LIFTED)
        set_state(it, SET);
}

static void spend_credit(struct breakpoint *breakpoint)
{
    if (!--breakpoint->credit)
        set_state(breakpoint, DROPPED);
}

static enum loop_hit on_unknown(struct breakpoint *breakpoint, bool goes_on)
{
    static uint64_t progress, rounds;

    rounds = goes_on && progress == shared->progress ? rounds + 1 : 0;
    progress = shared->progress;
    spend_credit(breakpoint);
    if (rounds < ROUNDS_BEFORE_STEPS)
        return HIT_DONE;
    rounds = 0;
    EACH_BREAKPOINT(it)
    if (it->jump.kind == LOOP_UNKNOWN &&
        it->jump.address - breakpoint->jump.address + NEIGHBOUR_BYTES <= 2UL * NEIGHBOUR_BYTES)
        set_state(it, DROPPED);
    return HIT_STEP_UNKNOWN;
}

/*
 * The same code may also do real work, so only a round that changed no register counts as idle.
 * Other rounds may still be part of a wait, which the watchdog sees only without the breakpoint.
 */
static void on_pure(struct breakpoint *breakpoint, const ucontext_t *context, bool goes_on)
{
    uint64_t hash = goes_on ? cpu_hash_registers(context) : 0;
    bool idle = hash && hash == self->spin_hash;

    self->spin_hash = hash;
    if (idle) {
        breakpoint->credit = PURE_CREDIT;
        idle_poll(IDLE_SPUN, WEIGHT_TRAPPED);
    } else {
        spend_credit(breakpoint);
        vtime_spend(POLL_NS);
    }
}

/* By now a backoff has reached its maximum, so stepping may prove that the loop has no end. */
static enum loop_hit let_run_out(struct breakpoint *breakpoint)
{
    bool stepped = breakpoint->stepped || breakpoint->jump.kind != LOOP_BRIEF;

    EACH_BREAKPOINT(it)
    if (it->state == SET && (it->jump.kind == LOOP_BRIEF ||
                             (it->jump.kind == LOOP_BOUNDED && shared->nothing_will_come)))
        set_state(it, LIFTED);
    some_lifted = breakpoint->stepped = true;
    shared->running_out = shared->nothing_will_come;
    return stepped ? HIT_DONE : HIT_STEP_RUNNING_OUT;
}

static enum loop_hit on_round(struct breakpoint *breakpoint)
{
    enum loop_kind kind = breakpoint->jump.kind;
    bool is_shared = breakpoint->jump.registers;

    if (idle_loop_may_run_out(kind))
        return let_run_out(breakpoint);
    if (is_shared) { /* other threads may run meanwhile, and need not pay for the breakpoint */
        breakpoint->credit = SHARED_CREDIT;
        set_state(breakpoint, DROPPED);
    }
    if (kind == LOOP_ENDLESS)
        idle_poll(IDLE_SPUN, shared->quiet ? WEIGHT_HOPELESS : WEIGHT_TRAPPED);
    else
        idle_counted_round(kind);
    if (is_shared)
        set_state(breakpoint, SET);
    return HIT_DONE;
}

static enum loop_hit on_hit(struct breakpoint *breakpoint, ucontext_t *context)
{
    const struct loop_jump *jump = &breakpoint->jump;
    bool goes_on = cpu_emulate_jump(context, jump) != jump->falls;

    if (jump->kind == LOOP_UNKNOWN)
        return on_unknown(breakpoint, goes_on);
    if (jump->kind == LOOP_PURE)
        on_pure(breakpoint, context, goes_on);
    else if (jump->registers &&
             (!goes_on || hash_some_registers(context->uc_mcontext.gregs, jump->registers) !=
                              jump->registers_hash))
        spend_credit(breakpoint);
    else if (!goes_on && jump->kind != LOOP_NAMED)
        vtime_spend(POLL_NS);
    else if (!goes_on)
        timeslice_note_work();
    else if (!jump->only_leaves)
        return on_round(breakpoint);
    return HIT_DONE;
}

enum loop_hit loops_on_breakpoint(ucontext_t *context)
{
    EACH_BREAKPOINT(it)
    if (it->state == SET && cpu_is_at_breakpoint(context, it->jump.address))
        return on_hit(it, context);
    return HIT_NONE;
}
