#include "sim/run/cluster_ops.h"

#include "sim/fabric/fabric.h"
#include "sim/kernel/kernel.h"
#include "sim/os/launch.h"
#include "sim/os/lifecycle.h"
#include "sim/rdma/rdma.h"

/*
 * Other commands may keep the run busy for good. A new one then counts as waiting when it has had
 * this long to set up, besides any injected delays, and none of its threads can run.
 */
#define SET_UP_NS (200 * MILLISECOND)

struct simulated_cluster {
    struct run *run;
    uint64_t wait_began_ns, delayed_before_ns;
};

static void launch_execution(void *backend, struct execution *execution)
{
    launch(execution);
}

static bool send_signal(void *backend, struct execution *execution, int signal, bool all,
                        struct errbuf *err)
{
    if (signal == SIGSTOP)
        return set_error(err, "the simulator has no SIGSTOP; inject 'pause host=%u for=TIME'",
                         execution->host->number);
    TAILQ_FOREACH_SAFE (process, processes_of(execution->host->run), link) {
        if (process->os->execution != execution || (!all && process->pid != execution->pid))
            continue;
        if (signal == SIGKILL) {
            process_kill(process);
        } else {
            kill(process->pid, signal);
            process_interrupt(process);
        }
    }
    return true;
}

static bool has_processes(void *backend, const struct execution *execution)
{
    const struct process *process;

    TAILQ_FOREACH (process, processes_of(execution->host->run), link)
        if (process->os->execution == execution)
            return true;
    return false;
}

static void begin_wait(void *backend, bool for_rest)
{
    struct simulated_cluster *cluster = backend;

    cluster->wait_began_ns = now(cluster->run);
    cluster->delayed_before_ns = choices_delayed_ns(cluster->run);
    sched_await_rest(cluster->run, for_rest);
}

static bool can_run(const struct execution *execution)
{
    const struct process *process;
    const struct thread *thread;

    TAILQ_FOREACH (process, processes_of(execution->host->run), link)
        if (process->os->execution == execution)
            TAILQ_FOREACH (thread, &process->threads, in_process)
                if (thread->state == THREAD_READY || thread->state == THREAD_DELAYED)
                    return true;
    return false;
}

static bool at_rest(void *backend, const struct execution *execution)
{
    const struct simulated_cluster *cluster = backend;
    const struct run *run = cluster->run;
    uint64_t delayed_ns = choices_delayed_ns(run) - cluster->delayed_before_ns;

    return sched_at_rest(run) ||
           (execution && now(run) - cluster->wait_began_ns > SET_UP_NS + delayed_ns &&
            !can_run(execution));
}

static void take_in_news(void *backend)
{
    sched_is_idle(((struct simulated_cluster *)backend)->run);
}

static bool accepts_change(void *backend, const struct rule *rule, struct errbuf *err)
{
    return true;
}

static void rules_changed(void *backend)
{
    struct run *run = ((struct simulated_cluster *)backend)->run;

    rdma_rules_changed(run);
    fabric_changed(run->hosts->node->fabric);
    ip_paths_changed(run);
}

static void host_returned(void *backend, struct host *host)
{
    kernel_host_rebooted(host);
    rules_changed(backend);
}

static const struct cluster_ops ops = {
    .launch = launch_execution,
    .signal = send_signal,
    .has_processes = has_processes,
    .begin_wait = begin_wait,
    .at_rest = at_rest,
    .take_in_news = take_in_news,
    .accepts_change = accepts_change,
    .rules_changed = rules_changed,
    .host_returned = host_returned,
};

static bool advance(void *cluster)
{
    return cluster_advance(cluster);
}

void simulated_cluster_new(struct run *run)
{
    struct simulated_cluster *backend = NEW(struct simulated_cluster);

    backend->run = run;
    run->cluster = cluster_new(run, &ops, backend);
    if (run_has_steps(run->config))
        sched_set_driver(run, advance, run->cluster);
}

bool simulated_cluster_shut_down(struct run *run)
{
    if (result_stopped(run) || !cluster_begin_shutdown(run->cluster))
        return false;
    sched_set_driver(run, advance, run->cluster);
    return true;
}
