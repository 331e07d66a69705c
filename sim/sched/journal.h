/* The one stream of events: it feeds the digest, the trace, the checks and a replay's comparison.
 */
#ifndef SIM_SCHED_JOURNAL_H
#define SIM_SCHED_JOURNAL_H

#include "sim/sched/task.h"
#include "traces/print.h"

enum { DIGEST_TEXT_BYTES = 33 };

void journal_open(void);
void journal(struct event *event); /* stamps it with the time */
void journal_at(const struct host *host, struct event *event);
void journal_divert(void (*to)(const struct event *)); /* until it is called with NULL */

/* For what belongs in the digest and is too frequent for a trace. */
void journal_mix(const void *bytes, size_t length);

/* A pid as events give it: processes counted from 1, whatever the kernel calls them. */
uint64_t journal_pid(pid_t pid);

/* An address of code as a module and offset; 0 if it lies in no file. */
uint64_t journal_site(struct process *process, uint64_t address);
const struct modules *journal_modules(void);
uint32_t journal_module(const char *name); /* its number; 0: there are too many */

void journal_digest(char text[DIGEST_TEXT_BYTES]);

/* False, after saying why, if the trace was not written or the replay went another way. */
bool journal_close(const json_t *result);

#endif
