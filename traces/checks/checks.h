/*
 * The checks read a stream of events, simulated or recorded, and report findings: why a call or a
 * WR failed, what was misused, and why a run hangs.
 *
 * Every finding comes from an event, so a trace gives the findings of the run that wrote it. Events
 * are not trusted, and a trace may lack any of them: what is unknown is never held against a
 * program.
 *
 * This folder may use traces/base and traces/. Other folders use only this header, findings.h and
 * kinds.h; state.h is where to start reading the rest.
 */
#ifndef TRACES_CHECKS_CHECKS_H
#define TRACES_CHECKS_CHECKS_H

#include <jansson.h>
#include <stdio.h>

#include "traces/checks/findings.h"
#include "traces/stacks.h"

/* A WR that is done, as the checks matched it with its completion. */
struct completed_wr {
    struct event_location posted, polled;
    uint32_t qp; /* on its host, from 1 */
    uint64_t cq, index, opcode, length, status;
    bool receive, signalled;
    struct sent_message {
        struct event_location posted;
        uint32_t qp;
        uint64_t index;
    } sent; /* for a receive: the peer's WR, where that is known */
};

typedef void wr_callback(const struct completed_wr *wr, void *data);

/* Hides findings that have `pattern`, a glob, within a frame or a module name of any stack. */
struct suppression {
    size_t kind; /* an enum check, or CHECKS for any */
    const char *pattern;
};

/* What the pointers refer to must outlive the checks. */
struct checks_config {
    bool enabled;   /* when not, only stalls and the simulator's own reports give findings */
    bool simulated; /* the devices report retries, losses and failed WRs themselves */
    bool all_hosts; /* the stream has the events of every host, and says how each ended */
    struct stacks *stacks;
    const struct suppression *suppressions;
    size_t suppression_count;
    wr_callback *on_wr_done; /* or NULL */
    void *data;              /* for on_wr_done */
};

struct checks;

struct checks *checks_new(struct checks_config config);
void checks_free(struct checks *checks);

/* `number` counts the stream's events from 1. */
void checks_add_event(struct checks *checks, const struct event *event, uint64_t number);

/*
 * Ends the stream: applies the suppressions, picks the cause and sorts the findings. Returns
 * whether the events show a failure: a command that failed, a stall, or, where they cannot tell how
 * the programs ended, an error that the program did not recover from.
 */
bool checks_conclude(struct checks *checks);

/* The results, once concluded. The cause comes first; then they go by severity, and by event. */
struct finding *const *checks_findings(const struct checks *checks, size_t *count);
const struct finding *checks_cause(const struct checks *checks); /* of the failure, or NULL */
bool checks_have_error(const struct checks *checks);
bool checks_explain_failure(const struct checks *checks); /* some error is more than a symptom */
void checks_print(const struct checks *checks, FILE *out, bool with_notes);
json_t *checks_json(const struct checks *checks);

/* Calls `each` for the oldest signalled send of every live QP that is in RTS. */
void checks_each_unfinished(struct checks *checks, wr_callback *each, void *data);

/* The stack that posted an outstanding WR, or 0. `index` counts its queue's WRs from 1. */
uint32_t checks_post_stack(struct checks *checks, uint32_t host, uint32_t qpn, bool receive,
                           uint64_t index);

/* Whether some process used up its budget for watching buffers. */
bool checks_watch_exhausted(const struct checks *checks);

#endif
