/*
 * A process's own trace file. Records are written into shared mappings of it, so they cost no
 * system call and survive a kill. No descriptor stays open, since the program might close it.
 *
 * The file is valid at every instant. After an error there is one warning, and later events are
 * dropped. Threads may put events at once, each into a lane of its own. A file with a limit has no
 * lanes, and takes one thread at a time.
 */
#ifndef SHIM_DEVICE_TRACE_FILE_H
#define SHIM_DEVICE_TRACE_FILE_H

#include <limits.h>

#include "traces/format.h"

struct trace_file {
    bool writable;
    struct flight *flight; /* if there is a limit */
    void *lock_mapping;    /* holds the file's flock() for as long as the process lives */
    uint64_t end;          /* of the blocks that have been handed out */
    char path[PATH_MAX];
};

/* One stream of records; see struct block_head. It starts zeroed, apart from its number. */
struct lane {
    uint8_t *at, *end; /* what is left of its current block */
    void *mapping;     /* which begins at a multiple of the machine's page size */
    uint64_t bytes;    /* of all its blocks */
    uint32_t number;
    struct codec codec;
};

/* `file` must be zeroed. In `pattern`, %p stands for the pid. A `limit` of 0 bytes is none. */
void trace_file_open(struct trace_file *file, const char *pattern, uint64_t limit, bool is_child);
void trace_file_put(struct trace_file *file, struct lane *lane, const struct event *event);

/* In the child of a fork: leaves the file to the parent, and zeroes `file`. */
void trace_file_abandon(struct trace_file *file);

#endif
