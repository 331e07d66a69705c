/*
 * Every free choice of a run goes through here. A choice has a name, and 0 is always the ordinary
 * answer. A pinned answer comes first; else the seed gives one. A replay has only pinned answers.
 */
#ifndef SIM_CORE_CHOICES_H
#define SIM_CORE_CHOICES_H

#include "sim/core/choice_names.h"
#include "sim/sched/task.h"

/* A choice as it comes up. */
struct choice_point {
    struct choice_name name; /* with an ordinal of 0, they are counted here */
    uint64_t site, visit;    /* see shim/abi/points.h. With a visit of 0, these are counted too */
    uint64_t favourite;      /* the seed's answer, plus 1, where the caller knows better */
    bool seeded;             /* the answer was the seed's */
};

void choices_start(void);
bool choices_are_made(void); /* false in the calm run */
const struct strategy *choices_strategy(void);

/* Between 0 and `most`. An answer other than 0 must be noted before it is acted on. */
uint64_t choice_answer(struct choice_point *occasion, uint64_t most);
void choice_note(const struct choice_point *occasion, uint64_t value, const struct thread *thread,
                 uint32_t stack);

/* Both at once, for a choice of the host's. `sort` tells its occasions apart. */
uint64_t choose(const struct host *host, enum choice kind, uint64_t sort, uint64_t most);

size_t choices_unused(void);

#endif
