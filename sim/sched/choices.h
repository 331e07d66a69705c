/*
 * Every free choice of a run goes through choose(). A choice is named hostN.KIND.ORDINAL, and 0 is
 * always the ordinary answer. A pinned answer comes first; else the seed gives one, from the name
 * alone. A replay has only pinned answers.
 */
#ifndef SIM_SCHED_CHOICES_H
#define SIM_SCHED_CHOICES_H

#include "sim/sched/task.h"

enum choice {
    CHOICE_START, /* how long the host's command starts late, in ns */
    CHOICE_PAUSE, /* how long a thread that could run does not, in ns */
    CHOICE_NEXT,  /* how many ready threads are passed over */
    CHOICE_SLICE, /* after how many ns a turn is cut short */
    CHOICE_WAKE,  /* how many of a futex's waiters are passed over */
    CHOICE_WIRE,  /* how long an RDMA packet is held up, in ns */
    CHOICE_IP,    /* the same for TCP and UDP */
    CHOICE_KINDS
};

/* Between 0 and `most`. */
uint64_t choose(const struct host *host, enum choice kind, uint64_t most);

bool choice_pin(struct map *pins, const char *name, uint64_t value, struct problem *problem);
size_t choices_unused(void);

#endif
