#include "shim/sim/process/handoff.h"

#include <assert.h>
#include <linux/futex.h>

#include "shim/base/stack.h"
#include "shim/sim/guards/guards.h"
#include "shim/sim/process/loops.h"
#include "shim/sim/process/preemption.h"
#include "shim/sim/process/process.h"
#include "shim/sim/process/signals.h"
#include "shim/sim/process/timeouts.h"
#include "shim/sim/runtimes/runtimes.h"

enum { RECORD_ALIGNMENT = 8 };

_Static_assert(sizeof(struct record) % RECORD_ALIGNMENT == 0, "a record's body must be aligned");
_Static_assert(OBSERVATION_BYTES < OUTBOX_BYTES, "other records need room too");

struct shared *shared;

static void unwind_for_supervisor(void *unused)
{
    shared->frame_count = stack_unwind(shared->frames);
    runtime_probe();
    shared->frame_count = runtime_extend(shared->frames, shared->frame_count, shared->callers);
}

/* False if the reply is an ordinary one. */
static bool serve_out_of_band(uint32_t slot)
{
    /* The run was stopped between this thread's wake-up and its start, and asks another. */
    if (shared->reply.slot != slot)
        return true;
    if (shared->reply.kind == REPLY_UNWIND)
        try_access(unwind_for_supervisor, NULL);
    else if (shared->reply.kind == REPLY_EXPOSE_BUFFERS)
        buffers_expose();
    else if (shared->reply.kind == REPLY_SET_BREAKPOINTS)
        loops_set_breakpoints();
    else
        return false;
    __atomic_store_n(&shared->oob_done, 1, __ATOMIC_RELEASE);
    RAW(SYS_futex, &shared->oob_done, FUTEX_WAKE, 1);
    return true;
}

void supervisor_wait(void)
{
    uint32_t slot = self->slot; /* the child of a vfork changes `self` */
    uint32_t *word = &shared->wake_words[slot];

    self->awaits_reply = true;
    do
        while (!__atomic_exchange_n(word, 0, __ATOMIC_ACQUIRE))
            RAW(SYS_futex, word, FUTEX_WAIT, 0);
    while (serve_out_of_band(slot));
    self->awaits_reply = false;
    preemption_thread_resumes();
}

struct reply supervisor_request(struct request request)
{
    const uint64_t one = 1;
    uint32_t kind = request.kind;

    assert(kind > REQUEST_NONE && kind < REQUEST_KINDS);
    request.kind = REQUEST_NONE;
    request.call = current.call;
    request.access = current.access;
    request.counts_timeouts = timeouts_are_counted();
    /* The supervisor may need the watched pages. But a spin step must leave no trace in the run. */
    if (kind != REQUEST_SPIN_STEP)
        buffers_expose();
    if (kind != REQUEST_SPIN_STEP && kind != REQUEST_POINT && kind != REQUEST_INSTRUCTIONS)
        loops_restore();
    shared->request = request;
    __atomic_store_n(&shared->request.kind, kind, __ATOMIC_RELEASE);
    RAW(SYS_write, FD_REQUEST, &one, sizeof(one));
    supervisor_wait();
    return shared->reply;
}

struct reply supervisor_request_masked(struct request request)
{
    uint64_t mask = HANDLER_MASK, before;

    RAW(SYS_rt_sigprocmask, SIG_BLOCK, &mask, &before, sizeof(mask));

    struct reply reply = supervisor_request(request);

    RAW(SYS_rt_sigprocmask, SIG_SETMASK, &before, NULL, sizeof(before));
    return reply;
}

void outbox_put(struct record record, const void *bytes, size_t length)
{
    const uint32_t capacity = OUTBOX_BYTES - OBSERVATION_BYTES;

    record.bytes = (uint32_t)round_up(sizeof(record) + length, RECORD_ALIGNMENT);
    assert(record.bytes <= capacity);
    if (self->observing) {
        if (shared->outbox_observed + record.bytes > OBSERVATION_BYTES)
            return;
        shared->outbox_observed += record.bytes;
    } else {
        while (shared->outbox_used - shared->outbox_observed + record.bytes > capacity)
            supervisor_request_masked((struct request){.kind = REQUEST_YIELD});
    }
    record.time_ns = shared->now_ns;

    void *body = mempcpy(shared->outbox + shared->outbox_used, &record, sizeof(record));

    if (length)
        memcpy(body, bytes, length);
    shared->outbox_used += record.bytes;
}
