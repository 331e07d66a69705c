/* The cluster's state, which only the files of this folder touch. */
#ifndef SIM_CLUSTER_STATE_H
#define SIM_CLUSTER_STATE_H

#include "sim/cluster/cluster.h"
#include "sim/cluster/step_source.h"

/* From SIGTERM to SIGKILL. Servers notice the signal at their next tick, and then flush files. */
#define STOP_GRACE_NS (5 * SECOND)

struct restart {
    struct timer timer;
    struct cluster *cluster;
    struct host *host;
};

enum cluster_phase {
    PHASE_COMMANDS,  /* the backend starts the command line's */
    PHASE_STEPS,     /* a step is under way, or awaited */
    PHASE_WIND_DOWN, /* the steps have ended, and the programs come to rest */
    PHASE_SHUTDOWN,
};

/* The step that is under way. */
struct active_step {
    bool (*is_done)(struct cluster *cluster); /* NULL: none is */
    struct execution *execution;
    json_t *reply;
};

struct cluster {
    struct run *run;
    const struct cluster_ops *ops;
    void *backend;
    enum cluster_phase phase;
    struct restart *restarts; /* by host */
    bool *may_start;          /* by host: its --after has come true */

    /* It bounds a wait. While it is armed, the run is not hung. */
    struct timer timeout;
    uint64_t timeout_ns;

    struct step_source *source;
    struct active_step step;
    uint64_t step_count;
    bool *end_reported; /* by execution */
    size_t known_count;
    bool disturbed; /* a step has injected a fault or sent a signal */
};

/* cluster.c */
void cluster_set_timeout(struct cluster *cluster, uint64_t due_ns); /* or NEVER */
bool cluster_timed_out(const struct cluster *cluster);
bool cluster_signal(struct cluster *cluster, struct execution *execution, int signal, bool all,
                    struct errbuf *err);
void cluster_revive(struct cluster *cluster, struct host *host);

/* steps.c */
bool steps_advance(struct cluster *cluster); /* false: they have ended */
void steps_judge_exits(struct cluster *cluster);
void steps_finish(struct cluster *cluster);

#endif
