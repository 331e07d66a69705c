/*
 * Saves a failure as KIND-SEED.plan, .trace and .log, and reports it on standard error. The trial
 * is run once more for this, in full detail, which also shows whether the failure repeats.
 */
#ifndef SIM_EXPLORE_SAVE_H
#define SIM_EXPLORE_SAVE_H

#include "sim/explore/pool.h"

struct failure_report {
    const char *id;
    const struct trial *trial; /* shrunk */
    uint64_t first_seed;       /* of the first run that failed with this cause */
    uint64_t count, runs;      /* `count` of the search's `runs` did */
    bool is_aimed;             /* that run was, so its number is no seed */
    bool is_first;             /* its trace also goes to the file of --trace */
    bool is_shrunk;            /* only then is its race looked for */
    const json_t *earlier;     /* the entries so far, or NULL */
};

/*
 * Returns the failure's entry for --json. It returns NULL, with nothing saved, if it was
 * interrupted, or if an earlier entry has the same race; that one then counts these runs too.
 */
json_t *save_failure(struct pool *pool, const struct run_config *config, const char *out_dir,
                     const struct failure_report *report);

/* Creates the directory of --out and its parents. Dies unless it can be written to. */
void make_out_dir(const char *path);

/* Saves only the trace of a run that is no failure. Returns its path, a new string. */
char *save_trace(const struct outcome *outcome, const char *out_dir, const char *kind);

#endif
