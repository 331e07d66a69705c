/*
 * Several traces as one stream of events. Each trace of a bare preload becomes one host, and its
 * processes, threads and stacks are renumbered. In a merged stream time never goes back. It is
 * ordered by time, except that an effect waits for its cause (see causes.h).
 */
#ifndef TRACES_MERGE_H
#define TRACES_MERGE_H

#include "traces/reader.h"

struct merge_source {
    const char *path;
    struct trace_reader *reader;
    enum trace_status status;
    uint64_t count;     /* of the events taken */
    uint64_t offset_ns; /* added to its times */
    uint32_t host;      /* for events that name none */
    const struct event *next;
    struct map numbers; /* the merged number of each process, thread and stack */

    /* These belong to causes.c. */
    struct qp_end **ends;
    size_t end_count;
    struct map ends_by_qpn;
    bool has_gap, has_clock;
};

struct merge {
    struct merge_source *sources;
    size_t count;
    struct stacks *stacks; /* where the events' stacks go */
    bool renames_hosts;    /* every event gets its source's host, even if it names another */
    uint32_t processes;
    struct map threads_by_host; /* how many each has */
    struct merge_source *last;  /* where the latest event came from */
    struct event event;
};

/* Takes over the reader. */
void merge_add(struct merge *merge, const char *path, struct trace_reader *reader);

/* The next event, or NULL at the end. It is valid until the next call. */
const struct event *merge_next(struct merge *merge);
void merge_close(struct merge *merge);

#endif
