/*
 * The programs' standard streams. They are always pipes, so that a run does not depend on whether
 * the caller has a terminal or a file. What passes through them is journalled.
 */
#ifndef SIM_OS_STREAMS_H
#define SIM_OS_STREAMS_H

#include <poll.h>
#include <sys/stat.h>

#include "sim/os/executions.h"

/* An execution's standard output or error. */
struct output {
    TAILQ_ENTRY(output) link;
    struct execution *execution;
    int stream, fd;
    char *line; /* held back until it is whole, when lines get a prefix */
    size_t line_bytes;
};

struct streams *streams_new(struct run *run);

struct output *output_open(struct execution *execution, int stream, int *write_end);
bool output_drain(struct output *output); /* false at its end */
void outputs_flush(struct run *run);

/* For a run in real time, which polls them all. `fds` needs room for two for each execution. */
size_t outputs_list(const struct run *run, struct pollfd *fds);
void outputs_drain(struct run *run);

/* All hosts read one pipe. It is filled from the caller's input only when a thread waits on it. */
int input_pipe(struct run *run);
bool is_input_pipe(const struct run *run, const struct stat *status);
bool input_was_read(const struct run *run); /* some of the caller's input has been used up */
bool input_feed(struct run *run);           /* false if the input had already ended */

#endif
