/*
 * A guide makes a run's choices from what the run has done so far. A replay follows a recording
 * with one. Its values are recorded like any other, so forcing them repeats the run without it.
 *
 * It is asked at every choice that is not forced, and before the seed. It lives in the run's own
 * process, so what it changes in itself is gone after the run.
 */
#ifndef SIM_CORE_GUIDE_H
#define SIM_CORE_GUIDE_H

#include "sim/core/choice_names.h"
#include "traces/event.h"

struct run_guide {
    void (*on_event)(struct run_guide *guide, const struct event *event);

    /* 0 leaves the choice to the seed. A value above the choice's limit is reduced to that. */
    uint64_t (*choose)(struct run_guide *guide, struct choice_name name, uint64_t now_ns);
};

#endif
