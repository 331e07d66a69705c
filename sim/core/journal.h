/* The one stream of events: it feeds the digest, the trace, the checks and a replay's comparison.
 */
#ifndef SIM_CORE_JOURNAL_H
#define SIM_CORE_JOURNAL_H

#include "sim/sched/task.h"
#include "traces/checks/checks.h"
#include "traces/print.h"

enum { DIGEST_TEXT_BYTES = 33 };

void journal_open(void);
void journal(struct event *event); /* stamps it with the time */
void journal_at(const struct host *host, struct event *event);
void journal_by(const struct thread *thread, struct event *event);
void journal_divert(void (*to)(const struct event *)); /* until it is called with NULL */

/* For what belongs in the digest and is too frequent for a trace. */
void journal_mix(const void *bytes, size_t length);

/* A pid as events give it: processes counted from 1, whatever the kernel calls them. */
uint64_t journal_pid(pid_t pid);
void journal_forget_pid(pid_t pid);

/* A stack's number, from addresses in a process, or by asking a thread that waits for its turn. */
uint32_t journal_stack(struct process *process, const uint64_t *addresses, uint32_t count);
uint32_t journal_stack_of(struct thread *thread);
const char *journal_site(struct process *process, uint64_t return_address); /* in words, or NULL */
struct stacks *journal_stacks(void);
struct place journal_place(uint32_t host, uint32_t stack); /* that of the latest event */

void journal_digest(char text[DIGEST_TEXT_BYTES]);

/* False, after saying why, if the trace was not written or the replay went another way. */
bool journal_close(const json_t *result);

#endif
