#include "sim/explore/pool.h"
#include "sim/run/simulate.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sim/explore/judge.h"
#include "sim/os/supervisor.h"

/* The end of a run's log that is searched for its last message: a few lines. */
enum { LOG_TAIL_BYTES = 1024 };

struct pool_job {
    pid_t pid; /* 0: the slot is free */
    int json_fd, feedback_fd;
    struct outcome outcome;
};

struct pool {
    const struct run_config *config;
    struct pool_job *jobs;
    size_t job_count, running;
    cpu_set_t cores;
    sigset_t signals; /* blocked, and taken with sigwaitinfo() */
    bool interrupted;
};

struct pool *pool_new(const struct run_config *config, size_t jobs)
{
    struct pool *pool = NEW(struct pool);

    pool->config = config;
    if (sched_getaffinity(0, sizeof(pool->cores), &pool->cores))
        die("sched_getaffinity: %s", strerror(errno));
    pool->job_count = jobs ?: (size_t)CPU_COUNT(&pool->cores);
    pool->jobs = xzalloc(pool->job_count * sizeof(*pool->jobs));
    stop_signals(&pool->signals);
    sigaddset(&pool->signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &pool->signals, NULL);
    /* If our parent left SIGCHLD ignored, the kernel would discard the runs' exit statuses. */
    signal(SIGCHLD, SIG_DFL);
    return pool;
}

void pool_free(struct pool *pool)
{
    assert(!pool->running);
    free(pool->jobs);
    free(pool);
}

size_t pool_size(const struct pool *pool)
{
    return pool->job_count;
}

bool pool_has_room(const struct pool *pool)
{
    return pool->running < pool->job_count;
}

bool pool_was_interrupted(const struct pool *pool)
{
    return pool->interrupted;
}

bool pool_clear_interrupt(struct pool *pool)
{
    bool was_interrupted = pool->interrupted;

    pool->interrupted = false;
    return was_interrupted;
}

static int open_scratch_file(void)
{
    int fd = memfd_create("rdmasim-trial", MFD_CLOEXEC);

    if (fd < 0)
        die("memfd_create: %s", strerror(errno));
    return fd;
}

/* Spreads the jobs over the cores. With fewer jobs than cores, the kernel picks idle ones better.
 */
static void bind_to_core(const struct pool *pool, size_t slot)
{
    size_t core_count = (size_t)CPU_COUNT(&pool->cores), to_skip = slot % core_count, core = 0;
    cpu_set_t one;

    if (pool->job_count < core_count)
        return;
    while (!CPU_ISSET(core, &pool->cores) || to_skip--)
        core++;
    CPU_ZERO(&one);
    CPU_SET(core, &one);
    sched_setaffinity(0, sizeof(one), &one);
}

static _Noreturn void run_in_child(const struct pool *pool, const struct pool_job *job,
                                   enum run_detail detail)
{
    /* A shallow copy is enough: after fork() the arrays are this process's own. */
    struct run_config config = *pool->config;
    int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);

    prctl(PR_SET_PDEATHSIG, SIGTERM);
    setsid(); /* Ctrl-C must reach only the pool */
    bind_to_core(pool, (size_t)(job - pool->jobs));
    dup2(null_fd, STDIN_FILENO);
    dup2(detail == DETAIL_FULL ? job->outcome.log_fd : null_fd, STDOUT_FILENO);
    dup2(job->outcome.log_fd, STDERR_FILENO);

    trial_apply(&job->outcome.trial, &config);
    /* A rule need not fire in every run. The search reports those that fire in none. */
    config.rules_optional = true;
    if (detail != DETAIL_FULL) {
        config.watch_budget = 0;
        config.only_failure_matters = true;
        config.stops_at_crash = job->outcome.trial.stops_at_crash;
    }
    config.json_fd = job->json_fd;
    config.feedback_fd = job->feedback_fd;
    config.trace_fd = job->outcome.trace_fd;
    config.pcap_fd = -1;
    config.debug_host = 0;
    _exit(simulate(&config));
}

void pool_start(struct pool *pool, const struct trial *trial, enum run_detail detail, uint64_t tag)
{
    struct pool_job *job = pool->jobs;

    assert(pool_has_room(pool));
    while (job->pid)
        job++;
    job->json_fd = open_scratch_file();
    job->feedback_fd = open_scratch_file();
    job->outcome = (struct outcome){.trial = *trial, .tag = tag};
    job->outcome.trace_fd = detail == DETAIL_RESULT ? -1 : open_scratch_file();
    job->outcome.log_fd = open_scratch_file();
    fflush(NULL);
    job->pid = fork();
    if (job->pid < 0)
        die("cannot start a run: %s", strerror(errno));
    if (!job->pid)
        run_in_child(pool, job, detail);
    pool->running++;
}

static void interrupt_all(struct pool *pool)
{
    pool->interrupted = true;
    for (size_t i = 0; i < pool->job_count; i++)
        if (pool->jobs[i].pid)
            kill(pool->jobs[i].pid, SIGTERM);
}

static _Noreturn void die_of_broken_run(struct pool *pool, const struct outcome *outcome)
{
    char tail[LOG_TAIL_BYTES] = "";
    const char *last_message = tail;
    off_t size = lseek(outcome->log_fd, 0, SEEK_END);

    (void)!pread(outcome->log_fd, tail, sizeof(tail) - 1, MAX(0, size - (off_t)sizeof(tail) + 1));
    for (const char *next; (next = strstr(last_message + 1, "\nrdmasim: "));)
        last_message = next + 1;
    interrupt_all(pool);
    while (wait(NULL) > 0)
        continue;
    fputs(last_message, stderr);
    die("the run with seed %" PRIu64 " could not be carried out", outcome->trial.number);
}

static struct pool_job *wait_for_job(struct pool *pool, int *status)
{
    for (;;) {
        pid_t pid = waitpid(-1, status, WNOHANG);
        /* Look for Ctrl-C even if a run has ended, or a stream of short runs would hide it. */
        int signal = pid > 0 ? sigtimedwait(&pool->signals, NULL, &(struct timespec){0})
                             : sigwaitinfo(&pool->signals, NULL);

        if (signal > 0 && signal != SIGCHLD)
            interrupt_all(pool);
        for (size_t i = 0; pid > 0 && i < pool->job_count; i++)
            if (pool->jobs[i].pid == pid)
                return &pool->jobs[i];
    }
}

/* Closes the descriptor. Returns NULL unless the run ended in a verdict. */
static json_t *read_result(int json_fd, int status)
{
    bool has_verdict = WIFEXITED(status) && WEXITSTATUS(status) <= EXIT_PROGRAMS_FAILED;

    lseek(json_fd, 0, SEEK_SET);

    FILE *file = fdopen(json_fd, "r");

    if (!file)
        die("out of memory");

    json_t *result = has_verdict ? json_loadf(file, 0, NULL) : NULL;

    fclose(file);
    return result;
}

bool pool_wait(struct pool *pool, struct outcome *outcome)
{
    int status = 0;

    if (!pool->running)
        return false;

    struct pool_job *job = wait_for_job(pool, &status);

    job->pid = 0;
    pool->running--;
    *outcome = job->outcome;
    outcome->result = read_result(job->json_fd, status);
    outcome->feedback = outcome->result ? feedback_read(job->feedback_fd) : NULL;
    close(job->feedback_fd);
    if (outcome->result)
        outcome->cause = failure_cause(&outcome->trial, outcome->result);
    else if (!pool->interrupted)
        die_of_broken_run(pool, outcome);
    return true;
}

struct outcome pool_run(struct pool *pool, const struct trial *trial, enum run_detail detail)
{
    struct outcome outcome = {0};

    assert(!pool->running);
    pool_start(pool, trial, detail, 0);
    pool_wait(pool, &outcome);
    return outcome;
}

void outcome_free(struct outcome *outcome)
{
    json_decref(outcome->result);
    feedback_free(outcome->feedback);
    free(outcome->cause);
    close(outcome->log_fd);
    if (outcome->trace_fd >= 0)
        close(outcome->trace_fd);
}

char *outcome_trace_path(const struct outcome *outcome)
{
    assert(outcome->trace_fd >= 0);
    return xasprintf("/proc/self/fd/%d", outcome->trace_fd);
}

struct trace_reader *outcome_open_trace(const struct outcome *outcome)
{
    char *path = outcome_trace_path(outcome), err[TRACE_ERROR_BYTES];
    struct trace_reader *reader = trace_reader_open(path, err);

    if (!reader)
        die("cannot read a run's own trace: %s", err);
    free(path);
    return reader;
}
