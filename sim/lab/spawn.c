#include "sim/lab/spawn.h"

#include <glob.h>
#include <inttypes.h>
#include <sched.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "sim/os/streams.h"

enum { MAX_GENERATIONS = 32 }; /* bounds the walk, should pids be reused meanwhile */

static void prepend(const char *name, const char *value, const char *joint)
{
    const char *old = getenv(name);

    setenv(name, old && *old ? xasprintf("%s%s%s", value, joint, old) : value, 1);
}

static void set_variables(const struct spool *spool, const struct host *host)
{
    const struct run_config *config = host->run->config;

    unsetenv("RDMASIM_PLAN");
    unsetenv("RDMASIM_FAULT");
    for (size_t i = config->rule_count; i--;)
        prepend("RDMASIM_FAULT", config->rules[i].text, ";");
    prepend("LD_PRELOAD", config->library, ":");
    prepend("ASAN_OPTIONS", "verify_asan_link_order=0", ":");
    setenv("RDMASIM_HOST", xasprintf("%u", host->number), 1);
    setenv("RDMASIM_SEED", xasprintf("%" PRIu64, config->seed), 1);
    setenv("RDMASIM_TRACE",
           config->checks || config->trace_fd >= 0 ? spool_path(spool, host, "-%p.trace") : "", 1);
    setenv(STATE_VARIABLE, spool_path(spool, host, ".state"), 1);
}

static _Noreturn void exec_command(const struct execution *execution, const struct spool *spool,
                                   const struct network *network, int out, int err)
{
    const struct host *host = execution->host;
    char name[16];
    sigset_t none;

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setsid();
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_DFL);
    signal(SIGXFSZ, SIG_DFL);
    dup2(out, STDOUT_FILENO);
    dup2(err, STDERR_FILENO);
    if (!(environ = execution_enter(execution))) {
        log_msg("cannot enter the directory for %s: %s", execution->path, strerror(errno));
        _exit(127);
    }
    set_variables(spool, host);
    snprintf(name, sizeof(name), "host%u", host->number);
    if (!network || (namespaces_enter(network, host) && !unshare(CLONE_NEWUTS) &&
                     !sethostname(name, strlen(name))))
        execv(execution->path, execution->argv);
    log_msg("cannot run %s: %s", execution->path, strerror(errno));
    _exit(127);
}

void spawn(struct execution *execution, const struct spool *spool, const struct network *network)
{
    int out, err;

    output_open(execution, STDOUT_FILENO, &out);
    output_open(execution, STDERR_FILENO, &err);
    if (!(execution->pid = fork()))
        exec_command(execution, spool, network, out, err);
    if (execution->pid < 0)
        die("cannot start host%u: %s", execution->host->number, strerror(errno));
    close(out);
    close(err);
}

static char *read_line(const char *folder, const char *name)
{
    char *path = xasprintf("%s/%s", folder, name), *line = NULL;
    FILE *file = fopen(path, "re");
    size_t size;

    if (file && getline(&line, &size, file) < 0 && line)
        line[0] = '\0';
    if (file)
        fclose(file);
    free(path);
    return line ?: xasprintf("%s", "");
}

static bool tree_is_asleep(long pid, int depth) /* NOLINT(misc-no-recursion): it is bounded */
{
    char *pattern = xasprintf("/proc/%ld/task/*", pid);
    glob_t tasks = {0};
    bool asleep = true;

    glob(pattern, 0, NULL, &tasks);
    for (size_t i = 0; asleep && i < tasks.gl_pathc; i++) {
        char *status = read_line(tasks.gl_pathv[i], "stat"), *state = strrchr(status, ')');
        char *children = read_line(tasks.gl_pathv[i], "children"), *next = children;

        asleep = !state || (state[2] != 'R' && state[2] != 'D');
        for (long child; asleep && depth < MAX_GENERATIONS && (child = strtol(next, &next, 10));)
            asleep = tree_is_asleep(child, depth + 1);
        free(status);
        free(children);
    }
    globfree(&tasks);
    free(pattern);
    return asleep;
}

bool is_asleep(pid_t pid)
{
    return tree_is_asleep(pid, 0);
}
