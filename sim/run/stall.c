#include "sim/run/stall.h"

#include "sim/core/journal.h"
#include "sim/kernel/kernel.h"
#include "sim/os/stacks.h"
#include "sim/os/x86_64/spin.h"
#include "sim/rdma/rdma.h"

enum { MAX_STALL_STACKS = 256 }; /* stacks are slow to get, and a report shows few */

static enum waiting describe_poller(FILE *out, const struct thread *thread)
{
    unsigned idleness = thread->idleness;

    if (thread->state == THREAD_SPINNING || idleness & IDLE_SPUN) {
        fputs("spins on memory that nothing writes", out);
        return WAITING_SPINS;
    }
    if (idleness & IDLE_POLLED)
        fputs(thread->request.call == EVENT_ibv_poll_cq || !thread->request.call
                  ? "spins on an empty CQ"
                  : "spins on a full queue",
              out);
    else if (idleness & IDLE_PREEMPTED)
        fputs("is in a loop that makes no call", out);
    else if (idleness & IDLE_CALLED)
        fputs("repeats a system call that finds nothing to do", out);
    else
        fputs("reads the clock in a loop", out);
    return idleness & IDLE_POLLED ? WAITING_POLLS : WAITING_OTHERWISE;
}

static void describe(struct thread *thread, bool with_stack)
{
    const struct request *request = &thread->request;
    enum waiting how = WAITING_NOT;
    char *words, *loop = thread->state == THREAD_RUNNING ? spin_unproved_loop(thread) : NULL;
    size_t length;
    FILE *out = open_memstream(&words, &length);

    if (!out)
        die("out of memory");
    if (thread->state == THREAD_BLOCKED)
        how = kernel_describe_wait(out, thread);
    else if (thread->state == THREAD_IDLE || thread->state == THREAD_SPINNING)
        how = describe_poller(out, thread);
    else
        fputs(loop ?: "is running", out);
    if (request->call && request->call < CALL_KINDS && thread->state != THREAD_RUNNING)
        fprintf(out, ", in %s", event_rows[request->call].name);
    fclose(out);

    struct event *event =
        EVENT(waiting, words, .how = how,
              .for_thread = how == WAITING_FUTEX ? futex_awaited_thread(thread) : 0,
              .addr = thread->state == THREAD_SPINNING ? spin_find_address(thread, pins_hold) : 0);

    event->stack = with_stack && thread->state != THREAD_RUNNING ? stack_of_thread(thread) : 0;
    journal_by(thread, event);
    free(words);
    free(loop);
}

void report_stall(struct run *run, enum verdict verdict, const char *headline)
{
    const struct host *first = NULL;
    struct process *process;
    struct thread *thread;
    size_t count = 0;

    TAILQ_FOREACH (process, processes_of(run), link) {
        if (!first && !host_command(process->host)->daemon)
            first = process->host;
        TAILQ_FOREACH (thread, &process->threads, in_process)
            describe(thread, count++ < MAX_STALL_STACKS);
    }
    rdma_describe_queues(run);
    journal_at(first ?: run->hosts, EVENT(stalled, headline, .proved = verdict == VERDICT_HANG));
    result_stop(run, verdict);
}
