/* Reads the events of a trace in the TRACE_BLOCKS encoding, for reader.c. The file is not trusted.
 */
#ifndef TRACES_BLOCKS_H
#define TRACES_BLOCKS_H

#include "traces/reader.h"

struct blocks;

/*
 * `fd` must be seekable, and `start` is where the first block may begin. `kinds` gives our kind for
 * each of the trace's rows. Both must outlive the result.
 */
struct blocks *blocks_open(int fd, uint64_t start, const uint32_t *kinds, size_t row_count);
void blocks_close(struct blocks *blocks);

/* The earliest event of any lane. It is valid until the next call. */
enum trace_status blocks_read(struct blocks *blocks, const struct event **event);

#endif
