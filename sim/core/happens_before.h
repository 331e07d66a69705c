/*
 * Happens-before, as vector clocks. A run has them only while it looks for DMA races, and they
 * never change it.
 *
 * A clock has an entry for each agent: something whose steps are in order among themselves. The
 * first agents are the hosts' CPUs, and sim/rdma adds the QPs. All threads and processes of a host
 * are one agent, ordered as they ran. They can synchronise through plain memory, which nothing here
 * could see, so any finer order would give false alarms. The search varies the order instead.
 *
 * An edge too many can only hide a race. So whatever might be an edge is taken for one.
 */
#ifndef SIM_CORE_HAPPENS_BEFORE_H
#define SIM_CORE_HAPPENS_BEFORE_H

#include "sim/core/run.h"

/* It starts zeroed, and then knows of no step. */
struct clock {
    uint32_t *ticks;
    uint32_t count;
};

/* One step of one agent. Ticks count from 1. */
struct moment {
    uint32_t agent, tick;
};

void clock_join(struct clock *clock, const struct clock *other);
void clock_learn(struct clock *clock, struct moment moment);
void clock_free(struct clock *clock);

static inline bool clock_knows(const struct clock *clock, struct moment moment)
{
    return moment.agent < clock->count && clock->ticks[moment.agent] >= moment.tick;
}

void happens_before_start(struct run *run); /* it lasts as long as the supervisor */

struct clock *cpu_clock(const struct host *host);
struct moment cpu_moment(const struct host *host);

/* `clock` learns all that the host has done so far, and nothing that it does later. */
void cpu_release(const struct host *host, struct clock *clock);

/* For a signal whose sender is unknown: the host learns all that any host has done so far. */
void cpu_acquire_all(const struct host *learner);

/* A message between hosts carries the number. Both do nothing unless the run has clocks. */
uint64_t cpu_send(const struct host *host);
void cpu_receive(const struct host *host, uint64_t message);

#endif
