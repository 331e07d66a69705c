/*
 * Writes a compressed trace file: a header, events, and the result. After a write error it goes on
 * accepting events and drops them, and trace_writer_close() reports the error.
 */
#ifndef TRACES_WRITER_H
#define TRACES_WRITER_H

#include <jansson.h>

#include "traces/event.h"

struct trace_writer;

/* Takes over the descriptor. The event rows are added to the header. NULL: out of memory. */
struct trace_writer *trace_writer_open(int fd, json_t *header);
void trace_write(struct trace_writer *writer, const struct event *event);

/* Returns the first error of the writer's whole life, as a negative errno, or 0. */
int trace_writer_close(struct trace_writer *writer, const json_t *result);

#endif
