/*
 * Threads that spin on memory make no call. The watchdog interrupts such a thread, and it is then
 * stepped while the supervisor looks for a cycle (see sim/os/x86_64/spin.c). A loop that has been
 * proved once gets a breakpoint on its backward jump, which makes it an idle call from then on.
 */
#include <asm/prctl.h>

#include "shim/sim/guards/guards.h"

enum { MAX_EDGES = 256 };

/* In a signal frame's FXSAVE area: where the kernel's own notes lie, and the size among them. */
enum { NOTES_OFFSET = 416, NOTES_END = 512, XSTATE_SIZE_WORD = 16 };

static struct back_edge edges[MAX_EDGES];
static size_t edge_count;

static uint64_t hash_words(uint64_t hash, const void *words, size_t bytes)
{
    for (size_t i = 0; i < bytes / sizeof(uint64_t); i++)
        hash = hash64(hash, ((const uint64_t *)words)[i]);
    return hash;
}

/* The x87, SSE and later registers. The header's bits for unused parts depend on the CPU's mood. */
static uint64_t vector_hash(const ucontext_t *context)
{
    enum { XSAVE_HEADER_BYTES = 64 };
    const struct _libc_fpstate *state = context->uc_mcontext.fpregs;
    size_t rest = NOTES_END + XSAVE_HEADER_BYTES, size = state->__glibc_reserved1[XSTATE_SIZE_WORD];

    return hash_words(hash_words(0, state->_st, NOTES_OFFSET - offsetof(struct _libc_fpstate, _st)),
                      (const char *)state + rest, size > rest ? size - rest : 0);
}

void probe_abandon(ucontext_t *context)
{
    if (self->stepping)
        context->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
    self->stepping = false;
}

static bool plant(struct back_edge edge)
{
    const uint8_t breakpoint = BREAKPOINT;

    if (!edge.address || edge_count == MAX_EDGES ||
        !patch_code((void *)edge.address, &breakpoint, 1))
        return false;
    edges[edge_count++] = edge;
    return true;
}

void plant_yield_points(void)
{
    while (shared->has_yield_points) {
        struct back_edge edge = turn_ask((struct request){.kind = REQUEST_YIELD_POINT}).back_edge;

        if (!edge.address)
            return;
        if (!plant(edge))
            give_up("--yield-at: a process can have at most %d such points", MAX_EDGES);
    }
}

static void report(ucontext_t *context, bool first)
{
    greg_t *r = context->uc_mcontext.gregs;

    probe_abandon(context);
    if (in_preload((uintptr_t)r[REG_RIP]) && !in_lock_wrapper((uintptr_t)r[REG_RIP]))
        return;
    memcpy(shared->cpu.registers, r, sizeof(gregset_t));
    shared->cpu.vector_hash = vector_hash(context);
    if (first)
        RAW(SYS_arch_prctl, ARCH_GET_FS, &shared->cpu.fs_base);

    struct reply reply = turn_ask((struct request){.kind = REQUEST_SPIN_STEP, .args = {first}});

    self->stepping = reply.value == SPIN_STEP;
    if (self->stepping)
        r[REG_EFL] |= TRAP_FLAG;
    if (reply.value == SPIN_PROVED)
        plant(reply.back_edge);
}

void on_probe_signal(int signal, siginfo_t *info, void *context)
{
    if (!self->stepping && !self->passing)
        report(context, true);
}

static bool is_taken(unsigned condition, greg_t flags)
{
    bool carry = flags & 1, parity = flags >> 2 & 1, zero = flags >> 6 & 1, sign = flags >> 7 & 1,
         overflow = flags >> 11 & 1;
    const bool tests[] = {overflow,
                          carry,
                          zero,
                          carry || zero,
                          sign,
                          parity,
                          sign != overflow,
                          zero || sign != overflow};

    return condition == ALWAYS_TAKEN || tests[condition / 2] != condition % 2;
}

/* The same code may also do real work, so only a round that changed no register counts as idle. */
static void take_edge(const struct back_edge *edge, greg_t *r)
{
    uint64_t hash = 0;

    if (is_taken(edge->condition, r[REG_EFL])) {
        r[REG_RIP] = (greg_t)edge->target;
        hash = hash_words(0, r, (REG_RIP + 1) * sizeof(greg_t));
    } else {
        r[REG_RIP] = (greg_t)edge->address + edge->length;
    }

    bool idle = hash && (edge->declared || hash == self->spin_hash);

    self->spin_hash = hash;
    if (idle)
        turn_idle(IDLE_SPUN, WEIGHT_TRAPPED);
    else
        turn_spend(POLL_NS);
}

void on_trap_signal(int signal, siginfo_t *info, void *context)
{
    greg_t *r = ((ucontext_t *)context)->uc_mcontext.gregs;

    if (info->si_code == TRAP_TRACE && buffers_step_done(context))
        return;
    if (self->stepping && info->si_code == TRAP_TRACE) {
        report(context, false);
        return;
    }
    for (size_t i = 0; info->si_code == SI_KERNEL && i < edge_count; i++) {
        /* A debugger moves the thread back onto the breakpoint. */
        if ((uint64_t)r[REG_RIP] - edges[i].address <= 1) {
            take_edge(&edges[i], r);
            return;
        }
    }
    signal_pass_on(signal, info, context);
}
