/* The findings of one run: one for each distinct cause, with a count. */
#ifndef TRACES_CHECKS_FINDINGS_H
#define TRACES_CHECKS_FINDINGS_H

#include <jansson.h>
#include <stdio.h>

#include "traces/checks/kinds.h"
#include "traces/stacks.h"

/* Where and when something happened. */
struct place {
    uint64_t event; /* 0: it has not */
    uint64_t time_ns;
    uint32_t host, stack, thread;
};

/* How likely a finding is to be why a run failed. The likeliest, and then the earliest, is taken.
 */
enum suspicion {
    SUSPECT_NOT,
    SUSPECT_SYMPTOM, /* true of the failure, but it explains little */
    SUSPECT_HAZARD,  /* it may have done harm unseen */
    SUSPECT_FAULT,   /* an injected fault, with no effect that the checks can see */
    SUSPECT_FAILURE,
};

enum { MAX_MARKS = 6 };

struct finding {
    enum check kind;
    enum severity severity;
    enum suspicion suspicion;
    struct place at;
    uint64_t since; /* the event that made it inevitable, if that was earlier */
    uint64_t key;   /* what makes two the same; 0: the kind, and the first mark */
    char *what, *why;
    struct mark {
        const char *label;
        struct place place;
    } marks[MAX_MARKS];
    size_t mark_count;
    uint64_t count, flushed;
    bool promoted, suppressed;
};

/* A finding is drafted, and then reported. Its kind may be settled on the way. */
struct finding draft(enum check kind, struct place at, const char *format, ...) PRINTF_LIKE(3);
void settle_kind(struct finding *finding, enum check kind);
void explain(struct finding *finding, const char *format, ...) PRINTF_LIKE(2); /* adds a line */
void mark(struct finding *finding, const char *label, struct place place);

/* Gives the one that is kept, which lasts; or NULL if there are too many. */
struct finding *report(struct finding *finding);
void discard(struct finding *finding);

/* With a kind of CHECKS, of any kind. */
void findings_suppress(size_t kind, const char *pattern);

/*
 * Applies the suppressions. If the run failed, at an event other than 0, its cause becomes an
 * error, provided that it is at least so likely.
 */
void findings_conclude(struct stacks *stacks, uint64_t failure_event, enum suspicion least);
bool findings_have_error(void);
const struct finding *findings_cause(void); /* of the failure, or NULL */
void findings_clear(void);

/* report.c */
void findings_print(FILE *out, struct stacks *stacks, bool with_notes);
json_t *findings_json(struct stacks *stacks);
struct finding *const *findings_list(size_t *count, uint64_t *left_out);

#endif
