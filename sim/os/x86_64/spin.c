#include "sim/os/x86_64/spin.h"

#include "sim/os/handoff.h"
#include "sim/os/memory.h"
#include "sim/os/x86_64/loops.h"
#include "sim/os/x86_64/rounds.h"

enum {
    /* An interpreter needs thousands of steps for one round. Each failure allows the next more. */
    FIRST_STEP_LIMIT = 64,
    LAST_STEP_LIMIT = 16384,
    /* Up to here the limit doubles, and then it grows faster. */
    DOUBLING_STEP_LIMIT = 1024,
    /* A loop with a PAUSE is no computation, and one round of its backoff may be very long. */
    PAUSED_STEP_LIMIT = 1 << 16,
    FAST_GROWTH = 4,
    /* Code that only looks like a wait gets fewer steps, and few rounds unless it has a PAUSE. */
    UNKNOWN_STEP_LIMIT = 1024,
    UNKNOWN_ROUNDS = 12,
    /* A loop that runs out is stepped for so many rounds, of which the proof needs the last two. */
    RUNNING_OUT_ROUNDS = 4,
    STATUS_FLAGS = 0xcd5, /* CF, PF, AF, ZF, SF, DF and OF */
    /* Proofs are spaced out so that they slow a long computation by a fifth at most. */
    PROOF_SPACING = 5,
};

#define STEP_WALL_NS (30 * MICROSECOND) /* what one step costs */
#define WARNING_TIMEOUT_NS (3 * SECOND) /* until the user is told of an unproved loop */
/* A loop that seems to wait, but may end by itself, is given this much CPU time to do so. */
#define PAUSED_TIMEOUT_NS (100 * MILLISECOND)
#define COUNTING_TIMEOUT_NS (400 * MILLISECOND)
#define PREEMPTED_NS (4 * MILLISECOND) /* about what it takes the watchdog to notice */

/* Memory that a cycle touches, and what it holds. */
struct operand {
    struct access access;
    uint8_t bytes[MAX_ACCESS_BYTES];
};

struct cycle {
    struct operand *operands;
    size_t operand_count;
    struct map by_address; /* the greatest length that is known to start there */
};

struct cpu_hash {
    uint64_t address, hash;
};

/* One attempt at a proof. */
struct attempt {
    enum step_cause cause;
    uint64_t jump, jump_visits; /* of the breakpoint that began it */
    struct rounds rounds;
    struct cpu_hash first, lowest;
    uint64_t fs_base;
    size_t steps, step_limit;
    bool proved;
    struct cycle cycle;
    struct loop_jump edge;
    uint64_t edge_stack;
};

struct spin_proof {
    struct attempt attempt;
    size_t step_limit;
    unsigned failures;        /* since the thread's last call */
    uint64_t next_attempt_ns; /* in CPU time since that call */
    uint64_t last_jump;       /* that seemed to close the loop, or 0 */
    uint64_t stuck_ns;        /* the CPU time since that call */
    uint64_t timeout_ns;      /* of a loop that seems to wait, or 0 */
    bool paused;              /* the last attempt met a PAUSE */
    bool warned;
    struct map proved_jumps; /* for the threads that spin, by their numbers */
};

struct spin_proof *spin_proof_new(void)
{
    struct spin_proof *proof = NEW(struct spin_proof);

    proof->step_limit = FIRST_STEP_LIMIT;
    return proof;
}

void spin_reset(struct run *run)
{
    struct spin_proof *proof = run->os->spin_proof;

    if (proof->timeout_ns && proof->stuck_ns > proof->timeout_ns / 2)
        result_not_replayable(run, "a loop that seemed to wait gave up just before other threads "
                                   "would have been let in. Name it with --yield-at");
    proof->failures = 0;
    proof->paused = false;
    proof->next_attempt_ns = proof->last_jump = proof->timeout_ns = proof->stuck_ns = 0;
}

char *spin_unproved_loop(struct thread *thread)
{
    const struct spin_proof *proof = run_of(thread)->os->spin_proof;

    return proof->failures > 1 ? loop_in_words(thread, proof->last_jump) : NULL;
}

void spin_suspect(struct thread *thread, uint64_t stuck_cpu_ns)
{
    const struct os *os = run_of(thread)->os;
    struct spin_proof *proof = os->spin_proof;

    proof->stuck_ns = stuck_cpu_ns;
    if (stuck_cpu_ns < proof->next_attempt_ns)
        return;
    if (proof->paused)
        proof->step_limit = MIN(FAST_GROWTH * proof->step_limit, PAUSED_STEP_LIMIT);
    else if (!proof->failures)
        proof->step_limit = FIRST_STEP_LIMIT;
    else if (proof->step_limit < DOUBLING_STEP_LIMIT)
        proof->step_limit *= 2;
    else
        proof->step_limit = MIN(FAST_GROWTH * proof->step_limit, LAST_STEP_LIMIT);
    proof->next_attempt_ns = stuck_cpu_ns + PROOF_SPACING * proof->step_limit * STEP_WALL_NS;
    proof->failures++;
    if (stuck_cpu_ns > WARNING_TIMEOUT_NS && !proof->warned) {
        char *words = loop_in_words(thread, proof->last_jump);

        log_msg("for %lu s now, host%u thread %u %s", WARNING_TIMEOUT_NS / SECOND,
                host_of(thread)->number, thread->ordinal, words);
        free(words);
        proof->warned = true;
    }
    tgkill(thread->process->pid, thread->tid, SIGNAL_WATCHDOG(os->shared));
}

static struct cpu_hash hash_cpu(const struct cpu_state *cpu)
{
    uint64_t hash = hash64(cpu->vector_hash, (uint64_t)cpu->registers[REG_EFL] & STATUS_FLAGS);

    for (int i = 0; i < REG_RIP; i++)
        hash = hash64(hash, (uint64_t)cpu->registers[i]);
    return (struct cpu_hash){(uint64_t)cpu->registers[REG_RIP], hash};
}

static bool same_state(struct cpu_hash a, struct cpu_hash b)
{
    return a.address == b.address && a.hash == b.hash;
}

static bool operands_unchanged(const struct process *process, const struct cycle *cycle)
{
    uint8_t bytes[MAX_ACCESS_BYTES];

    for (const struct operand *operand = cycle->operands;
         operand < cycle->operands + cycle->operand_count; operand++)
        if (peek(process, operand->access.address, bytes, operand->access.length) ||
            memcmp(bytes, operand->bytes, operand->access.length) != 0)
            return false;
    return true;
}

/* Only the first sight of a place counts: it has what the place held when the attempt began. */
static bool note_access(struct cycle *cycle, const struct process *process, struct access access)
{
    struct operand operand = {.access = access};

    if ((uintptr_t)map_get(&cycle->by_address, access.address) >= access.length)
        return true;
    map_put(&cycle->by_address, access.address, (void *)(uintptr_t)access.length);
    if (peek(process, access.address, operand.bytes, access.length))
        return false;
    for (size_t i = 0; i < cycle->operand_count; i++) {
        const struct operand *known = &cycle->operands[i];

        for (uint64_t byte = 0; byte < access.length; byte++)
            if (access.address + byte - known->access.address < known->access.length)
                operand.bytes[byte] = known->bytes[access.address + byte - known->access.address];
    }
    APPEND(cycle->operands, cycle->operand_count, operand);
    return true;
}

/*
 * The jump that closes the loop is the widest one of the outermost function. It must be taken,
 * since a compiler may lay the loop's exit out before the loop.
 */
static void note_edge(struct attempt *attempt, struct loop_jump edge, uint64_t stack)
{
    uint64_t width = edge.address - edge.target,
             best = attempt->edge.address - attempt->edge.target;

    if (stack < attempt->edge_stack ||
        (stack == attempt->edge_stack &&
         (width < best || (width == best && edge.address < attempt->edge.address))))
        return;
    attempt->edge = edge;
    attempt->edge_stack = stack;
}

static bool note_instruction(struct attempt *attempt, const struct process *process,
                             const struct cpu_state *cpu)
{
    uint64_t address = (uint64_t)cpu->registers[REG_RIP];
    uint8_t code[MAX_INSTRUCTION_BYTES];
    size_t length = sizeof(code);
    struct instruction instruction;

    if (peek(process, address, code, length) &&
        peek(process, address, code, length = MIN(length, PAGE_BYTES - address % PAGE_BYTES)))
        return false;
    if (!decode(code, length, cpu->registers, attempt->fs_base, &instruction))
        return false;
    for (size_t i = 0; i < instruction.access_count; i++)
        if (!note_access(&attempt->cycle, process, instruction.accesses[i]))
            return false;
    if (jumps_back(&instruction) && jump_is_taken(instruction.jump.condition, cpu->registers))
        note_edge(attempt, instruction.jump, (uint64_t)cpu->registers[REG_RSP]);
    return rounds_add(&attempt->rounds, cpu, &instruction);
}

static void begin_attempt(struct spin_proof *proof, const struct thread *thread,
                          const struct request *request)
{
    enum step_cause cause = (enum step_cause)request->spin_step.cause;
    const struct cpu_state *cpu = &run_of(thread)->os->shared->cpu;
    struct attempt *attempt = &proof->attempt;

    free(attempt->cycle.operands);
    map_clear(&attempt->cycle.by_address);
    rounds_clear(&attempt->rounds);
    *attempt = (struct attempt){.cause = cause,
                                .jump = request->spin_step.jump,
                                .rounds.process = thread->process,
                                .first = hash_cpu(cpu),
                                .lowest = hash_cpu(cpu),
                                .fs_base = cpu->fs_base,
                                .step_limit = cause == STEP_WATCHDOG       ? proof->step_limit
                                              : cause == STEP_UNKNOWN_LOOP ? UNKNOWN_STEP_LIMIT
                                                                           : PAUSED_STEP_LIMIT};
}

static enum spin_order found_waiting(struct thread *thread, struct waiting_loop *loop,
                                     enum loop_kind kind)
{
    struct spin_proof *proof = run_of(thread)->os->spin_proof;

    for (size_t i = 0; i < loop->count; i++)
        loop->jumps[i].kind = kind;
    if (proof->attempt.cause == STEP_WATCHDOG)
        restart_for(thread, loop);
    proof->timeout_ns = 0;
    publish_loop(run_of(thread), loop);
    return SPIN_WAITS;
}

/* The watchdog's steps have proved nothing. `loop` is NULL unless they seem to be a wait. */
static enum spin_order found_unproved(struct thread *thread, struct waiting_loop *loop)
{
    const struct run *run = run_of(thread);
    struct spin_proof *proof = run->os->spin_proof;
    const struct attempt *attempt = &proof->attempt;

    proof->last_jump = attempt->edge.address ?: proof->last_jump;
    proof->paused = attempt->rounds.paused && !loop;
    if (run->config->preempt)
        return SPIN_PREEMPTED;
    if (proof->paused && attempt->step_limit < PAUSED_STEP_LIMIT)
        proof->next_attempt_ns = proof->stuck_ns + attempt->steps * STEP_WALL_NS / PROOF_SPACING;
    if (!loop || run->os->shared->running_out)
        return SPIN_RESUME;
    proof->timeout_ns = attempt->rounds.paused ? PAUSED_TIMEOUT_NS : COUNTING_TIMEOUT_NS;
    if (proof->stuck_ns >= proof->timeout_ns)
        return found_waiting(thread, loop, LOOP_BOUNDED);
    proof->next_attempt_ns = MIN(proof->next_attempt_ns, proof->timeout_ns);
    return SPIN_RESUME;
}

static bool has_had_enough(const struct attempt *attempt)
{
    if (attempt->cause == STEP_RUNNING_OUT && attempt->jump_visits > RUNNING_OUT_ROUNDS)
        return true;
    return attempt->steps >= attempt->step_limit ||
           (attempt->cause == STEP_UNKNOWN_LOOP && !attempt->rounds.paused &&
            attempt->jump_visits > UNKNOWN_ROUNDS);
}

/* For a step that has not closed a cycle. */
static enum spin_order study_step(struct thread *thread, const struct cpu_state *cpu)
{
    const struct run *run = run_of(thread);
    struct attempt *attempt = &run->os->spin_proof->attempt;
    bool by_watchdog = attempt->cause == STEP_WATCHDOG;
    struct waiting_loop loop;

    attempt->steps++;
    attempt->jump_visits += (uint64_t)cpu->registers[REG_RIP] == attempt->jump;
    if (!note_instruction(attempt, thread->process, cpu))
        return by_watchdog ? found_unproved(thread, NULL) : SPIN_RESUME;
    if (!(by_watchdog && run->config->preempt) && rounds_are_endless(&attempt->rounds, &loop))
        return found_waiting(thread, &loop, (enum loop_kind)loop.jumps[0].kind);

    bool is_last = has_had_enough(attempt);
    bool at_power_of_two = !(attempt->steps & (attempt->steps - 1));

    if (attempt->cause == STEP_UNKNOWN_LOOP &&
        (is_last || (at_power_of_two && attempt->steps >= FIRST_STEP_LIMIT)) &&
        rounds_seem_to_wait(&attempt->rounds, &loop))
        return found_waiting(thread, &loop, LOOP_BRIEF);
    if (!is_last)
        return SPIN_STEP;
    if (!by_watchdog)
        return SPIN_RESUME;
    return found_unproved(thread, rounds_seem_to_wait(&attempt->rounds, &loop) ? &loop : NULL);
}

enum spin_order spin_step(struct thread *thread, const struct request *request)
{
    const struct run *run = run_of(thread);
    const struct cpu_state *cpu = &run->os->shared->cpu;
    struct spin_proof *proof = run->os->spin_proof;
    struct attempt *attempt = &proof->attempt;
    struct cpu_hash state = hash_cpu(cpu);

    if (request->spin_step.cause != STEP_NEXT || attempt->rounds.process != thread->process)
        begin_attempt(proof, thread, request);
    else if (!attempt->proved && same_state(state, attempt->first))
        attempt->proved = operands_unchanged(thread->process, &attempt->cycle);
    if (attempt->proved)
        return same_state(state, attempt->lowest) ? SPIN_PROVED : SPIN_STEP;
    if (state.address < attempt->lowest.address ||
        (state.address == attempt->lowest.address && state.hash < attempt->lowest.hash))
        attempt->lowest = state;
    return study_step(thread, cpu);
}

/* A breakpoint in an interpreter's loop, or in generated code, would do more harm than good. */
static bool may_plant(const struct attempt *attempt, const struct process *process)
{
    struct mapping code;

    return attempt->edge.address && attempt->steps <= FIRST_STEP_LIMIT &&
           mapping_at(process, attempt->edge.address, &code) && code.inode && !code.writable &&
           !code.is_shared;
}

void spin_deschedule(struct thread *thread)
{
    const struct run *run = run_of(thread);
    struct attempt *attempt = &run->os->spin_proof->attempt;

    if (run->os->shared->guarding)
        handoff_out_of_band(thread, REPLY_EXPOSE_BUFFERS);
    if (!attempt->proved) {
        /* It may be computing, so like one that reads a clock it never counts as hung. */
        thread->reply.spin_order = SPIN_PREEMPTED;
        thread_idle(thread, IDLE_READ_CLOCK | IDLE_PREEMPTED, now(run) + PREEMPTED_NS);
        return;
    }

    struct cycle *cycle = thread->os->cycle = NEW(struct cycle);

    map_clear(&attempt->cycle.by_address);
    *cycle = attempt->cycle;
    run->os->spin_proof->timeout_ns = 0;
    attempt->cycle = (struct cycle){0};
    for (struct operand *it = cycle->operands; it < cycle->operands + cycle->operand_count; it++)
        peek(thread->process, it->access.address, it->bytes, it->access.length);
    thread->reply.spin_order = SPIN_PROVED;
    if (may_plant(attempt, thread->process)) {
        struct waiting_loop *loop = NEW(struct waiting_loop);

        *loop = (struct waiting_loop){{attempt->edge}, 1};
        loop->jumps[0].kind = LOOP_PURE;
        map_put(&run->os->spin_proof->proved_jumps, thread->number, loop);
    }
    thread_spin(thread);
}

void spin_publish_jump(const struct thread *thread)
{
    struct run *run = run_of(thread);
    struct waiting_loop *loop = map_get(&run->os->spin_proof->proved_jumps, thread->number);

    run->os->shared->jump_count = 0;
    if (!loop)
        return;
    publish_loop(run, loop);
    map_remove(&run->os->spin_proof->proved_jumps, thread->number);
    free(loop);
}

bool spin_ends(const struct thread *thread)
{
    assert(thread->state == THREAD_SPINNING);
    return !operands_unchanged(thread->process, thread->os->cycle);
}

void spin_release(struct thread *thread)
{
    assert(thread->state == THREAD_SPINNING);
    free(thread->os->cycle->operands);
    free(thread->os->cycle);
    thread->os->cycle = NULL;
}

uint64_t spin_find_address(const struct thread *thread,
                           bool (*wanted)(const struct process *process, uint64_t address))
{
    const struct cycle *cycle = thread->os->cycle;

    for (size_t i = 0; i < cycle->operand_count; i++)
        if (wanted(thread->process, cycle->operands[i].access.address))
            return cycle->operands[i].access.address;
    return 0;
}
