/*
 * A finding: one distinct thing that the checks have to say about a run, with a count of how often
 * it happened. Only the checks make findings (drafts.h); other folders read them (checks.h).
 */
#ifndef TRACES_CHECKS_FINDINGS_H
#define TRACES_CHECKS_FINDINGS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "traces/checks/kinds.h"

/* Where and when something happened. */
struct event_location {
    uint64_t event; /* its number; 0: it has not happened */
    uint64_t time_ns;
    uint32_t host, stack, thread;
};

/*
 * How likely a finding is to be why a run failed, least likely first. The finding with the highest
 * rank, and among those the earliest, becomes the cause.
 */
enum cause_rank {
    RANK_NONE,
    RANK_SYMPTOM, /* true of the failure, but it explains little */
    RANK_HAZARD,  /* it may have done harm that no event shows */
    RANK_FAULT,   /* an injected fault, with no effect that the checks can see */
    RANK_FAILURE, /* something failed, and the program did not recover */
    RANKS,
};

/* More stacks than this would bury the message. Further ones are dropped. */
enum { MAX_RELATED = 6 };

struct finding {
    enum check kind;
    enum severity severity;
    enum cause_rank rank;
    struct event_location at;
    uint64_t since;   /* the event that made it inevitable, if that was earlier */
    uint64_t latest;  /* the event of its latest report */
    uint32_t process; /* that it happened to; 0: unknown */
    uint64_t key;     /* what makes two of a kind the same; 0: their first related location */
    char *what;       /* the first line, without its full stop */
    char *why;        /* further lines, each after a newline; or NULL */
    struct related_location {
        const char *label; /* such as "posted", which is shown as "posted at" */
        struct event_location at;
    } related[MAX_RELATED];
    size_t related_count;
    uint64_t count;   /* one with 0 only adds to another, and is not shown alone */
    uint64_t flushed; /* WRs that were flushed because of it */
    uint64_t lost_ns; /* the time that it cost, over all its reports */
    bool promoted;    /* it is an error only because it is the cause */
    bool suppressed;
    const struct finding *same_as; /* another host's finding of the same mistake; or NULL */
};

#endif
