/* The report of a run that hung or ran out of time: who waits on what. */
#include <inttypes.h>

#include "sim/kernel/kernel.h"
#include "sim/sched/journal.h"
#include "sim/sched/result.h"
#include "sim/sched/spin.h"

enum { MAX_THREADS_SHOWN = 64 };

static void describe_idler(FILE *out, const struct thread *thread)
{
    uint64_t idleness = thread->request.args[1];

    if (thread->state == THREAD_STOPPED || idleness & IDLE_SPUN)
        fputs("spins on memory that nothing writes", out);
    else if (idleness & IDLE_POLLED)
        fputs("spins on an empty CQ", out);
    else if (idleness & IDLE_CALLED)
        fputs("repeats a system call that finds nothing to do", out);
    else
        fputs("reads the clock in a loop", out);
}

static void describe(FILE *out, struct thread *thread)
{
    const struct request *request = &thread->request;
    uint64_t address = thread->state == THREAD_STOPPED ? spin_address(thread) : request->site;
    uint64_t site = journal_site(thread->process, address);
    char text[SITE_TEXT_BYTES];

    fprintf(out, "\nhost%u thread %u ", host_of(thread)->number, thread->number);
    if (thread->state == THREAD_BLOCKED)
        kernel_describe_wait(out, thread);
    else if (thread->state == THREAD_NAPPING || thread->state == THREAD_STOPPED)
        describe_idler(out, thread);
    else
        fputs("is running", out);
    if (request->call && request->call < EVENT_KINDS && thread->state != THREAD_RUNNING)
        fprintf(out, ", in %s", event_rows[request->call].name);
    if (site && thread->state != THREAD_RUNNING)
        fprintf(out, " at %s", site_text(journal_modules(), site, text));
}

void report_stall(enum verdict verdict, const char *headline)
{
    struct finding finding = {verdict == VERDICT_HANG ? "hang" : "timeout", SEVERITY_ERROR};
    struct process *process;
    struct thread *thread;
    char *message;
    size_t length, count = 0;
    FILE *out = open_memstream(&message, &length);

    if (!out)
        die("out of memory");
    fputs(headline, out);
    TAILQ_FOREACH (process, &processes, link) {
        if (!finding.host && !run->commands[process->host->number - 1].daemon)
            finding.host = process->host->number;
        TAILQ_FOREACH (thread, &process->threads, in_process)
            if (count++ < MAX_THREADS_SHOWN)
                describe(out, thread);
    }
    if (count > MAX_THREADS_SHOWN)
        fprintf(out, "\nand %zu more threads", count - MAX_THREADS_SHOWN);
    kernel_describe_queues(out);
    fclose(out);
    finding.message = message;
    result_add_finding(&finding);
    free(message);
    result_stop(verdict);
}
