/* What a seed does: the style of its search, and the answer that it gives to each choice. */
#ifndef SIM_SCHED_STRATEGY_H
#define SIM_SCHED_STRATEGY_H

#include "sim/core/choices.h"

struct strategy strategy_of(uint64_t seed);

/* For an occasion that the strategy has picked. Between 1 and `most`, or 0 after all. */
uint64_t strategy_answer(const struct strategy *strategy, const struct choice_point *occasion,
                         uint64_t most);
bool strategy_varies(const struct strategy *strategy, enum choice kind);

/* Counts a delay against the run's allowance. */
uint64_t strategy_allows(void); /* the longest delay that the run's allowance still permits */
void strategy_spend(uint64_t delay_ns);

#endif
