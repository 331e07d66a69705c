/* What a run was asked to do. The command line fills this in, and only steps change it. */
#ifndef SIM_CORE_CONFIG_H
#define SIM_CORE_CONFIG_H

#include <regex.h>

#include "sim/core/choice_names.h"
#include "sim/core/guide.h"
#include "traces/checks/checks.h"
#include "traces/reader.h"
#include "traces/rules/rule.h"

struct command {
    char **argv; /* NULL: the host has no command, and counts as a daemon */
    char *path;  /* argv[0], as found on PATH */
    bool daemon; /* it never exits, and is stopped when the other commands have ended */

    uint32_t after_host;    /* --after: it waits for this host's command; 0: for none */
    regex_t *after_line;    /* to print a line that matches; NULL: to end */
    bool output_is_awaited; /* by such a pattern of another command */
    bool restarts;          /* --restart: so long after a fault has killed or lost its host */
    uint64_t restart_ns;
    uint32_t runs_on; /* --same-host: the earlier host that runs it; 0: its own */
};

/* From --setenv. */
struct host_variable {
    uint32_t host; /* 0: all */
    char *entry;   /* NAME=VALUE */
};

/* From --workdir. */
struct workdir_option {
    uint32_t host;  /* 0: all */
    bool shared;    /* all hosts work in one copy */
    char *template; /* empty: none */
};

/* From --yield-at: one of three ways to name loops. The run notes whether it found them. */
struct yield_point {
    char *function;
    char *source; /* with `line` */
    char *module; /* with the `offset` of a backward jump in that file */
    uint64_t line, offset;
    bool loaded, planted;
};

/* Where --stop-at hands a replay to gdb. */
struct debug_stop {
    uint64_t number; /* of the event, not counting observations; 0: none */
    uint32_t process, thread, kind;
    uint64_t count; /* the thread stops itself at this event of that kind; 0: the supervisor does */
};

struct run_config {
    enum backend backend;
    char *library; /* the path of the preload */

    /* The first command_count hosts have commands. Both arrays have host_count entries. */
    struct command *commands;
    struct host_setup *setups;
    uint32_t host_count, command_count;
    struct host_variable *variables;
    size_t variable_count;
    struct workdir_option *workdirs;
    size_t workdir_count;
    bool children_may_crash;

    /* With either of these, no host has a command, and the steps start them. */
    const char *steps_path;
    json_t *recorded_steps;

    uint64_t seed, max_delay_ns;
    struct forced_choices choices;
    struct run_guide *guide;  /* or NULL */
    bool default_schedule;    /* the seed makes no choice, and only feeds randomness */
    struct strategy strategy; /* unless its style is the default, it replaces the seed's */
    bool recoverable;         /* the seed may lose packets, within the QPs' retries */
    struct rule *rules;       /* steps add to these; see rules_add() */
    size_t rule_count;
    bool rules_optional; /* none has to fire */

    uint64_t time_limit_ns, wall_limit_ns;
    bool preempt;
    struct yield_point *yield_points;
    size_t yield_point_count;

    bool checks, poison;
    struct suppression *suppressions;
    size_t suppression_count;
    uint64_t watch_budget; /* how many posted buffers each process watches */
    bool device_steps;     /* record when each packet arrives, and each CQE becomes visible */
    /* For `dma-race`: how many accesses to registered memory each process traps. 0: it is off. */
    uint64_t race_budget;
    uint64_t accesses_from_ns, accesses_until_ns; /* in between, record each as an event */

    bool notes;                /* print findings of that severity even if the run passes */
    bool prefix;               /* begin lines with the host's name even if there is only one */
    bool only_failure_matters; /* a run that passes needs no report */
    bool stops_at_crash;       /* the others would only wait for the crashed host, at a cost */
    char **plan;               /* the options that shape the run, as the lines of a plan */
    size_t plan_lines;
    const char *trace_path, *json_path, *pcap_path;
    bool pcap_payload;              /* the capture holds the packets' data */
    int trace_fd, json_fd, pcap_fd; /* -1: not wanted */
    int feedback_fd;                /* for the search; 0: not wanted */
    bool names_sites;               /* in that feedback */

    /* Of a replay. */
    struct trace_reader *recorded; /* the run that this one repeats, or NULL */
    bool changed;                  /* the programs are not the binaries that were recorded */
    uint64_t debug_host;           /* for gdb; 0: none */
    struct debug_stop stop;
};

static inline bool run_has_steps(const struct run_config *config)
{
    return config->steps_path || config->recorded_steps;
}

#endif
