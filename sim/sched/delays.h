/*
 * Injected delays: holding a thread, or its whole host, at a scheduling point.
 *
 * There are two steps, because a point at which nothing is delayed must leave no trace in the run.
 * The thread then goes on as if it had never asked.
 */
#ifndef SIM_SCHED_DELAYS_H
#define SIM_SCHED_DELAYS_H

#include "sim/core/choices.h"
#include "sim/sched/task.h"

struct delay {
    struct choice_point point;
    uint64_t length_ns; /* 0: none */
};

/* For a REQUEST_POINT of the running thread. */
struct delay delay_decide(const struct thread *thread, const struct request *request);

/* Records the choice, with the stack that `stack_of` gives, and deschedules the thread. */
void delay_inject(struct thread *thread, struct delay delay,
                  uint32_t (*stack_of)(struct thread *thread));

#endif
