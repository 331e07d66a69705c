/*
 * sim/core is what every run has, on any backend: its configuration, its timeline, its hosts, and
 * the journal, choices, rules and result. It uses traces/, shim/strategy and shim/abi, and knows
 * nothing of threads, processes or devices.
 *
 * All state of a run hangs from one struct run. Each layer above keeps its own behind a pointer
 * here, which only that layer follows.
 */
#ifndef SIM_CORE_RUN_H
#define SIM_CORE_RUN_H

#include "sim/core/config.h"
#include "sim/core/last_lines.h"
#include "sim/core/timeline.h"

struct host {
    struct run *run;
    uint32_t number;              /* from 1 */
    unsigned numa_nodes;          /* 0 counts as 1 */
    unsigned cpus, huge_pages;    /* that it shows to programs */
    bool ended;                   /* its command has, or the host is lost */
    bool lost;                    /* by a host-lost fault */
    bool kill_injected;           /* so a death by SIGKILL is no crash */
    int exit_status, exit_signal; /* -1 and 0 where there is none */

    struct node *node;                              /* the host as sim/fabric sees it */
    struct last_lines last_lines, lines_at_failure; /* the second: when the run first failed */
    struct sched_host *sched;
    struct kernel_host *kernel;
    struct rdma_host *rdma;
};

struct run {
    const struct run_config *config;
    struct timeline timeline;
    struct host *hosts; /* config->host_count of them */
    uint64_t wall_start_ns;
    bool kills_pending; /* some host has kill_injected set, and its processes still live */
    bool has_dma_race;  /* so its findings matter even if it passes */

    struct journal *journal;
    struct choices *choices;
    struct rules *rules;
    struct result *result;
    struct happens_before *happens_before; /* NULL unless the run looks for races */

    struct sched *sched;
    struct os *os;
    struct cluster *cluster;
    struct kernel *kernel;
    struct rdma *rdma;
};

/* The configuration must outlive the run. The layers above free their own state first. */
struct run *run_new(const struct run_config *config);
void run_free(struct run *run);

static inline uint64_t now(const struct run *run)
{
    return run->timeline.now_ns;
}

static inline struct host *run_host(const struct run *run, uint32_t number)
{
    assert(number >= 1 && number <= run->config->host_count);
    return &run->hosts[number - 1];
}

static inline const struct command *host_command(const struct host *host)
{
    return &host->run->config->commands[host->number - 1];
}

#define EACH_HOST(host, run) \
    for (struct host *host = (run)->hosts; host < (run)->hosts + (run)->config->host_count; host++)

/* Real time since run_new(). Nothing that goes into the digest may depend on it. */
uint64_t wall_ns(const struct run *run);

#endif
