/*
 * What traces cannot tell. That they show no failure means little if a file is cut short, or if a
 * recorded process has no ending: it may have hung, crashed or been killed.
 */
#ifndef SIM_REPLAY_COVERAGE_H
#define SIM_REPLAY_COVERAGE_H

#include "traces/merge.h"

/* The order matters: a later one tells less. */
enum coverage_level {
    COVERAGE_WHOLE,
    COVERAGE_PARTIAL, /* the files are whole, but the recorder did not see everything */
    COVERAGE_BROKEN,  /* a file is cut short, or has no events */
};

struct coverage;

struct coverage *coverage_new(const struct merge *merge);

/* For the event that merge_next() has just returned. */
void coverage_add(struct coverage *coverage, const struct event *event);

/* Tells the user what is missing, and frees the coverage. The merge must be at its end. */
enum coverage_level coverage_report(struct coverage *coverage);

#endif
