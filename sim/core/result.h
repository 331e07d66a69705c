/*
 * How a run came out: its verdict, and the report.
 *
 * The earliest verdict other than a pass stands. Error findings, and rules that never fired, only
 * turn a pass into a failure, at the end.
 */
#ifndef SIM_CORE_RESULT_H
#define SIM_CORE_RESULT_H

#include "sim/core/run.h"

#define VERDICTS(X) \
    X(PASS, "pass") X(FAIL, "fail") X(CRASH, "crash") X(HANG, "hang") X(TIMEOUT, "timeout")

enum verdict {
#define X(id, name) VERDICT_##id,
    VERDICTS(X)
#undef X
};

struct result *result_new(void);
void result_free(struct result *result);

/* A status of -1 stands for none, and so does a signal of 0. */
void result_host_ended(struct host *host, int status, int signal);
void result_step_failed(struct run *run, const char *location);
void result_not_replayable(struct run *run, const char *why); /* a string constant */
void result_note_if_passed(struct run *run, char *line);      /* takes the line over */

void result_judge(struct run *run, enum verdict verdict);
enum verdict result_verdict(const struct run *run);

/* These also end the run here. The signal is one that the command got, such as Ctrl-C. */
void result_stop(struct run *run, enum verdict verdict);
void result_stop_on_signal(struct run *run, int signal);
bool result_stopped(const struct run *run);
bool result_was_signalled(const struct run *run);

/* Prints the report, writes the JSON and closes the trace. Returns the command's exit status. */
int result_report(struct run *run);

/* Closes the file. With a descriptor of -1 it does nothing. It says why if it fails. */
bool write_json(const json_t *json, int fd, const char *path);

#endif
