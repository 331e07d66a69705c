/* What a thread leaves in the outbox and the mailbox. Nothing in either is trusted. */
#include <fcntl.h>
#include <limits.h>
#include <sched.h>

#include "sim/core/journal.h"
#include "sim/core/result.h"
#include "sim/kernel/kernel.h"
#include "sim/os/debugger.h"
#include "sim/os/memory.h"
#include "sim/os/program.h"
#include "sim/os/real_fds.h"
#include "sim/os/x86_64/loops.h"
#include "sim/os/x86_64/spin.h"

#define WAIT_NS UINT64_C(100)

static void scribbled(struct thread *thread)
{
    struct finding finding = draft(CHECK_STRAY_WRITE, journal_place(host_of(thread)->number, 0),
                                   "The program overwrote memory that belongs to rdmasim");

    report(&finding);
    result_stop(VERDICT_CRASH);
}

static bool take_event(struct thread *thread, const struct record *record)
{
    const char *bytes = (const char *)(record + 1);
    size_t length = record->bytes - sizeof(*record),
           field_bytes = record->detail * sizeof(uint64_t);

    if (!record->subject || (record->subject >= PRELOAD_KINDS && record->subject != EVENT_stack) ||
        record->detail > EVENT_MAX_FIELDS || field_bytes >= length ||
        !memchr(bytes + field_bytes, '\0', length - field_bytes))
        return false;

    struct event event = {.kind = record->subject,
                          .context = record->context,
                          .stack =
                              (uint32_t)(uintptr_t)map_get(&thread->process->stacks, record->stack),
                          .count = record->detail,
                          .text = bytes[field_bytes] ? bytes + field_bytes : NULL};

    memcpy(event.fields, bytes, field_bytes);
    if (event.kind == EVENT_sanitizer_report)
        result_judge(VERDICT_CRASH);
    if (event.kind != EVENT_stack)
        journal_by(thread, &event);
    else if (event.count)
        map_put(
            &thread->process->stacks, event.fields[0],
            (void *)(uintptr_t)journal_stack(thread->process, event.fields + 1, event.count - 1));
    return true;
}

static bool take_record(struct thread *thread, const struct record *record)
{
    if (record->kind == RECORD_EVENT)
        return take_event(thread, record);
    if (record->kind == RECORD_NEW_FD)
        return file_arrived(thread, (int)record->subject, record->detail);
    return record->kind < RECORD_NEW_FD && uverbs_post(thread, record);
}

/* The devices catch up with the thread: each record takes effect at the time when it was made. */
void drain_outbox(struct thread *thread)
{
    uint64_t end_ns = MIN(shared->now_ns, time_after(run->time_limit_ns, SECOND));
    size_t used = MIN(shared->outbox_used, OUTBOX_BYTES);

    for (size_t at = 0; at < used;) {
        const struct record *record = (const struct record *)(shared->outbox + at);

        if (used - at < sizeof(*record) || record->bytes < sizeof(*record) || record->bytes % 8 ||
            record->bytes > used - at) {
            scribbled(thread);
            break;
        }
        timeline_run(&timeline, MIN(record->time_ns, end_ns));
        if (!take_record(thread, record)) {
            scribbled(thread);
            break;
        }
        at += record->bytes;
    }
    shared->outbox_used = shared->outbox_observed = 0;
    timeline_run(&timeline, end_ns);
}

static void on_hello(struct thread *thread)
{
    struct process *process = thread->process;

    TAILQ_FOREACH_SAFE (other, &process->threads, in_process)
        if (other != thread)
            thread_destroy(other);
    thread->tid = process->pid;
    if (process->images++ || process->parent_pid)
        thread->ordinal = ++process->host->threads_created;
    process->loading = false;
    process->code_count = 0;
    map_clear(&process->stacks);
    kernel_process_execed(process, thread->request.args[0]);
    process_release_parent(process);
    debugger_attach(process);
    watch_stir();
    thread->reply.value = (int64_t)process->output_inode;
    thread_continue(thread);
}

/* The request is the child's, though the turn was its parent's. */
static void on_born(struct thread *parent)
{
    const uint64_t *args = parent->request.args;
    struct process *process = parent->process;

    if (!(args[2] & CLONE_THREAD)) {
        process =
            process_create(process->next_child_host ?: process->host, (pid_t)args[0], process);
        parent->process->next_child_host = NULL;
    }

    struct thread *child = thread_create(process, (pid_t)args[1]);

    if (args[2] & CLONE_VFORK) {
        process->vfork_parent = parent;
        thread_park(parent, THREAD_BLOCKED, NULL, NEVER);
    } else {
        thread_ready(parent);
    }
    thread_ready(child);
}

static void on_exec(struct thread *thread)
{
    struct process *process = thread->process;
    int directory = (int)thread->request.args[1];
    char name[PATH_MAX];
    struct errbuf err;

    thread_continue(thread);
    if ((thread->reply.value = peek_string(process, thread->request.args[0], name, sizeof(name))))
        return;

    char *path = name[0] == '/'          ? xasprintf("%s", name)
                 : directory == AT_FDCWD ? xasprintf("/proc/%d/cwd/%s", thread->tid, name)
                                         : xasprintf("/proc/%d/fd/%d%s%s", thread->tid, directory,
                                                     name[0] ? "/" : "", name);

    if (!program_check(path, name, &err))
        die("host%u: %s", host_of(thread)->number, err.text);
    free(path);
    process->loading = true;
    journal_by(thread, EVENT(process_exec, basename(name), .pid = journal_pid(process->pid)));
}

static void on_exec_failed(struct thread *thread)
{
    thread->process->loading = false;
    thread_continue(thread);
}

static void on_exit_request(struct thread *thread)
{
    struct process *process = thread->process;
    bool alone = TAILQ_FIRST(&process->threads) == thread && !TAILQ_NEXT(thread, in_process);

    turn_give(thread);
    if (thread->request.args[0] || alone)
        process_exited(process);
    else
        thread_exited(thread);
}

static void on_idle(struct thread *thread)
{
    thread_park(thread, THREAD_NAPPING, &host_of(thread)->idlers,
                time_after(now(), MAX(MIN(thread->request.args[0], run->time_limit_ns), 1)));
    /* What happened while it ran ahead of the devices may be what it is looking for. */
    if (thread->behind || thread->interrupted)
        thread_ready(thread);
    thread->interrupted = false;
}

/* The preload tries its real call again after any answer but an interruption. */
static void on_wait(struct thread *thread)
{
    const uint64_t *args = thread->request.args;

    timeline_run(&timeline, now() + WAIT_NS);
    thread_park(thread, THREAD_BLOCKED,
                args[1] == WAIT_CHILD ? &thread->process->child_waiters : NULL, args[0]);
    if (args[1] == WAIT_FDS)
        watch_parcels(thread, args[2], args[3]);
    if (thread->interrupted)
        thread_wake(thread);
}

static void end_wait(struct thread *thread)
{
    if (thread->interrupted)
        thread->reply.kind = REPLY_INTERRUPTED;
    else if (now() >= thread->request.args[0])
        thread->reply.value = -ETIMEDOUT;
    if (thread->reply.value && thread->request.args[1] == WAIT_FDS)
        kernel_wait_timed_out(thread);
    thread->interrupted = false;
}

static void on_syscall(struct thread *thread)
{
    kernel_call(thread, thread->request.resumed);
    if (thread->state != THREAD_RUNNING)
        return;
    /* A call that changed nothing is no occasion for a choice, and a real one must follow at once.
     */
    if (thread->reply.kind == REPLY_PASS || thread->reply.value == -EAGAIN)
        thread_continue(thread);
    else
        thread_ready(thread);
}

static void note_unmapping(struct thread *thread, uint64_t length)
{
    struct event *event = EVENT(unmapped, NULL, .addr = thread->request.args[0], .length = length);

    if (!length)
        return;
    event->stack = journal_stack_of(thread);
    journal_by(thread, event);
}

static void on_unmap(struct thread *thread)
{
    note_unmapping(thread,
                   pins_detach(thread->process, thread->request.args[0], thread->request.args[1]));
    thread_continue(thread);
}

static void on_moved(struct thread *thread)
{
    const uint64_t *args = thread->request.args;

    pins_move(thread->process, args[0], args[1], args[2]);
    note_unmapping(thread, args[1]);
    thread_continue(thread);
}

static void on_fault(struct thread *thread)
{
    thread->reply.value = faults_on_call(thread);
    thread_continue(thread);
}

void serve(struct thread *thread)
{
    static void (*const handlers[REQUEST_KINDS])(struct thread *) = {
        [REQUEST_HELLO] = on_hello,
        [REQUEST_BORN] = on_born,
        [REQUEST_EXEC] = on_exec,
        [REQUEST_EXEC_FAILED] = on_exec_failed,
        [REQUEST_EXIT] = on_exit_request,
        [REQUEST_SYSCALL] = on_syscall,
        [REQUEST_YIELD] = thread_ready,
        [REQUEST_IDLE] = on_idle,
        [REQUEST_WAIT] = on_wait,
        [REQUEST_UNMAP] = on_unmap,
        [REQUEST_MOVED] = on_moved,
        [REQUEST_SPIN_STEP] = spin_stop,
        [REQUEST_FAULT] = on_fault,
        [REQUEST_POINT] = holdup_begin,
        [REQUEST_YIELD_POINT] = loops_give_yield_point,
    };
    uint32_t kind = thread->request.kind;

    thread->reply = (struct reply){0};
    if (kind < REQUEST_KINDS && handlers[kind])
        handlers[kind](thread);
    else
        scribbled(thread);
}

void serve_again(struct thread *thread)
{
    thread->retry = false;
    if (thread->request.kind == REQUEST_WAIT)
        end_wait(thread);
    else
        kernel_call(thread, true);
}
