/*
 * The pool runs trials in parallel, each in a child process, and hands back their outcomes in the
 * order in which they end.
 *
 * Creating a pool blocks SIGCHLD and the signals that stop a run, for the rest of the process's
 * life, so that Ctrl-C cannot lose what has been found. Such a signal ends the runs in progress,
 * whose outcomes then have no result. If a run gives no result for any other reason, the command
 * dies with that run's last message. The pool waits for any child, so a process has one at a time.
 */
#ifndef SIM_EXPLORE_POOL_H
#define SIM_EXPLORE_POOL_H

#include "sim/core/feedback.h"
#include "sim/explore/trial.h"

/* How much a run records. Each level costs more than the one before; none changes the run. */
enum run_detail {
    DETAIL_RESULT, /* only the result */
    DETAIL_TRACE,  /* also a trace */
    DETAIL_FULL,   /* also the programs' standard output, and posted buffers are watched */
};

struct outcome {
    struct trial trial;        /* shares its choices with the trial that was started */
    uint64_t tag;              /* as given to pool_start() */
    json_t *result;            /* as --json writes it; NULL if the run was interrupted */
    char *cause;               /* see failure_cause(); NULL if the run did not fail */
    struct feedback *feedback; /* NULL without a result */
    int trace_fd;              /* -1 with DETAIL_RESULT */
    int log_fd;
};

struct pool;

/* With 0 jobs there is one for each core. The configuration must outlive the pool. */
struct pool *pool_new(const struct run_config *config, size_t jobs);
void pool_free(struct pool *pool);

size_t pool_size(const struct pool *pool);
bool pool_has_room(const struct pool *pool);
void pool_start(struct pool *pool, const struct trial *trial, enum run_detail detail, uint64_t tag);

/* Waits for a run to end. Returns false if none is in progress. */
bool pool_wait(struct pool *pool, struct outcome *outcome);

/* Starts one run in an idle pool, and waits for it. */
struct outcome pool_run(struct pool *pool, const struct trial *trial, enum run_detail detail);

bool pool_was_interrupted(const struct pool *pool);

/* Forgets an interruption, and returns whether there was one. */
bool pool_clear_interrupt(struct pool *pool);

void outcome_free(struct outcome *outcome);
char *outcome_trace_path(const struct outcome *outcome); /* valid until outcome_free() */
struct trace_reader *outcome_open_trace(const struct outcome *outcome);

#endif
