#include <regex.h>

#include "sim/cluster/state.h"
#include "sim/core/journal.h"
#include "sim/os/workdirs.h"

/* After the last step, for what is on the wire to arrive. A load that goes on for ever is cut. */
#define WIND_DOWN_NS (100 * MILLISECOND)

/* The old processes must have gone before the new one starts. */
#define MIN_RESTART_NS MILLISECOND

static void do_nothing(struct timer *timer)
{
}

void cluster_set_timeout(struct cluster *cluster, uint64_t due_ns)
{
    cluster->timeout_ns = due_ns;
    timer_arm(&cluster->run->timeline, &cluster->timeout, due_ns);
}

bool cluster_timed_out(const struct cluster *cluster)
{
    return cluster->timeout_ns != NEVER && !timer_armed(&cluster->timeout);
}

bool cluster_signal(struct cluster *cluster, struct execution *execution, int signal, bool all,
                    struct errbuf *err)
{
    execution->signals_sent |= signal_bit(signal);
    return cluster->ops->signal(cluster->backend, execution, signal, all, err);
}

void cluster_revive(struct cluster *cluster, struct host *host)
{
    bool was_lost = host->lost;

    host->lost = host->ended = host->kill_injected = false;
    host->exit_status = -1;
    host->exit_signal = 0;
    journal_at(host, EVENT(host_restarted, NULL, .rebooted = was_lost));
    if (was_lost)
        cluster->ops->host_returned(cluster->backend, host);
}

static void restart_host(struct timer *timer)
{
    struct restart *restart = CONTAINER_OF(timer, struct restart, timer);

    if (restart->cluster->phase != PHASE_COMMANDS)
        return;
    cluster_revive(restart->cluster, restart->host);
    /* A host that was lost before its turn starts when that comes. */
    if (latest_execution(restart->host))
        cluster_start_command(restart->cluster, restart->host);
}

static void plan_restart(struct cluster *cluster, struct host *host)
{
    const struct command *command = host_command(host);

    if (!command->restarts)
        return;
    host->ended = false;
    timer_arm(&cluster->run->timeline, &cluster->restarts[host->number - 1].timer,
              time_after(now(cluster->run), MAX(command->restart_ns, MIN_RESTART_NS)));
}

void cluster_host_lost(struct cluster *cluster, struct host *host)
{
    const struct execution *execution = latest_execution(host);

    /* A command that had finished is not run again. */
    if (!execution || !execution->ended || timer_armed(&cluster->restarts[host->number - 1].timer))
        plan_restart(cluster, host);
}

static void on_execution_ended(void *data, struct execution *execution)
{
    struct cluster *cluster = data;
    struct host *host = execution->host;

    /* After a step's fault or signal, a program is right to exit with an error. */
    execution->may_fail |= cluster->disturbed;
    if (cluster->phase == PHASE_COMMANDS && host->kill_injected && !host->lost &&
        execution->exit_signal == SIGKILL)
        plan_restart(cluster, host);
}

struct cluster *cluster_new(struct run *run, const struct cluster_ops *ops, void *backend)
{
    struct cluster *cluster = NEW(struct cluster);

    *cluster =
        (struct cluster){.run = run,
                         .ops = ops,
                         .backend = backend,
                         .phase = run_has_steps(run->config) ? PHASE_STEPS : PHASE_COMMANDS,
                         .restarts = xzalloc(run->config->host_count * sizeof(struct restart)),
                         .may_start = xzalloc(run->config->host_count * sizeof(bool)),
                         .timeout = {.fire = do_nothing, .external = true},
                         .timeout_ns = NEVER};
    EACH_HOST (host, run)
        cluster->restarts[host->number - 1] =
            (struct restart){{.fire = restart_host, .external = true}, cluster, host};
    run->os->execution_ended = on_execution_ended;
    run->os->execution_data = cluster;
    workdirs_create(run);
    if (cluster->phase == PHASE_STEPS)
        cluster->source = step_source_open(run);
    return cluster;
}

/* Looks at the lines that are whole, or at all if no more will come. */
static bool has_line(const struct captured *output, bool complete, const regex_t *pattern)
{
    const char *end = output->bytes ? memrchr(output->bytes, '\n', output->length) : NULL;
    regmatch_t range = {
        .rm_eo = (regoff_t)(complete ? output->length : (end ? (size_t)(end - output->bytes) : 0))};

    return (end || (complete && output->length)) &&
           !regexec(pattern, output->bytes, 1, &range, REG_STARTEND);
}

static bool condition_holds(const struct run *run, const struct command *command)
{
    const struct host *awaited = run_host(run, command->after_host);
    const struct execution *execution = latest_execution(awaited);

    if (!command->after_line)
        return awaited->ended;
    return execution && (has_line(&execution->output[0], execution->ended, command->after_line) ||
                         has_line(&execution->output[1], execution->ended, command->after_line));
}

bool cluster_may_start(struct cluster *cluster, const struct host *host)
{
    const struct command *command = host_command(host);
    bool *may_start = &cluster->may_start[host->number - 1];

    if (*may_start || !command->after_host)
        return true;
    *may_start = condition_holds(cluster->run, command);
    if (!*may_start && run_host(cluster->run, command->after_host)->ended) {
        log_msg("host%u never started: host%u ended without printing the line that --after awaits",
                host->number, command->after_host);
        result_stop(cluster->run, VERDICT_FAIL);
    }
    return *may_start;
}

void cluster_start_command(struct cluster *cluster, struct host *host)
{
    uint32_t runs_on = host_command(host)->runs_on;

    if (runs_on && run_host(cluster->run, runs_on)->lost)
        host->ended = true;
    else
        cluster->ops->launch(cluster->backend, execution_of_command(host));
}

static bool is_to_be_stopped(const struct cluster *cluster, const struct execution *execution)
{
    return (run_has_steps(cluster->run->config) || host_command(execution->owner)->daemon) &&
           !execution->host->lost && cluster->ops->has_processes(cluster->backend, execution);
}

bool cluster_begin_shutdown(struct cluster *cluster)
{
    struct errbuf err;
    bool any = false;

    if (cluster->phase == PHASE_SHUTDOWN)
        return false;
    cluster->phase = PHASE_SHUTDOWN;
    EACH_EXECUTION (execution, cluster->run) {
        if (!is_to_be_stopped(cluster, execution))
            continue;
        any = execution->may_fail = true;
        cluster_signal(cluster, execution, SIGTERM, true, &err);
    }
    cluster->ops->begin_wait(cluster->backend, false);
    cluster_set_timeout(cluster, time_after(now(cluster->run), STOP_GRACE_NS));
    return any;
}

static bool shutdown_goes_on(struct cluster *cluster)
{
    EACH_EXECUTION (execution, cluster->run)
        if (is_to_be_stopped(cluster, execution))
            return !cluster_timed_out(cluster);
    return false;
}

bool cluster_advance(struct cluster *cluster)
{
    assert(cluster->phase != PHASE_COMMANDS);
    if (cluster->phase == PHASE_STEPS) {
        if (steps_advance(cluster))
            return true;
        if (result_stopped(cluster->run))
            return false;
        cluster->phase = PHASE_WIND_DOWN;
        cluster->ops->begin_wait(cluster->backend, true);
        cluster_set_timeout(cluster, time_after(now(cluster->run), WIND_DOWN_NS));
    }
    if (cluster->phase == PHASE_WIND_DOWN) {
        if (!cluster->ops->at_rest(cluster->backend, NULL) && !cluster_timed_out(cluster))
            return true;
        steps_judge_exits(cluster);
        return cluster_begin_shutdown(cluster);
    }
    return shutdown_goes_on(cluster);
}

int cluster_step_fd(const struct cluster *cluster)
{
    return cluster->phase == PHASE_STEPS && !cluster->step.is_done ? step_source_fd(cluster->source)
                                                                   : -1;
}

void cluster_finish(struct cluster *cluster)
{
    if (cluster->source)
        steps_finish(cluster);
}
