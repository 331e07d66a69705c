#include "sim/os/x86_64/spin.h"

#include "sim/os/handoff.h"
#include "sim/os/memory.h"
#include "sim/os/x86_64/decode.h"
#include "sim/os/x86_64/loops.h"

enum {
    /* An interpreter needs thousands of steps for one round. Each failure allows the next more. */
    FIRST_STEP_LIMIT = 64,
    LAST_STEP_LIMIT = 4096,
    STATUS_FLAGS = 0xcd5, /* CF, PF, AF, ZF, SF, DF and OF */
    /* Proofs are spaced out so that they slow a long computation by a fifth at most. */
    PROOF_SPACING = 5,
};

#define STEP_WALL_NS (30 * MICROSECOND) /* what one step costs */
#define WARNING_TIMEOUT_NS (3 * SECOND) /* until the user is told of an unproved loop */
#define PREEMPTED_NS (4 * MILLISECOND)  /* about what it takes the watchdog to notice */

/* Memory that a cycle touches, and what it holds. */
struct operand {
    struct access access;
    uint8_t bytes[MAX_ACCESS_BYTES];
};

struct cycle {
    struct operand *operands;
    size_t operand_count;
};

struct cpu_hash {
    uint64_t address, hash;
};

/* One attempt at a proof. */
struct attempt {
    struct cpu_hash first, lowest;
    uint64_t fs_base;
    size_t steps;
    bool proved;
    struct cycle cycle;
    struct back_edge edge;
    uint64_t edge_stack;
};

struct spin_proof {
    struct attempt attempt;
    size_t step_limit;
    unsigned failures;        /* since the thread's last call */
    uint64_t next_attempt_ns; /* in real time since that call */
    uint64_t last_jump;       /* that seemed to close the loop, or 0 */
    bool warned;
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

    proof->failures = 0;
    proof->next_attempt_ns = proof->last_jump = 0;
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

    if (stuck_cpu_ns < proof->next_attempt_ns)
        return;
    proof->step_limit =
        proof->failures ? MIN(2 * proof->step_limit, LAST_STEP_LIMIT) : FIRST_STEP_LIMIT;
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

    for (size_t i = 0; i < cycle->operand_count; i++) {
        const struct access *known = &cycle->operands[i].access;

        if (known->address == access.address && known->length >= access.length)
            return true;
    }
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

/* The jump that closes the loop is the widest one of the outermost function. */
static void note_edge(struct attempt *attempt, struct back_edge edge, uint64_t stack)
{
    uint64_t width = edge.address - edge.target,
             best = attempt->edge.address - attempt->edge.target;

    if (!edge.address || stack < attempt->edge_stack ||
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
    note_edge(attempt, instruction.edge, (uint64_t)cpu->registers[REG_RSP]);
    return true;
}

enum spin_order spin_step(struct thread *thread, bool first)
{
    const struct run *run = run_of(thread);
    const struct cpu_state *cpu = &run->os->shared->cpu;
    struct spin_proof *proof = run->os->spin_proof;
    struct attempt *attempt = &proof->attempt;
    struct cpu_hash state = hash_cpu(cpu);

    if (first) {
        free(attempt->cycle.operands);
        *attempt = (struct attempt){.first = state, .lowest = state, .fs_base = cpu->fs_base};
    } else if (!attempt->proved && same_state(state, attempt->first)) {
        attempt->proved = operands_unchanged(thread->process, &attempt->cycle);
    }
    if (attempt->proved)
        return same_state(state, attempt->lowest) ? SPIN_PROVED : SPIN_STEP;
    if (state.address < attempt->lowest.address ||
        (state.address == attempt->lowest.address && state.hash < attempt->lowest.hash))
        attempt->lowest = state;
    if (attempt->steps++ < proof->step_limit && note_instruction(attempt, thread->process, cpu))
        return SPIN_STEP;
    proof->last_jump = attempt->edge.address ?: proof->last_jump;
    return run->config->preempt ? SPIN_PREEMPTED : SPIN_RESUME;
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

    *cycle = attempt->cycle;
    attempt->cycle = (struct cycle){0};
    for (struct operand *it = cycle->operands; it < cycle->operands + cycle->operand_count; it++)
        peek(thread->process, it->access.address, it->bytes, it->access.length);
    thread->reply.spin_order = SPIN_PROVED;
    if (may_plant(attempt, thread->process))
        thread->reply.back_edge = attempt->edge;
    thread_spin(thread);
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
