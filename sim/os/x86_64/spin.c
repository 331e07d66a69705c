#include "sim/os/x86_64/spin.h"

#include "sim/core/journal.h"
#include "sim/kernel/kernel.h"
#include "sim/os/memory.h"
#include "sim/os/x86_64/decode.h"
#include "sim/os/x86_64/loops.h"

enum {
    /* An interpreter needs thousands of steps for one round. Each failure allows the next more. */
    FIRST_STEP_LIMIT = 64,
    LAST_STEP_LIMIT = 4096,
    STATUS_FLAGS = 0xcd5,
};

#define STEP_WALL_NS (30 * MICROSECOND)
#define PATIENCE_NS (3 * SECOND)
#define PREEMPTED_NS (4 * MILLISECOND) /* about what it takes the watchdog to notice */

/* Memory that a cycle touches, and what it holds. */
struct spot {
    struct access access;
    uint8_t bytes[WIDEST_ACCESS];
};

struct cycle {
    struct spot *spots;
    size_t spot_count;
};

struct state {
    uint64_t address, hash;
};

static struct probe {
    struct state first, lowest;
    uint64_t fs_base;
    size_t steps;
    bool proved;
    struct cycle cycle;
    struct back_edge edge;
    uint64_t edge_stack;
} probe;

static size_t step_limit = FIRST_STEP_LIMIT, stopped_count;
static uint64_t next_probe_ns, last_jump;
static unsigned failures;

void spin_reset(void)
{
    failures = 0;
    next_probe_ns = 0;
    last_jump = 0;
}

char *spin_suspicion(struct thread *thread)
{
    return failures > 1 ? loop_in_words(thread, last_jump) : NULL;
}

void spin_suspect(struct thread *thread, uint64_t stalled_ns)
{
    static bool warned;

    if (stalled_ns < next_probe_ns)
        return;
    step_limit = MIN(FIRST_STEP_LIMIT << MIN(failures, 16), LAST_STEP_LIMIT);
    /* A long computation is slowed by a fifth at most. */
    next_probe_ns = stalled_ns + 5 * step_limit * STEP_WALL_NS;
    failures++;
    if (stalled_ns > PATIENCE_NS && !warned) {
        char *words = loop_in_words(thread, last_jump);

        log_msg("for 3 s now, host%u thread %u %s", host_of(thread)->number, thread->ordinal,
                words);
        free(words);
        warned = true;
    }
    tgkill(thread->process->pid, thread->tid, SIGNAL_WATCHDOG(shared));
}

static struct state present_state(void)
{
    uint64_t hash =
        hash64(shared->cpu.vector_hash, (uint64_t)shared->cpu.registers[REG_EFL] & STATUS_FLAGS);

    for (int i = 0; i < REG_RIP; i++)
        hash = hash64(hash, (uint64_t)shared->cpu.registers[i]);
    return (struct state){(uint64_t)shared->cpu.registers[REG_RIP], hash};
}

static bool same_state(struct state a, struct state b)
{
    return a.address == b.address && a.hash == b.hash;
}

static bool spots_unchanged(const struct process *process, const struct cycle *cycle)
{
    uint8_t bytes[WIDEST_ACCESS];

    for (const struct spot *spot = cycle->spots; spot < cycle->spots + cycle->spot_count; spot++)
        if (peek(process, spot->access.address, bytes, spot->access.length) ||
            memcmp(bytes, spot->bytes, spot->access.length) != 0)
            return false;
    return true;
}

/* Only the first sight of a place counts: it has what the place held when the probe began. */
static bool note_access(const struct process *process, struct access access)
{
    struct cycle *cycle = &probe.cycle;
    struct spot spot = {.access = access};

    for (size_t i = 0; i < cycle->spot_count; i++) {
        const struct access *known = &cycle->spots[i].access;

        if (known->address == access.address && known->length >= access.length)
            return true;
    }
    if (peek(process, access.address, spot.bytes, access.length))
        return false;
    APPEND(cycle->spots, cycle->spot_count, spot);
    return true;
}

/* The jump that closes the loop is the widest one of the outermost function. */
static void note_edge(struct back_edge edge)
{
    uint64_t stack = (uint64_t)shared->cpu.registers[REG_RSP];
    uint64_t width = edge.address - edge.target, best = probe.edge.address - probe.edge.target;

    if (!edge.address || stack < probe.edge_stack ||
        (stack == probe.edge_stack &&
         (width < best || (width == best && edge.address < probe.edge.address))))
        return;
    probe.edge = edge;
    probe.edge_stack = stack;
}

static bool note_instruction(const struct process *process, uint64_t address)
{
    uint8_t code[LONGEST_INSTRUCTION];
    size_t length = sizeof(code);
    struct instruction instruction;

    if (peek(process, address, code, length) &&
        peek(process, address, code, length = MIN(length, PAGE_BYTES - address % PAGE_BYTES)))
        return false;
    if (!decode(code, length, shared->cpu.registers, probe.fs_base, &instruction))
        return false;
    for (size_t i = 0; i < instruction.access_count; i++)
        if (!note_access(process, instruction.accesses[i]))
            return false;
    note_edge(instruction.edge);
    return true;
}

enum spin_order spin_step(struct thread *thread, bool first)
{
    struct state state = present_state();

    if (first) {
        free(probe.cycle.spots);
        probe = (struct probe){.first = state, .lowest = state, .fs_base = shared->cpu.fs_base};
    } else if (!probe.proved && same_state(state, probe.first)) {
        probe.proved = spots_unchanged(thread->process, &probe.cycle);
    }
    if (probe.proved)
        return same_state(state, probe.lowest) ? SPIN_PROVED : SPIN_STEP;
    if (state.address < probe.lowest.address ||
        (state.address == probe.lowest.address && state.hash < probe.lowest.hash))
        probe.lowest = state;
    if (probe.steps++ < step_limit && note_instruction(thread->process, state.address))
        return SPIN_STEP;
    last_jump = probe.edge.address ?: last_jump;
    return run->preempt ? SPIN_PREEMPTED : SPIN_RESUME;
}

/* A breakpoint in an interpreter's loop, or in generated code, would do more harm than good. */
static bool may_plant(const struct process *process)
{
    struct mapping code;

    return probe.edge.address && probe.steps <= FIRST_STEP_LIMIT &&
           mapping_at(process, probe.edge.address, &code) && code.inode && !code.writable &&
           !code.is_shared;
}

/* It may be computing, so like one that reads a clock it never counts as hung. */
static void preempt(struct thread *thread)
{
    thread->reply.value = SPIN_PREEMPTED;
    thread->request.args[1] = IDLE_READ_CLOCK | IDLE_PREEMPTED;
    thread->interrupted = false;
    thread_park(thread, THREAD_NAPPING, &host_of(thread)->idlers, now() + PREEMPTED_NS);
}

void spin_stop(struct thread *thread)
{
    if (shared->guarding)
        turn_errand(thread, REPLY_EXPOSE_BUFFERS);
    if (!probe.proved) {
        preempt(thread);
        return;
    }

    struct cycle *cycle = thread->cycle = NEW(struct cycle);

    *cycle = probe.cycle;
    probe.cycle = (struct cycle){0};
    for (struct spot *spot = cycle->spots; spot < cycle->spots + cycle->spot_count; spot++)
        peek(thread->process, spot->access.address, spot->bytes, spot->access.length);
    thread->reply.value = SPIN_PROVED;
    thread->reply.back_edge = may_plant(thread->process) ? probe.edge : (struct back_edge){0};
    stopped_count++;
    host_of(thread)->stopped_count++;
    thread_park(thread, THREAD_STOPPED, &host_of(thread)->idlers, NEVER);
    /* The proof is of memory as the thread saw it, before the devices caught up. */
    if (thread->behind || thread->interrupted)
        thread_ready(thread);
    thread->interrupted = false;
}

bool spin_would_end(const struct thread *thread)
{
    return !spots_unchanged(thread->process, thread->cycle);
}

void spin_release(struct thread *thread)
{
    free(thread->cycle->spots);
    free(thread->cycle);
    thread->cycle = NULL;
    stopped_count--;
    host_of(thread)->stopped_count--;
}

bool spinners_exist(void)
{
    return stopped_count;
}

uint64_t spin_watched(const struct thread *thread)
{
    const struct cycle *cycle = thread->cycle;

    for (const struct spot *spot = cycle->spots; spot < cycle->spots + cycle->spot_count; spot++)
        if (pins_hold(thread->process, spot->access.address))
            return spot->access.address;
    return 0;
}
