/* One run: what was asked for, and how to carry it out. */
#ifndef SIM_SCHED_RUN_H
#define SIM_SCHED_RUN_H

#include "shim/faults/rule.h"
#include "sim/base/map.h"
#include "sim/fabric/profile.h"
#include "traces/reader.h"

struct command {
    char **argv;
    char *path; /* argv[0], as found on PATH */
    bool daemon;
};

struct run {
    enum backend backend;
    struct command *commands;
    struct setup *setups;
    uint32_t host_count;
    uint64_t seed, max_delay_ns, time_limit_ns, wall_limit_ns;
    bool checks;
    struct rule *rules;
    size_t rule_count;
    struct map choices; /* pinned answers; see choices.h */
    char **plan;        /* the options that shape the run, as the lines of a plan */
    size_t plan_lines;
    const char *trace_path, *json_path, *pcap_path;
    int trace_fd, json_fd, pcap_fd; /* -1: not wanted */
    struct trace_reader *recorded;  /* the run that this one repeats, or NULL */
    char *library;
};

/* The run that the supervisor is carrying out. */
extern const struct run *run;

/* Dies, with the reason, where no simulation can run. */
void check_machine(void);

/* Starts the supervisor, isolated as far as the kernel allows. Returns the command's exit status.
 */
int simulate(const struct run *wanted);

#endif
