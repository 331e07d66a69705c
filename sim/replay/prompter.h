/*
 * The prompter is the guide (see sim/core/guide.h) that makes a run keep a script's times.
 *
 * A simulated thread is nearly always early, so it is delayed until its next step is due. If a step
 * comes late, the rest of the script slips by as much, which keeps the order.
 *
 * A recording has one time for each call. It does not say where between two calls the thread spent
 * the time, nor when a completion came that was polled later. So each timed step has a `way`, and
 * the search varies those.
 */
#ifndef SIM_REPLAY_PROMPTER_H
#define SIM_REPLAY_PROMPTER_H

#include "sim/core/guide.h"
#include "sim/replay/follower.h"

struct way {
    /* The thread waits at this scheduling point since its previous step; 0: just before the call */
    uint8_t wait_point;
    bool polls_late;   /* it waits before a poll even if the recording has empty ones */
    bool cqe_late;     /* a send's CQE comes as late as the recording allows */
    bool message_late; /* so does its message */
};

struct prompter {
    struct run_guide guide;
    const struct script *script;
    const uint32_t *cast;
    struct way *ways;  /* from the script's first timed step on; the caller's */
    size_t first_step; /* the steps before this one are not timed */
    uint64_t lead_ns;  /* the run's time at that step; 0: it is not known */

    /* These exist only in the run's process. */
    struct follower follower;
    struct step_reader reader;
    int64_t offset_ns; /* from the script's time to the run's */
    bool has_offset;
};

struct prompter prompter_for(const struct script *script, const uint32_t *cast, struct way *ways);

#endif
