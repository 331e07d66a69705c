/* The supervisor of a run in real time. Its timeline follows the wall clock. */
#include <sched.h>
#include <sys/wait.h>

#include "shim/abi/clocks.h"
#include "sim/cluster/cluster.h"
#include "sim/core/journal.h"
#include "sim/core/rules.h"
#include "sim/lab/spawn.h"
#include "sim/lab/switch.h"
#include "sim/os/streams.h"
#include "sim/os/supervisor.h"

/* How often the processes are looked at. Reading /proc is slow under emulation. */
#define TICK_NS (20 * MILLISECOND)
/* A command that never sleeps counts as waiting after this long. */
#define START_TIMEOUT_NS (10 * SECOND)
/* For the other hosts to see what became of one that failed. */
#define GRACE_NS (5 * SECOND)

/* A command also sleeps while it loads, so it must be found waiting so many times in a row. */
enum { RESTFUL_TICKS = 3 };

struct lab {
    struct run *run;
    struct spool *spool;
    struct network *network; /* both NULL on the machine's own device */
    struct lab_switch *wire;
    struct timer tick;
    uint64_t began_ns, grace_ends_ns;
    uint32_t started_count;
    bool driven, over; /* the first: the cluster has taken over from the start-up order */

    const struct execution *newest; /* or NULL */
    uint64_t newest_since_ns;
    unsigned restful_ticks;
};

static void launch_execution(void *backend, struct execution *execution)
{
    struct lab *lab = backend;

    spool_state(lab->spool, execution->host)->polled = false;
    spawn(execution, lab->spool, lab->network);
    lab->newest = execution;
    lab->newest_since_ns = now(lab->run);
    lab->restful_ticks = 0;
}

/* Once its process group is empty, the number may be another's, so `pid` is cleared. */
static bool has_processes(void *backend, const struct execution *execution)
{
    return !execution->ended || (execution->pid && !kill(-execution->pid, 0));
}

static bool send_signal(void *backend, struct execution *execution, int signal, bool all,
                        struct errbuf *err)
{
    /* A new process may have yet to make its session. */
    if (all ? has_processes(backend, execution) && kill(-execution->pid, signal) &&
                  !execution->ended
            : !execution->ended)
        kill(execution->pid, signal);
    return true;
}

/* Returns whether a command was running there. */
static bool signal_host(struct lab *lab, const struct host *host, int signal)
{
    bool running = false;
    struct errbuf err;

    EACH_EXECUTION (execution, lab->run) {
        if (execution->host != host)
            continue;
        running |= !execution->ended;
        send_signal(lab, execution, signal, true, &err);
    }
    return running;
}

static void begin_wait(void *backend, bool for_rest)
{
}

static bool at_rest(void *backend, const struct execution *execution)
{
    const struct lab *lab = backend;

    return !lab->newest || lab->restful_ticks >= RESTFUL_TICKS ||
           now(lab->run) - lab->newest_since_ns >= START_TIMEOUT_NS;
}

/* A preload reads its rules once, as its process starts. */
static bool accepts_change(void *backend, const struct rule *rule, struct errbuf *err)
{
    const struct lab *lab = backend;
    enum fault_target target = fault_kinds[rule->fault].target;

    if (target == TARGET_HOST || target == TARGET_PACKET)
        return true;
    if (rule >= lab->run->config->rules &&
        rule < lab->run->config->rules + lab->run->config->rule_count)
        return set_error(err,
                         "on a real device '%s' cannot be healed; bound it with when=", rule->text);
    if (rule_has_key(rule, KEY_AT) ||
        (rule_has_key(rule, KEY_FOR) && fault_kinds[rule->fault].span == SPAN_WINDOW))
        return set_error(err, "on a real device a step cannot give at= or for= to '%s'",
                         rule->text);
    EACH_EXECUTION (execution, lab->run)
        if (!execution->ended && (!rule->host || rule->host == execution->host->number))
            return set_error(err,
                             "on a real device '%s' must come before the commands of host%u start",
                             rule->text, execution->host->number);
    return true;
}

static void do_nothing(void *backend)
{
}

/* Its processes were only stopped. The peers see them die now, where a reboot would be silent. */
static void host_returned(void *backend, struct host *host)
{
    EACH_EXECUTION (execution, host->run) {
        if (execution->host == host && !execution->ended) {
            execution->signals_sent |= signal_bit(SIGKILL);
            execution->may_fail = true;
        }
    }
    signal_host(backend, host, SIGKILL);
}

static const struct cluster_ops cluster_ops = {
    .launch = launch_execution,
    .signal = send_signal,
    .has_processes = has_processes,
    .begin_wait = begin_wait,
    .at_rest = at_rest,
    .take_in_news = do_nothing,
    .accepts_change = accepts_change,
    .rules_changed = do_nothing,
    .host_returned = host_returned,
    .real_time = true,
};

static bool inject(void *data, const struct rule *rule, struct host *host, bool beginning)
{
    struct lab *lab = data;

    if (rule->fault == FAULT_PORT_DOWN) {
        switch_set_port(lab->wire, host, !beginning);
    } else if (rule->fault == FAULT_HOST_LOST) {
        signal_host(lab, host, SIGSTOP); /* a death would close its connections */
        host->lost = host->ended = true;
        cluster_host_lost(lab->run->cluster, host);
    } else if (rule->fault == FAULT_KILL) {
        return host->kill_injected = signal_host(lab, host, SIGKILL);
    } else if (rule->fault == FAULT_PAUSE) {
        return signal_host(lab, host, beginning ? SIGSTOP : SIGCONT);
    } else {
        /* The switch asks the rules about each frame. rule_works_on() lets no other kind through.
         */
        assert(rule->fault == FAULT_PARTITION);
    }
    return true;
}

static void reap(struct lab *lab)
{
    int status;

    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        EACH_EXECUTION (execution, lab->run) {
            if (execution->pid != pid || execution->ended)
                continue;
            outputs_drain(lab->run);
            execution_ended(execution, WIFEXITED(status) ? WEXITSTATUS(status) : -1,
                            WIFSIGNALED(status) ? WTERMSIG(status) : 0);
        }
    }
    EACH_EXECUTION (execution, lab->run)
        if (!has_processes(lab, execution))
            execution->pid = 0;
    if (!lab->driven && result_verdict(lab->run) != VERDICT_PASS)
        lab->grace_ends_ns = MIN(lab->grace_ends_ns, now(lab->run) + GRACE_NS);
}

static void report_running(const struct lab *lab, const char *headline)
{
    const struct host *first = NULL;

    EACH_EXECUTION (execution, lab->run) {
        const struct host *host = execution->host;

        if (execution->ended || host->lost ||
            (host_command(host)->daemon && !run_has_steps(lab->run->config)))
            continue;

        char *words = xasprintf("%s was still running, and was stopped", execution->argv[0]);

        journal_at(host, EVENT(waiting, words, .how = WAITING_NOT));
        first = first ?: host;
        free(words);
    }
    journal_at(first ?: lab->run->hosts, EVENT(stalled, headline, .proved = false));
    result_stop(lab->run, VERDICT_TIMEOUT);
}

/* Starts the next host when it is due, and hands over to the shutdown when all have ended. */
static void advance_commands(struct lab *lab)
{
    struct run *run = lab->run;

    if (lab->started_count < run->config->command_count) {
        struct host *host = run_host(run, lab->started_count + 1);

        if (!cluster_may_start(run->cluster, host) || !at_rest(lab, NULL))
            return;
        lab->started_count++;
        if (!host->lost)
            cluster_start_command(run->cluster, host);
        return;
    }
    EACH_HOST (host, run)
        if (!host->ended && !host_command(host)->daemon)
            return;
    lab->driven = true;
    lab->over = !cluster_begin_shutdown(run->cluster);
}

static void on_tick(struct timer *timer)
{
    struct lab *lab = CONTAINER_OF(timer, struct lab, tick);
    struct run *run = lab->run;
    const struct execution *newest = lab->newest;

    reap(lab);
    if (newest && lab->restful_ticks < RESTFUL_TICKS) {
        bool waits = newest->ended || spool_state(lab->spool, newest->host)->polled ||
                     is_asleep(newest->pid);

        lab->restful_ticks = waits ? lab->restful_ticks + 1 : 0;
    }
    if (!lab->driven)
        advance_commands(lab);
    if (lab->over)
        return;
    if (now(run) >= MIN(run->config->wall_limit_ns, run->config->time_limit_ns))
        report_running(lab, "The run reached its limit. A real device cannot prove a hang; "
                            "--backend sim can");
    else if (!lab->driven && now(run) >= lab->grace_ends_ns)
        report_running(lab, "The run went on for 5 s after a host had failed");
    os_check_signals(run);
    timer_arm(&run->timeline, timer, monotonic_ns() - lab->began_ns + TICK_NS);
}

/* Waits for the next timer, frame, output or step, and deals with it. */
static void serve_once(struct lab *lab)
{
    struct run *run = lab->run;
    uint32_t tap_count = lab->network ? run->config->host_count : 0;
    struct pollfd *fds = xzalloc((tap_count + 1 + 2 * run->os->execution_count) * sizeof(*fds));
    uint64_t at_ns = monotonic_ns() - lab->began_ns;
    struct timespec timeout = timespec_of(MAX(timeline_next(&run->timeline), at_ns) - at_ns);
    bool written = false;

    for (uint32_t i = 0; i < tap_count; i++)
        fds[i] = (struct pollfd){network_tap(lab->network, &run->hosts[i]), POLLIN};
    fds[tap_count] = (struct pollfd){cluster_step_fd(run->cluster), POLLIN};

    size_t count = tap_count + 1 + outputs_list(run, fds + tap_count + 1);

    ppoll(fds, count, &timeout, NULL);
    timeline_run(&run->timeline, monotonic_ns() - lab->began_ns);
    for (size_t i = 0; i < count; i++)
        if (fds[i].revents && i < tap_count)
            switch_receive(lab->wire, &run->hosts[i]);
        else if (i > tap_count)
            written |= fds[i].revents;
    if (written)
        outputs_drain(run);
    if (lab->driven && !lab->over && !result_stopped(run))
        lab->over = !cluster_advance(run->cluster);
    free(fds);
}

static void carry_out(struct run *run, int clone_flags)
{
    struct lab *lab = NEW(struct lab);

    *lab = (struct lab){.run = run,
                        .spool = spool_new(run),
                        .tick.fire = on_tick,
                        .grace_ends_ns = NEVER,
                        .driven = run_has_steps(run->config)};
    result_not_replayable(run, "it was on a real device");
    run->cluster = cluster_new(run, &cluster_ops, lab);
    if (run->config->backend == BACKEND_RXE) {
        lab->network = network_new(run, lab->spool);
        lab->wire = switch_new(lab->network);
        /* The wire must not wait behind programs that spin. */
        sched_setscheduler(0, SCHED_FIFO | SCHED_RESET_ON_FORK, &(struct sched_param){1});
    }
    run->wall_start_ns += wall_ns(run); /* the set-up does not count */
    lab->began_ns = monotonic_ns();
    EACH_HOST (host, run)
        spool_state(lab->spool, host)->began_ns = lab->began_ns;
    rules_start(run, inject, lab);
    timer_arm(&run->timeline, &lab->tick, 0);
    while (!lab->over && !result_stopped(run))
        serve_once(lab);
    kill_descendants();
    sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0});
    outputs_drain(run);
    cluster_finish(run->cluster);
    spool_collect(lab->spool);
    if (lab->wire)
        switch_finish(lab->wire);
}

int run_live(const struct run_config *config)
{
    /* The lab's hosts get their names from a bind mount over /etc/hosts. */
    const int clone_flags = config->backend == BACKEND_RXE ? CLONE_NEWNS : 0;

    return supervise(config, carry_out, &clone_flags, 1);
}
