/* `rdmasim explore`: many runs, their failures grouped by cause, and each shrunk and saved. */
#ifndef SIM_EXPLORE_EXPLORE_H
#define SIM_EXPLORE_EXPLORE_H

#include <jansson.h>

#include "sim/core/config.h"
#include "traces/base/base.h"

enum trouble { TROUBLE_TIMING, TROUBLE_RECOVERABLE, TROUBLE_FATAL, TROUBLE_CALLS, TROUBLES };

struct departure {
    struct choice_name name;
    uint64_t value;
};

/* One run, by what it adds to the options that the search was given. */
struct trial {
    uint64_t number, seed; /* the same, unless several kinds of trouble take turns */
    enum trouble trouble;
    bool calm;              /* only the departures below are made */
    uint64_t calm_until_ns; /* the seed makes none before this */
    char rule[RULE_TEXT_BYTES];
    uint32_t early_host; /* the rule strikes this host before it has a peer; or 0 */
    char **lines;        /* further ones of a plan, ending in NULL; or NULL */
    struct departure *departures;
    size_t departure_count;
};

struct trial_files {
    int json_fd, trace_fd; /* the second may be -1 */
    bool watches;          /* posted buffers, which only helps to explain */
};

struct search {
    const struct run_config *run;
    uint64_t first_seed, runs /* 0: the default */, time_ns, jobs /* 0: one for each core */;
    unsigned troubles; /* a bit for each */
    const char *folder;
    int (*carry_out)(const struct trial *, struct trial_files); /* in a new process */
};

int explore(const struct search *search);

/* pool.c: runs side by side. Ctrl-C ends those under way, which then have no result. */
struct outcome {
    struct trial trial;
    json_t *result; /* or NULL */
    char *cause;    /* what makes two failures the same; NULL if it is none */
    int trace_fd, log_fd;
};

void pool_open(const struct search *search);
const struct run_config *pool_config(void);
size_t pool_size(void);
bool pool_has_room(void);
void pool_start(const struct trial *trial, bool traced, bool watches);
bool pool_take(struct outcome *outcome); /* false if none is under way */
struct outcome pool_run(const struct trial *trial, bool traced, bool watches);
bool pool_was_interrupted(void);
void pool_resume(void);
void outcome_free(struct outcome *outcome);
struct trace_reader *outcome_trace(const struct outcome *outcome);

/* troubles.c */
void troubles_learn(const struct outcome *calm);
bool troubles_can_strike(void);
uint64_t troubles_runs_needed(unsigned troubles); /* to fail every call once */
struct trial trial_for(uint64_t seed, unsigned troubles);

/* judge.c */
char *cause_of_failure(const struct trial *trial, const json_t *result);         /* or NULL */
const json_t *finding_at_fault(const struct trial *trial, const json_t *result); /* or NULL */

/* shrink.c: the same failure by pinned departures alone; in earnest, by as few as it takes. */
struct trial shrink(const struct trial *failing, const char *cause, bool in_earnest);

/* story.c */
char **trial_lines(const struct trial *trial);   /* as in a plan, ending in NULL */
json_t *story_of(const struct outcome *outcome); /* a sentence for each departure */

/* save.c */
void make_folder(const char *path);
void write_plan(const char *path, const struct run_config *config, const struct trial *trial,
                const json_t *story /* or NULL */);
/* Runs the trial once more, keeps its files and tells of it. Gives its entry for the JSON.
 */

json_t *save_failure(const struct search *search, const struct trial *trial, uint64_t seed,
                     uint64_t count, uint64_t runs);

#endif
