/* Reads a trace file as a stream. The file is not trusted. */
#ifndef TRACES_READER_H
#define TRACES_READER_H

#include <jansson.h>

#include "traces/stacks.h"

enum trace_status { TRACE_EVENT, TRACE_END, TRACE_TRUNCATED, TRACE_DAMAGED };
enum { TRACE_PROBLEM_BYTES = 160 };

struct trace_reader;

/* NULL, with the reason in `problem`, unless the file begins as a trace that this version reads. */
struct trace_reader *trace_reader_open(const char *path, char err[TRACE_PROBLEM_BYTES]);
void trace_reader_close(struct trace_reader *reader);

/* The event lasts until the next call. Its stack is among the reader's own. */
enum trace_status trace_read(struct trace_reader *reader, const struct event **event);
enum trace_status trace_read_any(struct trace_reader *reader,
                                 const struct event **event); /* definitions too */
struct stacks *trace_stacks(struct trace_reader *reader);

int trace_fd(const struct trace_reader *reader);
const json_t *trace_header(const struct trace_reader *reader);
const json_t *trace_result(const struct trace_reader *reader); /* after TRACE_END; may be NULL */

#endif
