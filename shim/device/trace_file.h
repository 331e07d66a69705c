/*
 * A process's own trace file. Records are written into a shared mapping of it, so they cost no
 * system call and survive a kill. No descriptor stays open, since the program might close it.
 *
 * The file is valid at every instant: a zero byte ends it. After an error there is one warning, and
 * later events are dropped. One thread at a time may use a file.
 */
#ifndef SHIM_DEVICE_TRACE_FILE_H
#define SHIM_DEVICE_TRACE_FILE_H

#include <limits.h>

#include "traces/format.h"

struct trace_file {
    bool writable;
    char path[PATH_MAX];
    uint64_t limit;  /* in bytes; 0: none */
    uint8_t *window; /* the part of the file that is mapped, or NULL */
    uint64_t window_start, window_bytes, used;
    void *lock_mapping; /* holds the file's flock() for as long as the process lives */
    struct codec codec;
    struct flight *flight; /* if there is a limit */
};

/* `file` must be zeroed. In `pattern`, %p stands for the pid. */
void trace_file_open(struct trace_file *file, const char *pattern, uint64_t limit, bool is_child);
void trace_file_put(struct trace_file *file, const struct event *event);
void trace_file_trim(struct trace_file *file); /* to what is used; more may still be put */

/* In the child of a fork: leaves the file to the parent, and zeroes `file`. */
void trace_file_abandon(struct trace_file *file);

#endif
