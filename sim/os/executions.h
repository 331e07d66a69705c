/*
 * An execution is one start of a command on a host, with all the processes that descend from it.
 * It has ended when its first process has. A host may have many: one after another when it is
 * restarted, or side by side under steps.
 */
#ifndef SIM_OS_EXECUTIONS_H
#define SIM_OS_EXECUTIONS_H

#include "sim/os/os.h"

struct captured {
    char *bytes; /* with a NUL after them */
    size_t length;
};

struct execution {
    uint32_t number;    /* in the run, from 1 */
    struct host *host;  /* where it runs */
    struct host *owner; /* whose command it is; another only with --same-host */
    char *path, **argv;
    char **variables; /* NAME=VALUE, ending in NULL; or NULL */
    char *directory;  /* relative to the host's working directory; or NULL */

    pid_t pid; /* of its first process */
    uint64_t output_inode;
    struct newborn *newborn; /* what that process uses of the supervisor's memory, until its exec */
    bool ended;
    int exit_status, exit_signal; /* -1 and 0 where there is none */

    uint64_t signals_sent; /* by rdmasim, a bit for each. To die of one of those is no crash */
    bool may_fail;         /* it is being stopped, or a step judges its exit status */

    bool captures;             /* its output is kept until someone takes it */
    struct captured output[2]; /* standard output, and standard error */
};

/* These copy nothing, and start nothing. The second is for the host's command on the command line.
 */
struct execution *execution_new(struct host *host, char *path, char **argv);
struct execution *execution_of_command(struct host *host);

struct execution *execution_at(const struct run *run, uint64_t number); /* or NULL */
struct execution *latest_execution(const struct host *host);            /* or NULL */

#define EACH_EXECUTION(it, run) \
    for (struct execution *it = execution_at(run, 1); it; it = execution_at(run, (it)->number + 1))

/*
 * In the new process, before its exec: enters its directory. Returns its environment, whose entries
 * last until the next call; or NULL, with errno.
 */
char **execution_enter(const struct execution *execution);

void execution_capture(struct execution *execution, int stream, const char *bytes, size_t length);

/* Its first process has ended. This sets the verdict, if that is a failure. */
void execution_ended(struct execution *execution, int status, int signal);

/* Another of its processes has died of a signal. Likewise. */
void execution_child_killed(const struct execution *execution, struct host *host, uint64_t process,
                            int signal);

static inline uint64_t signal_bit(int signal)
{
    assert(signal >= 1 && signal <= 64);
    return UINT64_C(1) << (signal - 1);
}

#endif
