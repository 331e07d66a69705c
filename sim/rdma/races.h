/*
 * The search for DMA races, in the runs that have a `race_budget`. It only observes.
 *
 * - edges.c knows what happens before each step of a WR
 * - races.c takes the accesses of devices and CPUs, and journals the races among them
 * - history.c compares each access with the earlier ones
 *
 * The preload traps only some of a CPU's accesses (shim/sim/guards/registered.c). No edge depends
 * on seeing one, so an access that is not seen can hide a race, and cannot cause a false alarm.
 */
#ifndef SIM_RDMA_RACES_H
#define SIM_RDMA_RACES_H

#include "sim/fabric/accesses.h"
#include "sim/rdma/device.h"
#include "sim/rdma/history.h"

struct races {
    struct edges *edges;
    struct map histories; /* by process */
    struct map reported;  /* the pairs of stacks and uses */

    /*
     * The devices catch up with a thread only after its timeslice, so whatever they do at its times
     * really comes after all of its accesses. Their `memory_access` events wait until then.
     */
    bool in_timeslice;
    struct event *waiting;
    size_t waiting_count;
};

/* A device's step, as far as its order goes. */
struct ordered_step {
    const struct clock *clock; /* what happens before it; valid until the next call */
    struct moment moment;      /* a tick of 0: it is not followed, and cannot be judged */
    struct actor actor;
};

/* edges.c. Each call of edges_before() is followed by one of edges_after(). */
struct edges *edges_new(const struct run *run);
void edges_post(struct thread *thread, const struct record *record);
void edges_call(struct thread *thread, const struct event *event);
struct ordered_step edges_before(const struct dma_access *access);
void edges_after(const struct dma_access *access);

/* races.c */
void races_start(struct run *run);
void races_timeslice(struct thread *thread);
void races_end_timeslice(struct run *run);
void races_on_device(const struct dma_access *access);
void races_on_cpu(struct thread *thread, struct event *event);

#endif
