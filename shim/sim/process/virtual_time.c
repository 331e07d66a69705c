#include "shim/sim/process/virtual_time.h"

#include "shim/sim/process/handoff.h"
#include "shim/sim/process/loops.h"
#include "shim/sim/process/preemption.h"
#include "shim/sim/process/thread.h"

void vtime_advance(uint64_t cost_ns)
{
    shared->progress++;
    shared->now_ns += cost_ns;
    if (shared->now_ns >= shared->deadline_ns)
        supervisor_request_masked((struct request){.kind = REQUEST_YIELD});
}

void timeslice_shorten(void)
{
    shared->deadline_ns = MIN(shared->deadline_ns, shared->now_ns + MIN_TIMESLICE_NS);
}

void timeslice_note_work(void)
{
    shared->worked = true;
    if (shared->others_poll)
        shared->deadline_ns = MIN(shared->deadline_ns, shared->now_ns + RECHECK_NS);
}

void vtime_spend(uint64_t cost_ns)
{
    /* The deadline of a quiet run was set for a thread that only polls. */
    if (shared->quiet)
        timeslice_shorten();
    shared->quiet = shared->nothing_will_come = false;
    loops_restore();
    preemption_end_epoch();
    self->idle_run = (struct idle_run){0};
    self->like_sleeps = 0;
    vtime_advance(cost_ns);
    timeslice_note_work();
}
