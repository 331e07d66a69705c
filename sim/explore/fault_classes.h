/*
 * Maps the number of a run in the search to its trial: a seed, and perhaps a fault to inject.
 *
 * Run 0 has the default schedule and no fault. After it the enabled classes alternate, and each
 * counts its own seeds from 1, so that no class skips a search strategy. Faults are aimed with the
 * trace of run 0, which shows which calls are made and when data flows.
 */
#ifndef SIM_EXPLORE_FAULT_CLASSES_H
#define SIM_EXPLORE_FAULT_CLASSES_H

#include "sim/core/feedback.h"
#include "sim/explore/trial.h"

/* The classes whose faults come at a moment. */
#define TIMED_FAULT_CLASSES (BIT(FAULT_CLASS_FATAL) | BIT(FAULT_CLASS_TRANSIENT))

/* Where faults can be injected. It starts zeroed. */
struct fault_targets {
    struct fallible_call *calls;
    size_t call_count;
    struct injection_time *times; /* for fatal faults */
    size_t time_count;
    struct moment *posts; /* to RC QPs, for transient faults */
    size_t post_count;
    uint64_t connected_ns; /* no fault comes earlier: the first send, or else that connection */
    uint64_t give_up_ns;   /* the longest time for which a QP retries */
    bool uses_cm;
    const struct run_config *config;
};

/* Reads the trace of a run with the default schedule. */
void fault_targets_learn(struct fault_targets *targets, const struct run_config *config,
                         struct trace_reader *reader);
void fault_targets_free(struct fault_targets *targets);

/* In both, `classes` has a bit for each enabled enum fault_class. */
uint64_t runs_to_fail_every_call(const struct fault_targets *targets, unsigned classes);
struct trial trial_for_run(const struct fault_targets *targets, unsigned classes, uint64_t number);

/* Adds a fault of the trial's class, fatal or transient. Successive rounds take each kind in turn.
 */
void trial_add_fault(struct trial *trial, const struct fault_targets *targets, uint64_t round,
                     struct moment moment);

#endif
