#include "sim/os/streams.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "sim/core/journal.h"

enum {
    CHUNK_BYTES = 64 << 10,   /* all that a pipe holds */
    MAX_LINE_BYTES = 1 << 20, /* a longer line is broken, so that binary output takes no memory */
    CALLER_POLL_MS = 100,     /* how soon Ctrl-C is seen while the caller's stream is waited for */
};

struct streams {
    TAILQ_HEAD(, output) outputs;
    bool told_of_loss;
    char chunk[CHUNK_BYTES];

    int input[2]; /* -1 before it is made; the second also after the input has ended */
    uint64_t input_inode;
    char held[PIPE_BUF]; /* read from the caller, and not yet passed on */
    size_t held_bytes;
    bool was_read;
};

struct streams *streams_new(struct run *run)
{
    struct streams *streams = NEW(struct streams);

    TAILQ_INIT(&streams->outputs);
    streams->input[0] = streams->input[1] = -1;
    return streams;
}

static uint64_t inode_of(int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode) ? status.st_ino : 0;
}

static void make_pipe(int ends[2])
{
    if (pipe2(ends, O_CLOEXEC))
        die("cannot make a pipe: %s", strerror(errno));
}

struct output *output_open(struct execution *execution, int stream, int *write_end)
{
    struct streams *streams = execution->host->run->os->streams;
    struct output *output = NEW(struct output);
    int ends[2];

    make_pipe(ends);
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    *output = (struct output){.execution = execution, .stream = stream, .fd = ends[0]};
    *write_end = ends[1];
    if (stream == STDOUT_FILENO)
        execution->output_inode = inode_of(ends[0]);
    TAILQ_INSERT_TAIL(&streams->outputs, output, link);
    return output;
}

/* Waits on one of the caller's streams, without losing sight of Ctrl-C and the wall limit. */
static bool await_caller(struct run *run, int fd, short events)
{
    struct pollfd waiting = {.fd = fd, .events = events};

    while (poll(&waiting, 1, CALLER_POLL_MS) == 0) {
        os_check_limits(run);
        if (result_stopped(run))
            return false;
    }
    return true;
}

/* A reader that has gone, as with `| head`, is not the run's concern. */
static void write_all(struct run *run, int fd, const char *bytes, size_t length)
{
    while (length && await_caller(run, fd, POLLOUT)) {
        ssize_t written = write(fd, bytes, MIN(length, PIPE_BUF));

        if (written < 0 && errno != EAGAIN && errno != EINTR) {
            if (errno != EPIPE && !run->os->streams->told_of_loss)
                log_msg("some of the programs' output is lost: %s", strerror(errno));
            run->os->streams->told_of_loss = true;
            return;
        }
        bytes += MAX(written, 0);
        length -= (size_t)MAX(written, 0);
    }
}

static void write_line(struct output *output)
{
    if (!output->line_bytes)
        return;
    if (output->line[output->line_bytes - 1] != '\n')
        output->line[output->line_bytes++] = '\n';
    write_all(output->execution->host->run, output->stream, output->line, output->line_bytes);
    output->line_bytes = 0;
}

static void write_prefixed(struct output *output, const char *bytes, size_t length)
{
    enum { PREFIX_BYTES = 16 };

    for (size_t part; length; bytes += part, length -= part) {
        const char *end = memchr(bytes, '\n', length);

        part = end ? (size_t)(end - bytes) + 1 : length;
        output->line = xrealloc(output->line, output->line_bytes + PREFIX_BYTES + part);
        if (!output->line_bytes)
            output->line_bytes = (size_t)snprintf(output->line, PREFIX_BYTES, "[host%u] ",
                                                  output->execution->host->number);
        memcpy(output->line + output->line_bytes, bytes, part);
        output->line_bytes += part;
        if (end || output->line_bytes >= MAX_LINE_BYTES)
            write_line(output);
    }
}

bool output_drain(struct output *output)
{
    const struct run *run = output->execution->host->run;
    char *chunk = run->os->streams->chunk;
    ssize_t got = read(output->fd, chunk, CHUNK_BYTES);
    size_t length = (size_t)got;

    if (got < 0) /* nothing yet, and the rest of an unfinished line may still come */
        return true;
    if (!got) {
        write_line(output);
        return false;
    }
    journal_at(output->execution->host,
               EVENT(output, NULL, .stream = (uint64_t)output->stream, .length = length,
                     .hash = XXH3_64bits(chunk, length)));
    execution_capture(output->execution, output->stream, chunk, length);
    last_lines_add(&output->execution->host->last_lines, chunk, length);
    if (run->config->host_count > 1 || run->config->prefix)
        write_prefixed(output, chunk, length);
    else
        write_all(output->execution->host->run, output->stream, chunk, length);
    return true;
}

size_t outputs_list(const struct run *run, struct pollfd *fds)
{
    const struct output *output;
    size_t count = 0;

    TAILQ_FOREACH (output, &run->os->streams->outputs, link)
        fds[count++] = (struct pollfd){output->fd, POLLIN};
    return count;
}

void outputs_drain(struct run *run)
{
    struct output *output;

    TAILQ_FOREACH (output, &run->os->streams->outputs, link) {
        if (output->fd >= 0 && !output_drain(output)) {
            close(output->fd);
            output->fd = -1;
        }
    }
}

void outputs_flush(struct run *run)
{
    struct output *output;

    TAILQ_FOREACH (output, &run->os->streams->outputs, link)
        write_line(output);
}

int input_pipe(struct run *run)
{
    struct streams *streams = run->os->streams;

    if (streams->input[0] < 0) {
        make_pipe(streams->input);
        streams->input_inode = inode_of(streams->input[0]);
    }
    return streams->input[0];
}

bool is_input_pipe(const struct run *run, const struct stat *status)
{
    const struct streams *streams = run->os->streams;

    return streams->input[1] >= 0 && S_ISFIFO(status->st_mode) &&
           status->st_ino == streams->input_inode;
}

/* Returns how many of the held bytes make the next line. Under gdb the input is gdb's. */
static size_t await_line(struct run *run)
{
    struct streams *streams = run->os->streams;
    const char *end = NULL;

    while (!run->config->debug_host && !(end = memchr(streams->held, '\n', streams->held_bytes)) &&
           streams->held_bytes < sizeof(streams->held) && await_caller(run, STDIN_FILENO, POLLIN)) {
        ssize_t got = read(STDIN_FILENO, streams->held + streams->held_bytes,
                           sizeof(streams->held) - streams->held_bytes);

        if (got <= 0)
            break;
        streams->held_bytes += (size_t)got;
        streams->was_read = true;
    }
    return end ? (size_t)(end - streams->held) + 1 : streams->held_bytes;
}

bool input_was_read(const struct run *run)
{
    return run->os->streams->was_read;
}

/* A line at a time, so that how the caller's bytes happen to arrive does not shape the run. */
bool input_feed(struct run *run)
{
    struct streams *streams = run->os->streams;

    if (streams->input[1] < 0)
        return false;

    size_t length = await_line(run);

    journal(run, EVENT(input, NULL, .length = length, .hash = XXH3_64bits(streams->held, length)));
    if (!length || write(streams->input[1], streams->held, length) < 0) {
        close(streams->input[1]);
        streams->input[1] = -1;
    }
    streams->held_bytes -= length;
    memmove(streams->held, streams->held + length, streams->held_bytes);
    return true;
}
