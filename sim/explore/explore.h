/*
 * sim/explore: the search behind `rdmasim explore`. It runs the programs under many seeds, groups
 * the failures by cause, shrinks one example of each cause, and saves it.
 *
 *   trial           one run, described by what it adds to the user's configuration
 *   pool            runs trials in parallel, each in a process of its own
 *   fault_classes   maps a run's number to its seed and its injected fault
 *   corpus, aim     learn from each run, and aim later runs with that
 *   coverage        says what the search covered
 *   judge           decides whether a run failed, and whether two failures are the same
 *   shrink          delta debugging over a trial's choices; it starts no process itself
 *   shrink_failure  connects the shrinker to the pool
 *   story, save     describe a failure, and write its plan, trace and log
 *   reports         baselines, merged results and JUnit
 *
 * The number of jobs and the machine's load change no result. Only the user's own limits on real
 * time (--search-time, --wall-limit) and Ctrl-C can.
 *
 * This folder may use traces/ and the sim/ layers up to sim/lab. It reaches the simulator only
 * through simulate(), in a child process. It may not use sim/replay or sim/cli.
 */
#ifndef SIM_EXPLORE_EXPLORE_H
#define SIM_EXPLORE_EXPLORE_H

#include "sim/explore/trial.h"

struct search_config {
    uint64_t first_seed;
    uint64_t runs;             /* 0: the default, or no limit if `time_ns` is set */
    uint64_t time_ns;          /* no run starts after this much real time; NEVER: no limit */
    uint64_t jobs;             /* 0: one for each core */
    uint64_t shrink_runs;      /* the shrinker's budget for one example */
    unsigned fault_classes;    /* a bit for each enum fault_class */
    bool aimed;                /* false: every run is a plain seed */
    const char *out_dir;       /* created when the first failure is saved */
    uint64_t max_causes;       /* no further run counts once so many are found; 0: no limit */
    json_t *baseline;          /* a result whose failures are known; or NULL */
    struct staged_file *junit; /* or NULL */
};

/* Runs the search and reports on it. Returns the command's exit status. */
int explore(const struct run_config *config, const struct search_config *options);

#endif
