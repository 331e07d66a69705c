/* Runs side by side, each in a process of its own and on a core of its own. */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sim/explore/explore.h"
#include "sim/sched/task.h"

static struct job {
    pid_t pid; /* 0: the place is free */
    int json_fd;
    struct outcome outcome;
} * jobs;

static const struct search *search;
static size_t job_count, running;
static cpu_set_t cores;
static sigset_t awaited;
static bool interrupted;

void pool_open(const struct search *wanted)
{
    search = wanted;
    if (sched_getaffinity(0, sizeof(cores), &cores))
        die("sched_getaffinity: %s", strerror(errno));
    job_count = search->jobs ?: (size_t)CPU_COUNT(&cores);
    jobs = xzalloc(job_count * sizeof(*jobs));
    stop_signals(&awaited);
    sigaddset(&awaited, SIGCHLD);
    sigprocmask(SIG_BLOCK, &awaited, NULL);
    signal(SIGCHLD, SIG_DFL);
}

const struct run_config *pool_config(void)
{
    return search->run;
}

size_t pool_size(void)
{
    return job_count;
}

bool pool_has_room(void)
{
    return running < job_count;
}

bool pool_was_interrupted(void)
{
    return interrupted;
}

void pool_resume(void)
{
    interrupted = false;
}

static int scratch_file(void)
{
    int fd = memfd_create("rdmasim-trial", MFD_CLOEXEC);

    if (fd < 0)
        die("memfd_create: %s", strerror(errno));
    return fd;
}

/* With fewer jobs than cores, the kernel knows best which are free. */
static void take_core(size_t place)
{
    size_t left = place % (size_t)CPU_COUNT(&cores), core = 0;
    cpu_set_t one;

    if (job_count < (size_t)CPU_COUNT(&cores))
        return;
    while (!CPU_ISSET(core, &cores) || left--)
        core++;
    CPU_ZERO(&one);
    CPU_SET(core, &one);
    sched_setaffinity(0, sizeof(one), &one);
}

static _Noreturn void become_run(const struct job *job, bool watches)
{
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);

    prctl(PR_SET_PDEATHSIG, SIGTERM);
    setsid();
    take_core((size_t)(job - jobs));
    dup2(nothing, STDIN_FILENO);
    dup2(watches ? job->outcome.log_fd : nothing, STDOUT_FILENO);
    dup2(job->outcome.log_fd, STDERR_FILENO);
    _exit(search->carry_out(&job->outcome.trial,
                            (struct trial_files){job->json_fd, job->outcome.trace_fd, watches}));
}

void pool_start(const struct trial *trial, bool traced, bool watches)
{
    struct job *job = jobs;

    while (job->pid)
        job++;
    *job = (struct job){
        .json_fd = scratch_file(),
        .outcome = {*trial, .trace_fd = traced ? scratch_file() : -1, .log_fd = scratch_file()}};
    fflush(NULL);
    if (!(job->pid = fork()))
        become_run(job, watches);
    if (job->pid < 0)
        die("cannot start a run: %s", strerror(errno));
    running++;
}

static void stop_all(void)
{
    interrupted = true;
    for (const struct job *job = jobs; job < jobs + job_count; job++)
        if (job->pid)
            kill(job->pid, SIGTERM);
}

static _Noreturn void give_up_on(const struct job *job)
{
    char words[1024] = "";
    off_t size = lseek(job->outcome.log_fd, 0, SEEK_END);

    (void)!pread(job->outcome.log_fd, words, sizeof(words) - 1,
                 MAX(0, size - (off_t)sizeof(words) + 1));

    const char *reason = words;

    for (const char *next; (next = strstr(reason + 1, "\nrdmasim: "));)
        reason = next + 1;
    stop_all();
    while (wait(NULL) > 0)
        continue;
    fputs(reason, stderr);
    die("the run with seed %lu could not be carried out", job->outcome.trial.number);
}

static struct job *await_job(int *status)
{
    for (;;) {
        pid_t pid = waitpid(-1, status, WNOHANG);
        int signal = pid > 0 ? sigtimedwait(&awaited, NULL, &(struct timespec){0})
                             : sigwaitinfo(&awaited, NULL);

        if (signal > 0 && signal != SIGCHLD)
            stop_all();
        for (struct job *job = jobs; pid > 0 && job < jobs + job_count; job++)
            if (job->pid == pid)
                return job;
    }
}

bool pool_take(struct outcome *outcome)
{
    int status = 0;

    if (!running)
        return false;

    struct job *job = await_job(&status);
    bool whole = WIFEXITED(status) && WEXITSTATUS(status) <= EXIT_PROGRAMS_FAILED;

    job->pid = 0;
    running--;
    *outcome = job->outcome;
    lseek(job->json_fd, 0, SEEK_SET);

    FILE *json = fdopen(job->json_fd, "r");

    outcome->result = whole && json ? json_loadf(json, 0, NULL) : NULL;
    if (json)
        fclose(json);
    if (!outcome->result && !interrupted)
        give_up_on(job);
    outcome->cause = outcome->result ? cause_of_failure(&outcome->trial, outcome->result) : NULL;
    return true;
}

struct outcome pool_run(const struct trial *trial, bool traced, bool watches)
{
    struct outcome outcome = {0};

    pool_start(trial, traced, watches);
    pool_take(&outcome);
    return outcome;
}

void outcome_free(struct outcome *outcome)
{
    json_decref(outcome->result);
    free(outcome->cause);
    close(outcome->log_fd);
    if (outcome->trace_fd >= 0)
        close(outcome->trace_fd);
}

struct trace_reader *outcome_trace(const struct outcome *outcome)
{
    char *path = xasprintf("/proc/self/fd/%d", outcome->trace_fd), err[TRACE_PROBLEM_BYTES];
    struct trace_reader *reader = trace_reader_open(path, err);

    if (!reader)
        die("cannot read a run's own trace: %s", err);
    free(path);
    return reader;
}
