/*
 * The run's one stream of events. Each event goes to the trace, the checks, the capture, the
 * digest, the search's feedback and a replay's comparison, in that order.
 *
 * Invariants:
 * - Events are numbered from 1, and their times never decrease.
 * - Observations (see is_observation()) stay out of the digest and the comparison, so watching more
 *   buffers changes no run.
 * - Every finding comes from an event, so `check` on the trace gives the run's findings.
 */
#ifndef SIM_CORE_JOURNAL_H
#define SIM_CORE_JOURNAL_H

#include "sim/core/run.h"

enum { DIGEST_TEXT_BYTES = 33 };

struct journal *journal_new(struct run *run); /* writes the trace's header */
void journal_free(struct journal *journal);

/* Both stamp the event with the time, and the second also with the host. */
void journal(struct run *run, struct event *event);
void journal_at(const struct host *host, struct event *event);

/* Until it is called with NULL, events go to `sink` and nowhere else. */
void journal_divert(struct run *run, void (*sink)(void *data, const struct event *event),
                    void *data);

/* `reached` is called when the event of that number, not counting observations, has happened. */
void journal_break_at(struct run *run, uint64_t number, void (*reached)(struct run *run));

/* For what belongs in the digest, and is too frequent for a trace. */
void journal_mix(struct run *run, const void *bytes, size_t length);

uint64_t
journal_actions(const struct run *run); /* events so far, but for observations and choices */

/* A pid as events give it: processes counted from 1, whatever the kernel calls them. 0 stays 0. */
uint64_t journal_pid(struct run *run, pid_t pid);
void journal_forget_pid(struct run *run, pid_t pid);

struct stacks *journal_stacks(const struct run *run);
struct checks *journal_checks(const struct run *run);

void journal_digest(const struct run *run, char text[DIGEST_TEXT_BYTES]);

/* False, after saying why, if a file was not written or the replay went another way. */
bool journal_close(struct run *run, const json_t *result);

#endif
