/* One run: what was asked for, and how to carry it out. */
#ifndef SIM_CORE_CONFIG_H
#define SIM_CORE_CONFIG_H

#include "sim/core/choice_names.h"
#include "sim/fabric/profile.h"
#include "traces/reader.h"
#include "traces/rules/rule.h"

struct command {
    char **argv; /* NULL: the host has none, and counts as a daemon */
    char *path;  /* argv[0], as found on PATH */
    bool daemon;
};

/* A backward jump, by its place in a file. */
struct yield_point {
    char *module;
    uint64_t offset;
    bool loaded, planted;
};

struct run_config {
    enum backend backend;
    struct command *commands;
    struct host_setup *setups;
    uint32_t host_count, command_count;
    uint64_t seed, max_delay_ns, time_limit_ns, wall_limit_ns;
    bool checks, notes, poison, prefix, preempt, only_failure_matters;
    uint64_t watch_budget;
    struct rule *rules;
    size_t rule_count;
    struct forced_choices choices;
    struct yield_point *yield_points;
    size_t yield_point_count;
    uint64_t calm_until_ns; /* before this, the seed answers no choice */
    bool calm;              /* the seed answers no choice */
    bool recoverable;       /* it may lose packets, within the retries */
    char **plan;            /* the options that shape the run, as the lines of a plan */
    size_t plan_lines;
    const char *trace_path, *json_path, *pcap_path;
    int trace_fd, json_fd, pcap_fd; /* -1: not wanted */
    struct trace_reader *recorded;  /* the run that this one repeats, or NULL */
    bool changed;                   /* its binaries are not these */
    uint64_t debug_host;            /* 0: none */
    struct debug_stop {
        uint64_t number; /* of the event, without the observations; 0: none */
        uint32_t thread, kind;
        uint64_t count; /* the thread stops at this one of that kind; 0: the supervisor stops it */
    } stop;
    char *library;
};

/* The run that the supervisor is carrying out. */
extern const struct run_config *run;

/* Dies, with the reason, where no simulation can run. */
void check_machine(void);

/* Starts the supervisor, isolated as far as the kernel allows. Returns the command's exit status.
 */
int simulate(const struct run_config *wanted);

#endif
