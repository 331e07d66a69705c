/*
 * How a seed preempts threads between instructions.
 *
 * A breakpoint costs real time at every hit, so a run arms only a sample of the instructions that
 * may touch shared memory. The sample is drawn from the code and not from the run, so a rare path
 * is as likely to be in it as a hot one. The seed then picks some visits of the armed instructions.
 */
#ifndef SHIM_STRATEGY_PREEMPTION_H
#define SHIM_STRATEGY_PREEMPTION_H

#include "shim/strategy/strategy.h"

bool strategy_preempts(const struct strategy *strategy);

/* For the supervisor. `code_bytes` is the size of all the code that the sample is drawn from. */
bool strategy_samples_function(const struct strategy *strategy, uint64_t function,
                               uint64_t code_bytes);
bool strategy_arms_instruction(const struct strategy *strategy, uint64_t site, bool is_locked,
                               uint64_t code_bytes);
uint64_t strategy_preemption_ns(const struct strategy *strategy, uint64_t site, uint64_t visit,
                                uint64_t max_ns);

/* For the preload, which counts these for its process. */
struct preemption_tally {
    uint64_t hits, picks;
};

/* False once an instruction has had so many hits that its breakpoint is no longer worth them. */
bool strategy_keeps_armed(const struct strategy *strategy, uint64_t hits,
                          const struct preemption_tally *tally);
bool strategy_picks_instruction(const struct strategy *strategy, enum side side, uint64_t site,
                                uint64_t visit, const struct preemption_tally *tally);

#endif
