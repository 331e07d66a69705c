#include "sim/os/executions.h"

#include <limits.h>
#include <unistd.h>

#include "sim/core/journal.h"
#include "sim/os/workdirs.h"

struct execution *execution_new(struct host *host, char *path, char **argv)
{
    struct os *os = host->run->os;
    struct execution *execution = NEW(struct execution);

    *execution = (struct execution){.number = (uint32_t)os->execution_count + 1,
                                    .host = host,
                                    .owner = host,
                                    .path = path,
                                    .argv = argv,
                                    .exit_status = -1};
    /* The program was found from this directory, and will start in another. */
    if (path[0] != '/' && workdir_of(host)) {
        char *here = getcwd(NULL, 0);

        if (!here)
            die("cannot find the current directory: %s", strerror(errno));
        execution->path = xasprintf("%s/%s", here, path);
        free(here);
    }
    APPEND(os->executions, os->execution_count, execution);
    return execution;
}

struct execution *execution_of_command(struct host *host)
{
    const struct command *command = host_command(host);
    struct execution *execution = execution_new(
        run_host(host->run, command->runs_on ?: host->number), command->path, command->argv);

    execution->owner = host;
    execution->captures = command->output_is_awaited;
    return execution;
}

struct execution *execution_at(const struct run *run, uint64_t number)
{
    return number - 1 < run->os->execution_count ? run->os->executions[number - 1] : NULL;
}

struct execution *latest_execution(const struct host *host)
{
    const struct os *os = host->run->os;

    for (size_t i = os->execution_count; i--;)
        if (os->executions[i]->owner == host)
            return os->executions[i];
    return NULL;
}

/* As putenv() would. */
static void put_variable(char ***entries, size_t *count, char *entry)
{
    size_t name_bytes = strcspn(entry, "=") + 1;

    for (size_t i = 0; i < *count; i++) {
        if (strncmp((*entries)[i], entry, name_bytes) == 0) {
            (*entries)[i] = entry;
            return;
        }
    }
    APPEND(*entries, *count, entry);
}

char **execution_enter(const struct execution *execution)
{
    static char directory[sizeof("PWD=") + PATH_MAX] = "PWD=";
    const struct host *host = execution->host;
    const struct run_config *config = host->run->config;
    const char *workdir = workdir_of(host);
    char **entries = NULL;
    size_t count = 0;

    if ((workdir && chdir(workdir)) || (execution->directory && chdir(execution->directory)))
        return NULL;
    for (char **entry = environ; *entry; entry++)
        APPEND(entries, count, *entry);
    if (workdir || execution->directory) {
        if (!getcwd(directory + strlen("PWD="), PATH_MAX))
            directory[strlen("PWD=")] = '\0';
        put_variable(&entries, &count, directory);
    }
    for (size_t i = 0; i < config->variable_count; i++)
        if (!config->variables[i].host || config->variables[i].host == execution->owner->number)
            put_variable(&entries, &count, config->variables[i].entry);
    for (char **entry = execution->variables; entry && *entry; entry++)
        put_variable(&entries, &count, *entry);
    APPEND(entries, count, NULL);
    return entries;
}

void execution_capture(struct execution *execution, int stream, const char *bytes, size_t length)
{
    struct captured *output = &execution->output[stream == STDERR_FILENO];

    if (!execution->captures)
        return;
    output->bytes = xrealloc(output->bytes, output->length + length + 1);
    memcpy(output->bytes + output->length, bytes, length);
    output->bytes[output->length += length] = '\0';
}

static bool was_sent(const struct execution *execution, int signal)
{
    return execution->signals_sent & signal_bit(signal) ||
           (signal == SIGKILL && execution->host->kill_injected);
}

void execution_ended(struct execution *execution, int status, int signal)
{
    struct host *host = execution->owner;
    struct run *run = host->run;
    bool is_hosts_own = !run_has_steps(run->config) && !execution->may_fail;
    bool crashed = signal && !was_sent(execution, signal);

    assert(!execution->ended);
    execution->ended = true;
    execution->exit_status = status;
    execution->exit_signal = signal;
    host->kill_injected |= execution->host->kill_injected;
    if (!host->lost && (is_hosts_own || crashed))
        result_host_ended(host, status, signal);
    if (!is_hosts_own)
        journal_at(host, EVENT(command_ended, NULL, .command = execution->number,
                               .exit = (uint64_t)MAX(status, 0), .signal = (uint64_t)signal));
    if (run->os->execution_ended)
        run->os->execution_ended(run->os->execution_data, execution);
}

/* Those by which the kernel or libc end a program for its own mistake. */
static bool is_crash_signal(int signal)
{
    return signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE || signal == SIGILL ||
           signal == SIGABRT || signal == SIGTRAP || signal == SIGSYS;
}

void execution_child_killed(const struct execution *execution, struct host *host, uint64_t process,
                            int signal)
{
    struct event *event = EVENT(child_crashed, NULL, .signal = (uint64_t)signal);

    if (!is_crash_signal(signal) || was_sent(execution, signal) ||
        host->run->config->children_may_crash)
        return;
    log_msg("a child process on host%u was killed by SIG%s", host->number, sigabbrev_np(signal));
    event->process = (uint32_t)process;
    journal_at(host, event);
    result_judge(host->run, VERDICT_CRASH);
}
