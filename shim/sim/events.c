/* Events under simulation. They go to the supervisor, which numbers them and writes the trace. */
#include <assert.h>

#include "shim/base/stack.h"
#include "shim/sim/process/process.h"
#include "shim/sim/process/syscalls.h"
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

void record_in_call(struct event *event)
{
    event->stack = stack_of_call(put_in_outbox);
    put_in_outbox(event);
}

static void take_stack(void *event)
{
    ((struct event *)event)->stack = stack_from_here(put_in_outbox);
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
