/* Several traces as one stream of events, with their hosts, processes and threads numbered anew. */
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
    struct map numbers;
    struct end **ends; /* see causes.c */
    size_t end_count;
    struct map ends_by_number;
    bool has_gap;
};

struct merge {
    struct merge_source *sources;
    size_t count;
    struct stacks *stacks; /* where the events' stacks go */
    uint32_t processes;
    struct map threads_by_host; /* how many */
    struct merge_source *last;  /* where the latest event came from */
    struct event event;
};

/* Takes over the reader. */
void merge_add(struct merge *merge, const char *path, struct trace_reader *reader);

/* The earliest that is left and has its causes behind it, or NULL. It lasts until the next call. */
const struct event *merge_next(struct merge *merge);
void merge_close(struct merge *merge);

#endif
