#include "sim/cluster/step_source.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "sim/core/journal.h"

/* More than the arguments and variables that Linux lets a program have. */
enum { MAX_STEP_BYTES = 4 << 20, READ_BYTES = 16 << 10 };

struct step_source {
    struct run *run;
    int in, out; /* -1 in a replay; the second also for a file */
    char *held;  /* read, and not yet a whole line */
    size_t held_bytes;
    bool at_end;
    size_t count; /* of the lines, or the recorded steps, taken so far */
};

static int connect_to(const char *path)
{
    struct sockaddr_un address = {AF_UNIX};
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (strlen(path) >= sizeof(address.sun_path))
        die("--steps: the socket's path is too long: %s", path);
    strcpy(address.sun_path, path);
    return connect(fd, (const struct sockaddr *)&address, sizeof(address)) ? -1 : fd;
}

/* The steps take the two streams over. Programs get no input, and their output goes to stderr. */
static void take_standard_streams(struct step_source *source)
{
    int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);

    source->in = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    source->out = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    dup2(nothing, STDIN_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    close(nothing);
}

struct step_source *step_source_open(struct run *run)
{
    struct step_source *source = NEW(struct step_source);
    const char *path = run->config->steps_path;
    struct stat status;

    *source = (struct step_source){.run = run, .in = -1, .out = -1};
    if (!path)
        return source;
    if (strcmp(path, "-") == 0)
        take_standard_streams(source);
    else if (!stat(path, &status) && S_ISSOCK(status.st_mode))
        source->in = source->out = connect_to(path);
    else
        source->in = open(path, O_RDONLY | O_CLOEXEC);
    if (source->in < 0)
        die("--steps: cannot read %s: %s", path, strerror(errno));
    return source;
}

bool is_repeatable_source(const char *path)
{
    struct stat status;

    /* One that is missing gets its own message when it is opened. */
    return strcmp(path, "-") != 0 &&
           (stat(path, &status) || S_ISREG(status.st_mode) || S_ISSOCK(status.st_mode));
}

int step_source_fd(const struct step_source *source)
{
    return source->in;
}

bool step_source_has_driver(const struct step_source *source)
{
    return source->out >= 0;
}

/* False if nothing came. */
static bool read_more(struct step_source *source, bool blocks)
{
    struct run *run = source->run;
    struct pollfd fds[] = {{source->in, POLLIN}, {run->os->signal_fd, POLLIN}};
    uint64_t before_ns = wall_ns(run);

    poll(fds, COUNT(fds), blocks ? -1 : 0);
    run->wall_start_ns += wall_ns(run) - before_ns;
    if (fds[1].revents)
        os_check_signals(run);
    if (!fds[0].revents)
        return false;
    if (source->held_bytes > MAX_STEP_BYTES)
        die("--steps: line %zu is longer than %d bytes", source->count + 1, MAX_STEP_BYTES);
    source->held = xrealloc(source->held, source->held_bytes + READ_BYTES);

    ssize_t got = read(source->in, source->held + source->held_bytes, READ_BYTES);

    source->held_bytes += (size_t)MAX(got, 0);
    source->at_end = got <= 0;
    return true;
}

/* Takes the first `length` held bytes. NULL for a blank line. */
static json_t *take_line(struct step_source *source, size_t length)
{
    static const char mark[] = BYTE_ORDER_MARK;
    char *line = xasprintf("%.*s", (int)length, source->held);
    const char *text = trim(line + (starts_with(line, mark) ? strlen(mark) : 0));
    json_error_t error;
    json_t *step = *text ? json_loads(text, 0, &error) : NULL;

    source->count++;
    if (*text && !json_is_object(step))
        die("--steps: line %zu is not a JSON object%s%s", source->count, step ? "" : ": ",
            step ? "" : error.text);
    source->held_bytes -= length;
    memmove(source->held, source->held + length, source->held_bytes);
    free(line);
    return step;
}

enum step_arrival step_source_next(struct step_source *source, bool blocks, json_t **step)
{
    if (source->in < 0) {
        *step = json_incref(json_array_get(source->run->config->recorded_steps, source->count++));
        return *step ? STEP_ARRIVED : STEP_NO_MORE;
    }
    while (!result_stopped(source->run) && (source->held_bytes || !source->at_end)) {
        const char *end = source->held ? memchr(source->held, '\n', source->held_bytes) : NULL;

        if (end || source->at_end) {
            if ((*step = take_line(source,
                                   end ? (size_t)(end - source->held) + 1 : source->held_bytes)))
                return STEP_ARRIVED;
        } else if (!read_more(source, blocks) && !blocks) {
            return STEP_NOT_YET;
        }
    }
    return STEP_NO_MORE;
}

/* A driver that has gone is noticed at the next read. */
void step_source_reply(struct step_source *source, const json_t *reply)
{
    if (source->out < 0)
        return;

    char *json = json_dumps(reply, JSON_COMPACT | JSON_ENSURE_ASCII);

    if (!json)
        die("out of memory");
    dprintf(source->out, "%s\n", json);
    free(json);
}

/* A failed step's message may hold addresses, so it goes into an event outside the digest. */
void step_journal(struct run *run, uint64_t number, json_t *step)
{
    json_t *lasting = json_copy(step);

    json_object_del(lasting, "message");

    char *json = json_dumps(lasting, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_SORT_KEYS);

    if (!json)
        die("out of memory");
    for (size_t at = 0, length = strlen(json); at < length; at += EVENT_MAX_TEXT) {
        char *part = xasprintf("%.*s", EVENT_MAX_TEXT, json + at);

        journal(run, EVENT(step, part, .number = number, .more = at + EVENT_MAX_TEXT < length));
        free(part);
    }
    free(json);
    json_decref(lasting);
}

json_t *steps_of_trace(struct trace_reader *reader)
{
    json_t *steps = json_array(), *last = NULL;
    const struct event *event;
    char *json = NULL;

    while (steps && trace_read(reader, &event) == TRACE_EVENT) {
        if (event->kind == EVENT_step_failed && last)
            json_object_set_new(last, "message", json_string(event->text));
        if (event->kind != EVENT_step)
            continue;
        str_appendf(&json, "%s", event->text ?: "");
        if (AS(step, event)->more && strlen(json) <= MAX_STEP_BYTES)
            continue;
        last = json_loads(json, 0, NULL);
        free(json);
        json = NULL;
        if (json_array_append_new(steps, last) || !json_is_object(last)) {
            json_decref(steps);
            steps = NULL;
        }
    }
    free(json);
    return steps;
}
