/*
 * A trial is one run, described by what it adds to the configuration that the user gave.
 *
 * It has two forms that must mean the same: trial_apply() changes a configuration, and
 * plan_file_write() writes a plan file. A plan cannot express a `strategy` or the packet loss
 * of FAULT_CLASS_RECOVERABLE, so a failure is turned into forced choices before it is saved.
 */
#ifndef SIM_EXPLORE_TRIAL_H
#define SIM_EXPLORE_TRIAL_H

#include <jansson.h>

#include "sim/core/config.h"
#include "traces/base/base.h"

enum fault_class {
    FAULT_CLASS_TIMING,      /* no fault: only the schedule varies */
    FAULT_CLASS_RECOVERABLE, /* packet loss and link flaps, within the QP's retries */
    FAULT_CLASS_FATAL,       /* a host is killed, lost or cut off, or loses its device */
    FAULT_CLASS_CALLS,       /* one verbs or rdma_cm call fails */
    FAULT_CLASS_TRANSIENT,   /* a QP, a connection, a link or a host breaks, and then heals */
    FAULT_CLASSES
};

/* As --fault-classes takes them. The first is NULL, and the last is "all". */
extern const char *const fault_class_names[FAULT_CLASSES + 1];

/* The search adds one or two rules. A replay adds one for each failed operation that it forces. */
enum { MAX_TRIAL_RULES = 8 };

struct trial_choice {
    struct choice_name name;
    uint64_t value;
};

struct trial {
    uint64_t number; /* of the run in the search; users see this as the seed */
    uint64_t seed;   /* differs from `number` when several fault classes alternate */
    enum fault_class fault_class;
    bool default_schedule;     /* the seed makes no choice, so only `choices` apply */
    bool device_steps;         /* as in struct run_config; it does not change the run */
    bool names_sites;          /* likewise */
    bool stops_at_crash;       /* as in struct run_config; the saved run goes on to its end */
    bool is_aimed;             /* it branches from an earlier run; see aim.h */
    struct strategy strategy;  /* as in struct run_config */
    uint64_t max_delay_ns;     /* replaces --max-delay, unless 0 */
    uint32_t unconnected_host; /* the rule hits this host before its first RDMA packet; or 0 */
    /* As in struct run_config. They do not change the run. */
    uint64_t race_budget, accesses_from_ns, accesses_until_ns;
    struct rule rules[MAX_TRIAL_RULES];
    size_t rule_count;
    struct trial_choice *choices; /* forced; a later value for a name replaces an earlier one */
    size_t choice_count;
    struct run_guide *guide; /* or NULL; a plan cannot express it */
};

/* Adds a rule, written as for --fault. Dies if it is not valid. */
void trial_add_rule(struct trial *trial, const char *format, ...) PRINTF_LIKE(2);
void trial_add_choices(struct trial *trial, const struct forced_choices *choices);

struct trial trial_copy(const struct trial *trial); /* with choices of its own */

/* Frees the choices, which are all that a trial owns. */
void trial_free(struct trial *trial);

/* Also extends the configuration's plan, so that the run's trace can be replayed. */
void trial_apply(const struct trial *trial, struct run_config *config);

/* A choice's value. A time gets the largest unit that keeps it whole, after `separator`. */
char *choice_value_text(enum choice kind, uint64_t value, const char *separator);

#endif
