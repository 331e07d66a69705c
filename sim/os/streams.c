#include "sim/os/streams.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "sim/core/journal.h"
#include "sim/core/result.h"

enum { CHUNK_BYTES = 64 << 10, LONGEST_LINE = 1 << 20, PATIENCE_MS = 100 };

static TAILQ_HEAD(, output) outputs = TAILQ_HEAD_INITIALIZER(outputs);
static int input[2] = {-1, -1};
static char chunk[CHUNK_BYTES];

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

struct output *output_open(struct host *host, int stream, int *write_end)
{
    struct output *output = NEW(struct output);
    int ends[2];

    make_pipe(ends);
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    *output = (struct output){.host = host, .stream = stream, .fd = ends[0]};
    *write_end = ends[1];
    if (stream == STDOUT_FILENO)
        host->output_inode = inode_of(ends[0]);
    TAILQ_INSERT_TAIL(&outputs, output, link);
    return output;
}

/* Waits on one of the caller's streams, without losing sight of Ctrl-C and the wall limit. */
static bool await_caller(int fd, short events)
{
    struct pollfd waiting = {.fd = fd, .events = events};

    while (poll(&waiting, 1, PATIENCE_MS) == 0) {
        turns_check_now();
        if (result_stopped())
            return false;
    }
    return true;
}

/* A reader that has gone, as with `| head`, is not the run's concern. */
static void write_all(int fd, const char *bytes, size_t length)
{
    static bool complained;

    while (length && await_caller(fd, POLLOUT)) {
        ssize_t written = write(fd, bytes, MIN(length, PIPE_BUF));

        if (written < 0 && errno != EAGAIN && errno != EINTR) {
            if (errno != EPIPE && !complained)
                log_msg("some of the programs' output is lost: %s", strerror(errno));
            complained = true;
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
    write_all(output->stream, output->line, output->line_bytes);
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
            output->line_bytes =
                (size_t)snprintf(output->line, PREFIX_BYTES, "[host%u] ", output->host->number);
        memcpy(output->line + output->line_bytes, bytes, part);
        output->line_bytes += part;
        if (end || output->line_bytes >= LONGEST_LINE)
            write_line(output);
    }
}

bool output_drain(struct output *output)
{
    ssize_t got = read(output->fd, chunk, sizeof(chunk));
    size_t length = (size_t)got;

    if (got <= 0) {
        write_line(output);
        return got < 0;
    }
    journal_at(output->host, EVENT(output, NULL, .stream = (uint64_t)output->stream,
                                   .length = length, .hash = XXH3_64bits(chunk, length)));
    if (run->host_count > 1 || run->prefix)
        write_prefixed(output, chunk, length);
    else
        write_all(output->stream, chunk, length);
    return true;
}

size_t outputs_list(struct pollfd *fds)
{
    const struct output *output;
    size_t count = 0;

    TAILQ_FOREACH (output, &outputs, link)
        fds[count++] = (struct pollfd){output->fd, POLLIN};
    return count;
}

void outputs_drain(void)
{
    struct output *output;

    TAILQ_FOREACH (output, &outputs, link) {
        if (output->fd >= 0 && !output_drain(output)) {
            close(output->fd);
            output->fd = -1;
        }
    }
}

void outputs_flush(void)
{
    struct output *output;

    TAILQ_FOREACH (output, &outputs, link)
        write_line(output);
}

int input_pipe(void)
{
    if (input[0] < 0)
        make_pipe(input);
    return input[0];
}

bool is_input_pipe(const struct stat *status)
{
    static uint64_t inode;

    if (!inode)
        inode = inode_of(input[0]);
    return input[1] >= 0 && S_ISFIFO(status->st_mode) && status->st_ino == inode;
}

/* A line at a time, so that how the caller's bytes happen to arrive does not shape the run. */
bool input_feed(void)
{
    static char held[PIPE_BUF];
    static size_t held_bytes;
    const char *end = NULL;

    if (input[1] < 0)
        return false;
    while (!run->debug_host && !(end = memchr(held, '\n', held_bytes)) &&
           held_bytes < sizeof(held) && await_caller(STDIN_FILENO, POLLIN)) {
        ssize_t got = read(STDIN_FILENO, held + held_bytes, sizeof(held) - held_bytes);

        if (got <= 0)
            break;
        held_bytes += (size_t)got;
    }

    size_t length = end ? (size_t)(end - held) + 1 : held_bytes;

    journal(EVENT(input, NULL, .length = length, .hash = XXH3_64bits(held, length)));
    if (!length || write(input[1], held, length) < 0) {
        close(input[1]);
        input[1] = -1;
    }
    memmove(held, held + length, held_bytes -= length);
    return true;
}
