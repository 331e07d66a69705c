/* The programs' standard streams. They are always pipes, whatever the caller's are. */
#ifndef SIM_OS_STREAMS_H
#define SIM_OS_STREAMS_H

#include <sys/stat.h>

#include "sim/sched/task.h"

struct output {
    struct host *host;
    int stream, fd;
    char *line; /* held back until it is whole, when lines get a prefix */
    size_t line_bytes;
    TAILQ_ENTRY(output) link;
};

struct output *output_open(struct host *host, int stream, int *write_end);
bool output_drain(struct output *output); /* false at its end */
void outputs_flush(void);

/* For a run in real time, which polls them all. */
struct pollfd;
size_t outputs_list(struct pollfd *fds);
void outputs_drain(void);

/* All hosts read one pipe. It is filled from the caller's input only when a thread waits on it. */
int input_pipe(void);
bool is_input_pipe(const struct stat *status);
bool input_feed(void); /* false if it had already ended */

#endif
