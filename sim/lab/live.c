/* The supervisor of a run in real time. Its timeline follows the wall clock. */
#include <poll.h>
#include <sched.h>
#include <sys/wait.h>

#include "shim/abi/clocks.h"
#include "sim/core/journal.h"
#include "sim/core/result.h"
#include "sim/core/rules.h"
#include "sim/lab/lab.h"
#include "sim/os/streams.h"

#define LOOK_NS (20 * MILLISECOND)
#define START_PATIENCE_NS (10 * SECOND)
#define GRACE_NS (5 * SECOND) /* for the others to see what became of a host that failed */

enum { QUIET_LOOKS = 3 };

static uint64_t began_ns, end_ns = NEVER;
static uint32_t started_count;
static bool over;

static void signal_host(const struct host *host, int signal)
{
    if (host->main_pid && !host->ended)
        kill(-host->main_pid, signal);
}

static bool strike_host(void *data, const struct rule *rule, struct host *host, bool beginning)
{
    bool running = host->main_pid && !host->ended;

    switch (rule->fault) {
    case FAULT_PORT_DOWN:
        switch_set_port(host, !beginning);
        return true;
    case FAULT_HOST_LOST: /* a death would close its connections */
        signal_host(host, SIGSTOP);
        return host->lost = host->ended = true;
    case FAULT_KILL:
        signal_host(host, SIGKILL);
        return host->kill_injected = running;
    case FAULT_PAUSE:
        signal_host(host, beginning ? SIGSTOP : SIGCONT);
        return running;
    default: /* a partition, which the switch sees to */
        return true;
    }
}

static void reap(void)
{
    int status;

    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        for (struct host *host = the_run->hosts; host < the_run->hosts + started_count; host++) {
            int code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
            int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;

            if (host->main_pid != pid || host->ended)
                continue;
            outputs_drain(the_run);

            result_host_ended(host, code, signal);
            if (code && !host->kill_injected)
                end_ns = MIN(end_ns, now(the_run) + GRACE_NS);
        }
    }
}

static void start_next_if_due(void)
{
    static uint64_t last_start_ns;
    static unsigned quiet_looks;
    const struct host *last = started_count ? &the_run->hosts[started_count - 1] : NULL;
    bool quiet = !last || last->ended || spool_state(last)->polled || is_asleep(last->main_pid);

    quiet_looks = quiet ? quiet_looks + 1 : 0;
    if (last && quiet_looks < QUIET_LOOKS && now(the_run) - last_start_ns < START_PATIENCE_NS)
        return;
    if (!the_run->hosts[started_count].lost)
        spawn(&the_run->hosts[started_count]);
    started_count++;
    quiet_looks = 0;
    last_start_ns = now(the_run);
}

static void report_running(bool at_limit)
{
    const struct host *first = NULL;

    for (const struct host *host = the_run->hosts; host < the_run->hosts + started_count; host++) {
        if (host->ended || the_run->config->commands[host->number - 1].daemon)
            continue;

        char *words = xasprintf("%s was still running, and was stopped",
                                the_run->config->commands[host->number - 1].argv[0]);

        journal_at(host, EVENT(waiting, words, .how = WAITING_NOT));
        first = first ?: host;
        free(words);
    }
    journal_at(
        first ?: the_run->hosts,
        EVENT(
            stalled,
            at_limit
                ? "The run reached its limit. A real device cannot prove a hang; --backend sim can"
                : "The run went on for 5 s after a host had failed",
            .proved = false));
    result_stop(the_run, VERDICT_TIMEOUT);
}

static void look(struct timer *timer)
{
    bool at_limit =
        now(the_run) >= MIN(the_run->config->wall_limit_ns, the_run->config->time_limit_ns);

    reap();
    over = started_count == the_run->config->host_count;
    for (uint32_t i = 0; i < started_count; i++)
        over &= the_run->hosts[i].ended || the_run->config->commands[i].daemon;
    if (!over && (at_limit || now(the_run) >= end_ns))
        report_running(at_limit);
    else if (started_count < the_run->config->host_count)
        start_next_if_due();
    os_check_signals(the_run);
    timer_arm(&the_run->timeline, timer, monotonic_ns() - began_ns + LOOK_NS);
}

static void attend(void)
{
    uint32_t tap_count = the_run->config->backend == BACKEND_RXE ? the_run->config->host_count : 0;
    struct pollfd *fds = xzalloc(3 * (size_t)the_run->config->host_count * sizeof(*fds));
    static struct timer looker = {.fire = look};

    for (uint32_t i = 0; i < tap_count; i++)
        fds[i] = (struct pollfd){network_tap(&the_run->hosts[i]), POLLIN};
    timer_arm(&the_run->timeline, &looker, 0);
    while (!over && !result_stopped(the_run)) {
        size_t count = tap_count + outputs_list(the_run, fds + tap_count);
        uint64_t at_ns = monotonic_ns() - began_ns;
        struct timespec wait = timespec_of(MAX(timeline_next(&the_run->timeline), at_ns) - at_ns);
        bool written = false;

        ppoll(fds, count, &wait, NULL);
        timeline_run(&the_run->timeline, monotonic_ns() - began_ns);
        for (size_t i = 0; i < count; i++)
            if (fds[i].revents && i < tap_count)
                switch_receive(&the_run->hosts[i]);
            else
                written |= fds[i].revents;
        if (written)
            outputs_drain(the_run);
    }
    free(fds);
}

static void carry_out(struct run *run, int flags)
{
    result_not_replayable(the_run, "it was on a real device");
    spool_open();
    if (the_run->config->backend == BACKEND_RXE) {
        network_open();
        switch_open();
        /* The wire must not wait behind programs that spin. */
        sched_setscheduler(0, SCHED_FIFO | SCHED_RESET_ON_FORK, &(struct sched_param){1});
    }
    run->wall_start_ns += wall_ns(run); /* the set-up does not count */
    began_ns = monotonic_ns();
    for (uint32_t i = 0; i < the_run->config->host_count; i++)
        spool_state(&the_run->hosts[i])->began_ns = began_ns;
    rules_start(the_run, strike_host, NULL);
    attend();
    kill_descendants();
    sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0});
    outputs_drain(the_run);
    spool_collect();
    switch_close();
}

int run_live(const struct run_config *wanted)
{
    return supervise(wanted, carry_out, &(int){wanted->backend == BACKEND_RXE ? CLONE_NEWNS : 0},
                     1);
}
