/*
 * How a check makes a finding. It drafts one on its own stack, adds lines and related locations,
 * and then either reports or discards it.
 *
 * Reports of one kind with the same key are merged: their counts add up, and the text of the worse
 * one stays. A finding that was kept has a fixed address until the checks are freed, so a check may
 * hold on to it, and add to it when it learns more.
 */
#ifndef TRACES_CHECKS_DRAFTS_H
#define TRACES_CHECKS_DRAFTS_H

#include "traces/checks/checks.h"

/* The findings of one run. Starts zeroed. */
struct findings {
    struct finding **all, *cause;
    size_t count, of_kind[CHECKS][SEVERITIES];
    uint64_t left_out;
    struct map by_key;
};

struct finding finding_draft(enum check kind, struct event_location at, const char *format, ...)
    PRINTF_LIKE(3);
void finding_set_kind(struct finding *finding, enum check kind); /* and its usual severity */
void finding_explain(struct finding *finding, const char *format, ...)
    PRINTF_LIKE(2); /* adds a line */

/* Adds a related location, unless it has no stack. */
void finding_relate(struct finding *finding, const char *label, struct event_location at);

/* Takes over the draft's texts. Returns the finding that is kept, or NULL if there are too many. */
struct finding *finding_report(struct checks *checks, struct finding *finding);
void finding_discard(struct finding *finding);

void findings_suppress(struct findings *found, const struct checks_config *config);

/*
 * If the run failed, at an event other than 0, the likeliest cause with a rank of at least `least`
 * becomes an error. The findings are then sorted.
 */
void findings_conclude(struct findings *found, uint64_t failure_event, enum cause_rank least);

/* After that, sets `same_as` where several hosts made one mistake. Each keeps its own count. */
void findings_pair_hosts(struct findings *found, struct stacks *stacks);
void findings_free(struct findings *found);

#endif
