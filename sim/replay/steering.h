/* What steer.c and steer_faults.c share. */
#ifndef SIM_REPLAY_STEERING_H
#define SIM_REPLAY_STEERING_H

#include "sim/replay/steer.h"

struct steering {
    const struct run_config *config;
    const struct run_summary *recorded;
    struct pool *pool;
    struct steered_run latest; /* its trial is changed in place for the next run */
    bool out_of_time;          /* a run has reached the wall limit, so no search goes on */
};

/* Runs the latest trial, and returns whether that has all of the recorded failure. */
bool steering_run(struct steering *steering);

/* Takes back the rules and choices that the latest trial has gained since `before`, and runs it. */
void steering_undo(struct steering *steering, const struct trial *before);

/*
 * Finds a recorded call in the latest run, by its kind and ordinal. With a kind of 0, it finds that
 * run's own event of that number. `point` gets the scheduling point before the call.
 */
bool steering_find_call(const struct steering *steering, const struct call_mark *call,
                        struct choice_name *point, uint64_t *time_ns);

/* These return whether the failure came. If not, they leave the trial as it was. */
bool try_recorded_faults(struct steering *steering);
bool try_outside_events(struct steering *steering);
bool try_imitation(struct steering *steering);

#endif
