/*
 * Reads a trace file as a stream, in any of its encodings. The file is not trusted: whatever it
 * holds gives an event, an error or a status, and never an assertion or an unbounded allocation.
 * Events come back with this version's kinds, and with 0 in the fields that an older writer did not
 * have.
 */
#ifndef TRACES_READER_H
#define TRACES_READER_H

#include <jansson.h>

#include "traces/stacks.h"

enum trace_status { TRACE_EVENT, TRACE_END, TRACE_TRUNCATED, TRACE_DAMAGED };
enum { TRACE_ERROR_BYTES = 160 };

struct trace_reader;

/* NULL, with the reason in `err`, unless the file begins as a trace that this version reads. */
struct trace_reader *trace_reader_open(const char *path, char err[TRACE_ERROR_BYTES]);
void trace_reader_close(struct trace_reader *reader);

/* The event is valid until the next call. Its stack number refers to trace_stacks(). */
enum trace_status trace_read(struct trace_reader *reader, const struct event **event);
enum trace_status trace_read_any(struct trace_reader *reader,
                                 const struct event **event); /* definitions too */
struct stacks *trace_stacks(struct trace_reader *reader);

int trace_fd(const struct trace_reader *reader);
const json_t *trace_header(const struct trace_reader *reader);
const json_t *trace_result(const struct trace_reader *reader); /* after TRACE_END; may be NULL */

#endif
