/* How a run came out: its verdict, its findings, and the report. */
#ifndef SIM_CORE_RESULT_H
#define SIM_CORE_RESULT_H

#include "sim/sched/task.h"
#include "traces/checks/checks.h"

enum verdict { VERDICT_PASS, VERDICT_FAIL, VERDICT_CRASH, VERDICT_HANG, VERDICT_TIMEOUT };

void result_host_ended(struct host *host, int status, int signal);

void result_not_replayable(const char *why); /* a constant */

/* The earliest verdict stands. The second also ends the run here. */
void result_judge(enum verdict verdict);
void result_stop(enum verdict verdict);
void result_stop_on_signal(int signal);
bool result_stopped(void);
bool result_was_signalled(void);

/* Prints the report, writes the JSON and closes the trace. Returns the command's exit status. */
int result_report(void);

/* Closes the file. With a descriptor of -1 it does nothing; it says why if it fails. */
bool write_json(const json_t *json, int fd, const char *path);

/* hang.c: says who waits on what, and stops the run. */
void report_stall(enum verdict verdict, const char *headline);

#endif
