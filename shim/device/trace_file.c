/*
 * A process's own trace file. Records are written into a shared mapping of it, so they cost no
 * system call and survive a kill. No descriptor stays open for the program to close.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shim/base/stack.h"
#include "shim/device/real.h"
#include "traces/format.h"

enum { WINDOW_BYTES = 1 << 20, MAX_NAME_TRIES = 100 };

static struct trace_file {
    enum { UNOPENED, OPEN, CLOSED } state;
    char path[PATH_MAX];
    uint8_t *window;
    void *claim; /* a mapping that holds the file's lock for as long as the process lives */
    uint64_t window_start, window_bytes, used;
    struct codec codec;
} trace;

static bool fail(int error)
{
    warn("cannot write the trace %s: %s; the program goes on without it", trace.path,
         strerror(error));
    trace.state = CLOSED;
    return false;
}

/* The room is taken before it is used, since a mapping's way to report a full disk is SIGBUS. */
static bool move_window(uint64_t bytes)
{
    uint64_t start = trace.used - trace.used % PAGE_BYTES;
    struct rlimit limit;

    if (!getrlimit(RLIMIT_FSIZE, &limit) && start + bytes > limit.rlim_cur)
        return fail(EFBIG);

    int cancelling;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);

    int fd = open(trace.path, O_RDWR | O_CLOEXEC);
    int error = fd < 0 ? errno : posix_fallocate(fd, (off_t)start, (off_t)bytes);
    void *window = error ? MAP_FAILED
                         : mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)start);

    error = window == MAP_FAILED ? (error ?: errno) : 0;
    if (fd >= 0)
        close(fd);
    if (error)
        fail(error);
    pthread_setcancelstate(cancelling, NULL);
    if (error)
        return false;
    if (trace.window)
        munmap(trace.window, trace.window_bytes);
    trace.window = window;
    trace.window_start = start;
    trace.window_bytes = bytes;
    return true;
}

/* A short run leaves a small file even if it is killed, and a long one seldom moves its window. */
static uint64_t next_window_bytes(void)
{
    return real.trace_limit ?: MIN(WINDOW_BYTES, round_up(trace.used, PAGE_BYTES) + 8 * PAGE_BYTES);
}

static void put(const void *bytes, size_t length)
{
    if (trace.state != OPEN ||
        ((!trace.window || trace.used + length + 1 > trace.window_start + trace.window_bytes) &&
         !move_window(next_window_bytes())))
        return;

    put_record(trace.window + (trace.used - trace.window_start), bytes, length);
    trace.used += length;
}

static void put_json(const char *text)
{
    uint8_t head[1 + VARINT_MAX_BYTES] = {EVENT_NONE};

    put(head, 1 + varint_encode(head + 1, strlen(text)));
    put(text, strlen(text));
}

static void put_header(void)
{
    static char text[16 << 10];
    const uint8_t format[TRACE_FORMAT_BYTES] = {TRACE_VERSION, 0,
                                                real.trace_limit ? TRACE_RING : TRACE_PLAIN, 0};
    char *end =
        stpcpy(text, "{\"rdmasim\":\"" RDMASIM_VERSION "\",\"backend\":\"preload\",\"events\":[");

    for (int kind = 1; kind < EVENT_KINDS; kind++)
        end += snprintf(end, sizeof(text) - (size_t)(end - text), "[\"%s\",\"%s\"]%s",
                        event_rows[kind].name, event_rows[kind].fields,
                        kind + 1 < EVENT_KINDS ? "," : "]}");
    put(TRACE_MAGIC, TRACE_MAGIC_BYTES);
    put(format, sizeof(format));
    put_json(text);
}

/* %p is the pid. Further tries add the pid, and then a number. */
static void name_file(unsigned try)
{
    const char *pattern = real.trace_path, *mark = strstr(pattern, "%p");
    int length = mark ? snprintf(trace.path, PATH_MAX, "%.*s%d%s", (int)(mark - pattern), pattern,
                                 getpid(), mark + 2)
                      : snprintf(trace.path, PATH_MAX, try ? "%s.%d" : "%s", pattern, getpid());

    if (try > !mark && length < PATH_MAX)
        snprintf(trace.path + length, PATH_MAX - (size_t)length, ".%u", try);
}

/* A name without %p is overwritten, unless a living process is writing to it. */
void trace_file_open(bool is_child)
{
    bool numbered = strstr(real.trace_path, "%p");
    int error = EEXIST;

    for (unsigned try = is_child && !numbered; error == EEXIST && try < MAX_NAME_TRIES; try++) {
        name_file(try);

        int fd =
            open(trace.path, O_RDWR | O_CREAT | O_CLOEXEC | (numbered || try ? O_EXCL : 0), 0600);

        if (fd < 0) {
            error = errno;
            continue;
        }
        if (flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
            error = ftruncate(fd, 0) ? errno : 0;
        if (!error)
            trace.claim = mmap(NULL, PAGE_BYTES, PROT_NONE, MAP_SHARED, fd, 0);
        close(fd);
    }
    trace.state = OPEN;
    if (error)
        fail(error);
    put_header();
    trace.used = real.trace_limit ? round_up(trace.used, PAGE_BYTES) : trace.used;
    if (real.trace_limit && trace.state == OPEN)
        flight_open(trace.window + trace.used, real.trace_limit - trace.used);
}

void trace_file_put(const struct event *event)
{
    uint8_t bytes[EVENT_MAX_BYTES];

    if (trace.state == OPEN && !real.trace_limit)
        put(bytes, event_encode(bytes, event, &trace.codec));
    else if (trace.state == OPEN && !flight_put(event))
        fail(EFBIG);
}

void trace_file_forget(void)
{
    if (trace.window)
        munmap(trace.window, trace.window_bytes);
    if (trace.claim)
        munmap(trace.claim, PAGE_BYTES);
    trace = (struct trace_file){0};
    flight_forget();
}

/* A call that comes later still takes more. */
void trace_file_trim(void)
{
    if (!trace.window || real.trace_limit)
        return;
    munmap(trace.window, trace.window_bytes);
    trace.window = NULL;
    (void)!truncate(trace.path, (off_t)trace.used);
}
