/*
 * What a run tells the search about itself: which orders of events it showed and when, which
 * choices it made, and which of its calls failed. It is worked out from the events alone, and
 * changes no run.
 *
 * An order is a hash of something that can recur in other runs: two successive calls of a thread,
 * two successive calls of a host's different threads, the order in which requests of different QPs
 * set out for a host, or how far a host's peers got ahead of it.
 *
 * The run writes this to a file for the process that forked it, so the format is never stored.
 */
#ifndef SIM_CORE_FEEDBACK_H
#define SIM_CORE_FEEDBACK_H

#include "sim/core/choice_names.h"
#include "traces/stacks.h"

/* A time in a run, at which a delay or a fault can be aimed. */
struct moment {
    uint64_t time_ns;
    uint32_t host;
    uint32_t qp; /* the RC QP that the host last posted a send to, from 1; or 0 */
};

/* Numbers each host's QPs as rules do. It starts zeroed, and the caller clears the map. */
struct rc_qps {
    struct map ordinals;
};

/* Takes every event. If it is a send that was posted to an RC QP, returns that QP's number. */
uint32_t rc_qps_follow(struct rc_qps *qps, const struct event *event);

enum { ORDER_MOMENTS = 3, SITE_NAME_BYTES = 120 };

struct order {
    uint64_t key, count;
    /*
     * How many calls its thread made, with nothing new among them, before it first showed this; but
     * at most the mean number between two occurrences. So set-up, where all is new, has a rarity of
     * about 1, and the first wrap of a ring has that of the ring's size.
     */
    uint64_t rarity;
    struct moment moments[ORDER_MOMENTS]; /* the first occurrence, then a sample of the others */
};

struct made_choice {
    struct choice_name name;
    uint64_t value, time_ns;
    char text[CHOICE_TEXT_BYTES]; /* the name, since a point's number may be its process's own */
};

/* A call with its stack, on whichever host. */
struct call_site {
    uint64_t key;
    uint64_t offset; /* of its innermost frame */
    uint32_t kind;   /* of its event */
    uint32_t stack;
    bool failed;                /* with an errno, an error status or a CM event that is an error */
    char name[SITE_NAME_BYTES]; /* its innermost frame, if names were asked for */
};

struct feedback {
    struct order *orders;
    struct made_choice *choices; /* in the order of their times */
    struct call_site *sites;
    /*
     * For each host: the longest time for which data went on flowing while one of its threads was
     * delayed, until all were waiting for it. 0: no delay was long enough to tell.
     */
    uint64_t *leads_ns;
    size_t order_count, choice_count, site_count, host_count;
};

/* In the run. */
struct feedback_collector *feedback_collector_new(struct stacks *stacks, uint32_t host_count);
void feedback_collector_free(struct feedback_collector *collector);
void feedback_add_event(struct feedback_collector *collector, const struct event *event);
void feedback_write(struct feedback_collector *collector, int fd, bool with_names);

/* In the search. */
struct feedback *feedback_read(int fd);
void feedback_free(struct feedback *feedback);

#endif
