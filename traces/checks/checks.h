/* Checks: they read the stream of events, simulated or recorded, and report what they find in it.
 */
#ifndef TRACES_CHECKS_CHECKS_H
#define TRACES_CHECKS_CHECKS_H

#include "traces/checks/findings.h"

/* A request that is over, as the checks matched it with its completion. */
struct completed {
    struct place posted, polled;
    uint32_t qp; /* on its host, from 1 */
    uint64_t cq, index, opcode, length, status;
    bool receive, signalled;
    struct message_sent {
        struct place posted;
        uint32_t qp;
        uint64_t index;
    } sent; /* for a receive: the peer's request, where that is known */
};

typedef void completion_reader(const struct completed *work);

struct check_setup {
    bool on;        /* when off, a stall is still described */
    bool simulated; /* the devices speak for themselves */
    bool whole;     /* every host's events are there */
    struct stacks *stacks;
    completion_reader *completed; /* or NULL */
};

void checks_open(struct check_setup setup);
void checks_read(const struct event *event, uint64_t number);

/*
 * Concludes the findings. Returns whether the events show a failure: a command that failed, a
 * stall, or, where they cannot tell how the programs ended, an error that nothing made good.
 */
bool checks_finish(void);
void checks_list_unfinished(completion_reader *each); /* every live QP's oldest signalled send */
void checks_close(void);

uint32_t checks_stack_of_post(uint32_t host, uint32_t qpn, bool receive, uint64_t index); /* or 0 */
bool checks_watch_was_cut(void); /* some process used up its budget for watching buffers */

#endif
