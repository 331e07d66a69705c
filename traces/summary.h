/*
 * `show --summary`: each host's set-up and command, and how many events of each kind it has. Its
 * memory is bounded, whatever the trace holds.
 */
#ifndef TRACES_SUMMARY_H
#define TRACES_SUMMARY_H

#include <jansson.h>
#include <stdio.h>

#include "traces/event.h"

struct trace_summary;

struct trace_summary *trace_summary_new(void);
void trace_summary_add(struct trace_summary *summary, const struct event *event);

/* `header` and `result` are the trace's. The result may be NULL. */
void trace_summary_print(const struct trace_summary *summary, FILE *out, const json_t *header,
                         const json_t *result);
void trace_summary_free(struct trace_summary *summary);

#endif
