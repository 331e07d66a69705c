#include "shim/sim/process/preemption.h"

#include "shim/sim/guards/guards.h"
#include "shim/sim/process/armed.h"
#include "shim/sim/process/emulate.h"
#include "shim/sim/process/signals.h"
#include "shim/strategy/preemption.h"

/* Stored plans count visits by these, so they must not change. */
enum {
    /* A breakpoint rests once its hits in one epoch have cost this much. A plain hit costs 1. */
    MAX_STREAK = 64,
    /* One that comes after a call with no effect, and so probably in a loop that waits. */
    WAITING_HIT_COST = 8,
    /* One that is no visit, since no other thread and no device can reach the memory. */
    PRIVATE_HIT_COST = 32,
    /* Each rest is twice as long as the one before, up to this. */
    MAX_REST_EPOCHS = 64,
};

struct visit {
    struct armed *armed;
    uint64_t ordinal; /* among the thread's own */
    uint64_t number;  /* among the process's, if the seed may pick it; else 0 */
};

static bool is_armed;
static uint64_t epoch, last_thread;
static struct preemption_tally tally;

/* The instruction that is being stepped over. No other thread runs meanwhile. */
static struct step {
    struct visit visit;
    uint64_t mask;
} step;

static void arm_range(uint64_t start, uint64_t length)
{
    supervisor_request_masked(
        (struct request){.kind = REQUEST_INSTRUCTIONS, .range = {start, length}});
    armed_add(shared->instructions, MIN(shared->instruction_count, MAX_INSTRUCTION_POINTS));
}

void preemption_arm(void)
{
    if (is_armed || !shared->preempts)
        return;
    is_armed = true;
    last_thread = shared->running_thread;
    arm_range(0, UINT64_MAX);
}

void preemption_thread_starts(void)
{
    preemption_arm();
    armed_wake(NEVER);
}

void preemption_code_mapped(uint64_t start, uint64_t length)
{
    if (!is_armed)
        return;
    armed_forget(start, length);
    arm_range(start, length);
}

void preemption_end_epoch(void)
{
    if (is_armed)
        armed_wake(++epoch);
}

void preemption_thread_resumes(void)
{
    if (!is_armed || last_thread == shared->running_thread)
        return;
    last_thread = shared->running_thread;
    preemption_end_epoch();
}

void preemption_make_way(uintptr_t address)
{
    struct armed *armed = armed_at(address);

    if (armed)
        armed_rest(armed, epoch + 1);
}

static bool touches_pinned(const struct instruction_point *point, const ucontext_t *context)
{
    for (size_t i = 0; i < MIN(point->operand_count, COUNT(point->operands)); i++) {
        uint64_t address = operand_address(point, i, context->uc_mcontext.gregs);

        if (address >= shared->pinned_start && address < shared->pinned_end)
            return true;
    }
    return false;
}

/* The preload and rdma-core call functions that the program may have replaced, such as malloc(). */
static bool runs_for_preload(const ucontext_t *context)
{
    return current.call || self->awaits_reply ||
           cpu_sp(context) - (uintptr_t)self->stack < THREAD_STACK_BYTES;
}

static void account_for_hit(struct armed *armed, bool is_visit)
{
    if (armed->streak_epoch != epoch || !armed->streak) {
        armed->streak = 0;
        armed->streak_epoch = epoch;
        armed->last_hit_ns = shared->now_ns;
    }
    if (!is_visit)
        armed->streak += PRIVATE_HIT_COST;
    else
        armed->streak += armed->last_hit_ns == shared->now_ns ? 1 : WAITING_HIT_COST;
    armed->last_hit_ns = shared->now_ns;
    tally.hits++;
    if (armed->point.seeded)
        armed->point.seeded = strategy_keeps_armed(&shared->strategy, ++armed->hits, &tally);
    if (!armed->point.seeded && !armed->point.forced) {
        armed_drop(armed);
    } else if (armed->streak >= MAX_STREAK) {
        armed->rest_epochs = MIN(MAX(2 * armed->rest_epochs, 1), MAX_REST_EPOCHS);
        armed_rest(armed, epoch + armed->rest_epochs);
    }
}

/* A call has no second side, so there both of the seed's come before it. */
static bool is_picked(const struct visit *visit, enum side side)
{
    const struct instruction_point *point = &visit->armed->point;

    for (enum side drawn = 0; visit->number && drawn < SIDES; drawn++)
        if ((point->is_call ? SIDE_BEFORE : drawn) == side &&
            strategy_picks_instruction(&shared->strategy, drawn, point->site, visit->number,
                                       &tally))
            return true;
    return false;
}

static bool may_delay(const struct visit *visit, enum side side)
{
    const struct instruction_point *point = &visit->armed->point;

    return visit->ordinal && !(side == SIDE_AFTER && point->is_call) &&
           (is_picked(visit, side) || point_may_be_forced(side, point->number, visit->ordinal));
}

/* The stack is unwound meanwhile, and on either side it shows the instruction itself. */
static void reach(const struct visit *visit, enum side side, ucontext_t *context)
{
    struct instruction_point *point = &visit->armed->point;
    uintptr_t pc = cpu_pc(context);

    if (!may_delay(visit, side))
        return;

    bool picked = is_picked(visit, side);
    struct request request = {.kind = REQUEST_POINT,
                              .point = {.side = side,
                                        .point = point->number,
                                        .ordinal = visit->ordinal,
                                        .visit = picked ? visit->number : 0,
                                        .site = point->site}};

    tally.picks += picked;
    cpu_set_pc(context, point->address);

    bool was_forced = supervisor_request(request).value;

    cpu_set_pc(context, pc);
    if (was_forced && point->forced && point->forced < FORCED_EVERY_TIME)
        point->forced--;
    buffers_protect();
}

/* No handler of the program's may run while the breakpoint is out. */
static void begin_step(const struct visit *visit, ucontext_t *context)
{
    const struct armed *armed = visit->armed;

    step = (struct step){.visit = *visit, .mask = *context_mask(context)};
    patch_begin_batch();
    if (armed->state == ARMED_SET && !patch_byte(armed->point.address, armed->point.code[0]))
        give_up("cannot step over a breakpoint: /proc/self/mem cannot be opened or written");
    *context_mask(context) |= HANDLER_MASK;
    cpu_set_single_step(context, true);
}

static struct visit end_step(ucontext_t *context)
{
    struct visit visit = step.visit;

    if (visit.armed->state == ARMED_SET)
        patch_byte(visit.armed->point.address, BREAKPOINT);
    patch_end_batch();
    *context_mask(context) = step.mask;
    cpu_set_single_step(context, false);
    step.visit.armed = NULL;
    return visit;
}

bool preemption_on_breakpoint(ucontext_t *context)
{
    /* A debugger moves the PC back onto the breakpoint. */
    struct armed *armed =
        armed_at(cpu_pc(context) - 1) ?: (shared->debugged ? armed_at(cpu_pc(context)) : NULL);
    struct visit visit = {armed};

    if (!armed)
        return false;
    cpu_set_pc(context, armed->point.address);
    if (step.visit.armed) { /* in the handler of a fault that the stepped instruction has raised */
        armed_rest(armed, epoch + 1);
        return true;
    }
    if (!runs_for_preload(context)) {
        bool is_visit = has_threads || touches_pinned(&armed->point, context);

        visit.ordinal = is_visit ? armed_count_visit(armed) : 0;
        if (is_visit && armed->point.seeded && shared->now_ns >= shared->strategy.starts_ns)
            visit.number = ++armed->visits;
        account_for_hit(armed, is_visit);
        reach(&visit, SIDE_BEFORE, context);
    }
    if (armed->state != ARMED_SET && !may_delay(&visit, SIDE_AFTER))
        return true;
    if (emulate_instruction(context, armed->point.code))
        reach(&visit, SIDE_AFTER, context);
    else
        begin_step(&visit, context);
    return true;
}

bool preemption_step_done(ucontext_t *context)
{
    if (!step.visit.armed)
        return false;

    struct visit visit = end_step(context);

    reach(&visit, SIDE_AFTER, context);
    return true;
}

/* The program's handler may look at the instruction, or have it tried again. */
void preemption_abandon_step(ucontext_t *context)
{
    if (step.visit.armed)
        armed_rest(end_step(context).armed, epoch + 1);
}
