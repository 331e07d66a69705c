#include "shim/sim/process/spin.h"

#include "shim/sim/guards/guards.h"
#include "shim/sim/process/process.h"
#include "shim/sim/process/signals.h"

/* Each SIGTRAP searches them all. A loop that finds no room is proved anew each time. */
enum { MAX_EDGES = 256 };

/* The back edges that have a breakpoint. */
static struct back_edge edges[MAX_EDGES];
static size_t edge_count;

void spin_stop_stepping(ucontext_t *context)
{
    if (self->stepping)
        cpu_set_single_step(context, false);
    self->stepping = false;
}

static bool add_breakpoint(struct back_edge edge)
{
    if (!edge.address || edge_count == MAX_EDGES || !cpu_set_breakpoint(edge.address))
        return false;
    edges[edge_count++] = edge;
    return true;
}

void spin_set_yield_points(void)
{
    while (shared->has_yield_points) {
        struct back_edge edge =
            supervisor_request((struct request){.kind = REQUEST_YIELD_POINT}).back_edge;

        if (!edge.address)
            return;
        if (!add_breakpoint(edge))
            give_up("--yield-at: a process can have at most %d such points", MAX_EDGES);
    }
}

/* A thread that reaches the preload is making a call, and so needs no proof. */
static void report_step(ucontext_t *context, bool first)
{
    spin_stop_stepping(context);
    if (in_preload(cpu_pc(context)) && !in_lock_wrapper(cpu_pc(context)))
        return;
    cpu_save_state(&shared->cpu, context, first);

    struct reply reply = supervisor_request(
        (struct request){.kind = REQUEST_SPIN_STEP, .spin_step = {.first = first}});

    self->stepping = reply.spin_order == SPIN_STEP;
    if (self->stepping)
        cpu_set_single_step(context, true);
    if (reply.spin_order == SPIN_PROVED)
        add_breakpoint(reply.back_edge);
}

void on_watchdog_signal(int signal, siginfo_t *info, void *context)
{
    if (!self->stepping && !self->open_page_count)
        report_step(context, true);
}

/* The same code may also do real work, so only a round that changed no register counts as idle. */
static void on_back_edge(const struct back_edge *edge, ucontext_t *context)
{
    uint64_t hash = cpu_emulate_jump(context, edge) ? cpu_hash_registers(context) : 0;
    bool idle = hash && (edge->kind != LOOP_PURE || hash == self->spin_hash);

    self->spin_hash = hash;
    if (idle)
        idle_poll(IDLE_SPUN, WEIGHT_TRAPPED);
    else
        vtime_spend(POLL_NS);
}

void on_trap_signal(int signal, siginfo_t *info, void *context)
{
    if (info->si_code == TRAP_TRACE && buffers_step_done(context))
        return;
    if (self->stepping && info->si_code == TRAP_TRACE) {
        report_step(context, false);
        return;
    }
    for (size_t i = 0; info->si_code == SI_KERNEL && i < edge_count; i++) {
        if (cpu_is_at_breakpoint(context, edges[i].address)) {
            on_back_edge(&edges[i], context);
            return;
        }
    }
    signal_deliver(signal, info, context);
}
