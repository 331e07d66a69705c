/* Events under simulation. They go to the supervisor, which numbers them and writes the trace. */
#include <assert.h>

#include "shim/base/stack.h"
#include "shim/sim/guards/registered.h"
#include "shim/sim/process/process.h"
#include "shim/sim/process/syscalls.h"
#include "shim/sim/runtimes/runtimes.h"
#include "shim/sim/sim.h"

/* A replay under gdb names one event, at which its thread stops. */
static void stop_if_asked(const struct event *event)
{
    if (shared->stop_count && event->kind == shared->stop_kind &&
        shared->running_thread == shared->stop_thread && !--shared->stop_count)
        RAW(SYS_tgkill, RAW(SYS_getpid), RAW(SYS_gettid), SIGSTOP);
}

static void put_in_outbox(const struct event *event)
{
    assert(event->count <= EVENT_MAX_FIELDS);

    char bytes[sizeof(event->fields) + EVENT_MAX_TEXT + 1];
    char *end = mempcpy(bytes, event->fields, event->count * sizeof(uint64_t));

    if (event->text)
        end = mempcpy(end, event->text, strnlen(event->text, EVENT_MAX_TEXT));
    *end++ = '\0';
    outbox_put((struct record){RECORD_EVENT, .stack = event->stack, .context = event->context,
                               .event = {.kind = event->kind, .field_count = event->count}},
               bytes, (size_t)(end - bytes));
    stop_if_asked(event);
}

/* A new call path is rare, and the first one through a runtime is always new. */
static void announce_stack(const struct event *definition)
{
    runtime_probe();
    put_in_outbox(definition);
}

/* As an observation, it cannot fill the outbox and so cause a hand-off. */
static bool announce_runtime_stack(const struct event *definition)
{
    uint32_t before = shared->outbox_observed;
    bool was_observing = self->observing;

    self->observing = true;
    put_in_outbox(definition);
    self->observing = was_observing;
    return shared->outbox_observed != before;
}

void record_in_call(struct event *event)
{
    event->stack = current.call
                       ? runtime_stack(stack_entry_of_call(announce_stack), announce_runtime_stack)
                       : 0;
    put_in_outbox(event);
    registered_after_event(event);
}

static void take_stack(void *event)
{
    struct cached_stack plain = stack_entry_from_here(announce_stack);

    ((struct event *)event)->stack = runtime_stack(&plain, announce_runtime_stack);
}

/* The stack may be corrupt, as after a crash. The event then goes without one. */
void record_here(struct event *event)
{
    self->observing = is_observation(event);
    try_access(take_stack, event);
    put_in_outbox(event);
    self->observing = false;
    /*
     * The supervisor needs the process's mappings to read the stack, and they go with the process.
     * It empties the outbox before it serves a system call, and a null signal has no other effect.
     */
    if (event->kind == EVENT_crash)
        notify_supervisor(&(struct trapped_call){.number = SYS_tgkill,
                                                 .args = {RAW(SYS_getpid), RAW(SYS_gettid), 0}});
}
