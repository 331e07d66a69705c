/*
 * sim/cluster runs the commands of a run over time, on any backend: it starts them on a condition,
 * restarts hosts, stops daemons, and carries out the steps of a cluster test. It uses sim/os, and
 * reaches the backend through struct cluster_ops.
 *
 *   cluster     --after, --restart, and stopping what still runs at the end
 *   steps       what each step does, and when it is done
 *   step_source where steps come from, and where their replies go
 */
#ifndef SIM_CLUSTER_CLUSTER_H
#define SIM_CLUSTER_CLUSTER_H

#include "sim/os/executions.h"

/* Each gets the `backend` that cluster_new() was given. */
struct cluster_ops {
    void (*launch)(void *backend, struct execution *execution);
    /* To its first process, or to all of them. False, with the reason, if the backend cannot. */
    bool (*signal)(void *backend, struct execution *execution, int signal, bool all,
                   struct errbuf *err);
    bool (*has_processes)(void *backend, const struct execution *execution);

    /* A new wait begins. If it is for rest, `at_rest` is then asked until it says yes. */
    void (*begin_wait)(void *backend, bool for_rest);
    bool (*at_rest)(void *backend, const struct execution *execution /* NULL: all of them */);
    void (*take_in_news)(void *backend); /* such as output, before a step is judged done */

    /* A rule is about to be added or healed. False, with the reason, if that cannot be done now. */
    bool (*accepts_change)(void *backend, const struct rule *rule, struct errbuf *err);
    void (*rules_changed)(void *backend);
    void (*host_returned)(void *backend, struct host *host); /* it was lost */

    bool real_time; /* the clock cannot be stopped, so nothing here may block */
};

/* It lasts as long as the process. */
struct cluster *cluster_new(struct run *run, const struct cluster_ops *ops, void *backend);

/* For the commands of the command line. */
bool cluster_may_start(struct cluster *cluster, const struct host *host);
void cluster_start_command(struct cluster *cluster, struct host *host);
void cluster_host_lost(struct cluster *cluster, struct host *host);

/*
 * Begins the end of the run: what still runs gets SIGTERM, and a little time. False if there is
 * nothing to stop, or it has begun before. Without steps, that is only the daemons.
 */
bool cluster_begin_shutdown(struct cluster *cluster);

/*
 * Goes on with the steps or with the shutdown, as far as it can without time passing. The backend
 * calls it whenever something may have happened. False: the run is over.
 */
bool cluster_advance(struct cluster *cluster);

int cluster_step_fd(const struct cluster *cluster); /* to poll, while a step is awaited; else -1 */
void cluster_finish(struct cluster *cluster);       /* tells the steps that the run is over */

#endif
