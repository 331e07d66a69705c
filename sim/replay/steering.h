/* What the files that steer share: steering.c makes and judges the runs, and the others use that.
 */
#ifndef SIM_REPLAY_STEERING_H
#define SIM_REPLAY_STEERING_H

#include "sim/replay/steer.h"

/* Longer than programs' usual deadlines. It also bounds what a damaged trace can ask for. */
#define MAX_PAUSE_NS (600 * SECOND)

struct steering {
    struct run_config *config;          /* each run takes it as it then is */
    const struct run_summary *recorded; /* what a run must have */
    const struct script *script;
    struct builds *builds;
    struct pool *pool;
    struct steered_run latest; /* its trial is changed in place for the next run */
    bool out_of_time;          /* a run has reached the wall limit, so no search goes on */
};

/* These return whether the run has all of the recorded failure. The first runs the latest trial. */
bool steering_run(struct steering *steering);
bool steering_judge(struct steering *steering, const struct outcome *outcome);

/* Makes the latest trial force the choices that this one's seed or guide makes, and runs it. */
bool steering_adopt(struct steering *steering, const struct trial *trial);

/* Takes back the seed, rules and choices that the latest trial has gained since `before`, and runs
 * it. */
void steering_undo(struct steering *steering, const struct trial *before);

/*
 * Finds a recorded call in the latest run, by its kind and ordinal (see call_mark). With a kind of
 * 0, it finds that run's own event of that number. `point` gets the scheduling point before the
 * call.
 */
bool steering_find_call(const struct steering *steering, const struct call_mark *call,
                        struct choice_name *point, uint64_t *time_ns);

void read_script_of(const struct outcome *outcome, struct script *script);

/* The try_ functions return whether the failure came. If so, the latest run has it. */

/* steer_delays.c */
bool try_recorded_pauses(struct steering *steering);
bool try_recorded_order(struct steering *steering); /* it keeps its delays in any case */
bool try_late_receive(struct steering *steering);
bool try_late_peer(struct steering *steering);

/* steer_script.c. A search begins from the latest run. */
struct script_search *script_search_new(const struct steering *steering);
void script_search_free(struct script_search *search);
bool try_plain_script(struct steering *steering, struct script_search *search);
bool try_kills_in_script(struct steering *steering, struct script_search *search);
bool try_varied_script(struct steering *steering, struct script_search *search); /* one run */

/* steer_faults.c. If the failure does not come, these leave the trial as it was. */
bool try_recorded_faults(struct steering *steering);
bool shows_kill(const struct steering *steering);
bool try_kills(struct steering *steering);
bool try_packet_loss(struct steering *steering);
bool try_kill_after_hang(struct steering *steering);
bool try_imitation(struct steering *steering);

#endif
