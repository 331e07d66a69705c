/* The records that a thread leaves in the outbox: events, WRs and new descriptors. */
#include "sim/core/journal.h"
#include "sim/kernel/kernel.h"
#include "sim/os/stacks.h"
#include "sim/rdma/accesses.h"
#include "sim/rdma/rdma.h"
#include "sim/run/requests.h"

/* A thread may run a little past the time limit. More than this is a stray write to the clock. */
#define MAX_OVERSHOOT_NS SECOND

void report_stray_write(struct thread *thread)
{
    journal_at(host_of(thread), EVENT(stray_write, NULL));
    result_stop(run_of(thread), VERDICT_CRASH);
}

static void define_stack(struct process *process, const struct event *definition)
{
    if (!definition->count)
        return;

    uintptr_t number = stack_from_definition(process, definition);

    map_put(&process->os->stacks, AS(stack, definition)->number, (void *)number);
}

static bool take_event(struct thread *thread, const struct record *record)
{
    const char *bytes = (const char *)(record + 1);
    uint32_t kind = record->event.kind, count = record->event.field_count;
    size_t length = record->bytes - sizeof(*record), field_bytes = count * sizeof(uint64_t);

    if (!kind || (kind >= PRELOAD_KINDS && kind != EVENT_stack) || count > EVENT_MAX_FIELDS ||
        field_bytes >= length || !memchr(bytes + field_bytes, '\0', length - field_bytes))
        return false;

    struct event event = {
        .kind = kind,
        .context = record->context,
        .stack = (uint32_t)(uintptr_t)map_get(&thread->process->os->stacks, record->stack),
        .count = count,
        .text = bytes[field_bytes] ? bytes + field_bytes : NULL};

    memcpy(event.fields, bytes, field_bytes);
    if (kind == EVENT_sanitizer_report)
        result_judge(run_of(thread), VERDICT_CRASH);
    if (kind == EVENT_stack) {
        define_stack(thread->process, &event);
        record_thread_name(thread); /* a new stack is rare enough to look */
    } else if (!accesses_take_event(thread, &event)) {
        journal_by(thread, &event);
    }
    return true;
}

static bool take_record(struct thread *thread, const struct record *record)
{
    switch ((enum record_kind)record->kind) {
    case RECORD_EVENT:
        return take_event(thread, record);
    case RECORD_NEW_FD:
        return file_arrived(thread, (int)record->new_fd.fd, record->new_fd.file);
    case RECORD_SEND:
    case RECORD_RECEIVE:
    case RECORD_SRQ_RECEIVE:
        if (!uverbs_post(thread, record))
            return false;
        accesses_post(thread, record);
        return true;
    }
    return false;
}

static bool fits(const struct record *record, size_t room)
{
    return room >= sizeof(*record) && record->bytes >= sizeof(*record) && record->bytes % 8 == 0 &&
           record->bytes <= room;
}

void outbox_drain(struct thread *thread)
{
    struct run *run = run_of(thread);
    struct shared *shared = run->os->shared;
    uint64_t end_ns = MIN(shared->now_ns, time_after(run->config->time_limit_ns, MAX_OVERSHOOT_NS));
    size_t used = MIN(shared->outbox_used, OUTBOX_BYTES);

    accesses_timeslice(thread);
    for (size_t at = 0; at < used;) {
        const struct record *record = (const struct record *)(shared->outbox + at);
        bool sound = fits(record, used - at);

        if (sound) {
            timeline_run(&run->timeline, MIN(record->time_ns, end_ns));
            sound = take_record(thread, record);
        }
        if (!sound) {
            report_stray_write(thread);
            break;
        }
        at += record->bytes;
    }
    shared->outbox_used = shared->outbox_observed = 0;
    timeline_run(&run->timeline, end_ns);
    accesses_end_timeslice(run);
}
