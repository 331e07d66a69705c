#include "shim/device/trace_file.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shim/base/preload.h"
#include "shim/device/flight.h"

enum {
    /* A window is this much larger than the file so far, up to the maximum. */
    MIN_WINDOW_BYTES = 8 * PAGE_BYTES,
    MAX_WINDOW_BYTES = 1 << 20,
    MAX_HEADER_BYTES = 16 << 10, /* of its JSON, which lists the rows of traces/event.h */
    MAX_NAME_TRIES = 100,        /* a name is taken only by an earlier process with the same pid */
};

static bool fail(struct trace_file *file, int error)
{
    warn("cannot write the trace %s: %s; the program goes on without it", file->path,
         strerror(error));
    file->writable = false;
    return false;
}

/* Disk space is allocated before it is used, since a mapping reports a full disk by SIGBUS. */
static bool move_window(struct trace_file *file, uint64_t bytes)
{
    uint64_t start = file->used - file->used % PAGE_BYTES;
    struct rlimit limit;

    if (!getrlimit(RLIMIT_FSIZE, &limit) && start + bytes > limit.rlim_cur)
        return fail(file, EFBIG);

    int cancelling;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);

    int fd = open(file->path, O_RDWR | O_CLOEXEC);
    int error = fd < 0 ? errno : posix_fallocate(fd, (off_t)start, (off_t)bytes);
    void *window = error ? MAP_FAILED
                         : mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)start);

    error = window == MAP_FAILED ? (error ?: errno) : 0;
    if (fd >= 0)
        close(fd);
    if (error)
        fail(file, error);
    pthread_setcancelstate(cancelling, NULL);
    if (error)
        return false;
    if (file->window)
        munmap(file->window, file->window_bytes);
    file->window = window;
    file->window_start = start;
    file->window_bytes = bytes;
    return true;
}

/* A short run leaves a small file even if it is killed, and a long one seldom moves its window. */
static uint64_t next_window_bytes(struct trace_file *file)
{
    return file->limit
               ?: MIN(MAX_WINDOW_BYTES, round_up(file->used, PAGE_BYTES) + MIN_WINDOW_BYTES);
}

static void put(struct trace_file *file, const void *bytes, size_t length)
{
    if (!file->writable ||
        ((!file->window || file->used + length + 1 > file->window_start + file->window_bytes) &&
         !move_window(file, next_window_bytes(file))))
        return;

    publish_record(file->window + (file->used - file->window_start), bytes, length);
    file->used += length;
}

static void put_json(struct trace_file *file, const char *text)
{
    uint8_t head[1 + VARINT_MAX_BYTES] = {EVENT_NONE};

    put(file, head, 1 + varint_encode(head + 1, strlen(text)));
    put(file, text, strlen(text));
}

static void put_header(struct trace_file *file)
{
    static char text[MAX_HEADER_BYTES];
    const uint8_t format[TRACE_FORMAT_BYTES] = {TRACE_VERSION, 0,
                                                file->limit ? TRACE_RING : TRACE_PLAIN, 0};
    char *end =
        stpcpy(text, "{\"rdmasim\":\"" RDMASIM_VERSION "\",\"backend\":\"preload\",\"events\":[");

    for (int kind = 1; kind < EVENT_KINDS; kind++) {
        end += snprintf(end, sizeof(text) - (size_t)(end - text), "[\"%s\",\"%s\"]%s",
                        event_rows[kind].name, event_rows[kind].fields,
                        kind + 1 < EVENT_KINDS ? "," : "]}");
        assert(end < text + sizeof(text));
    }
    put(file, TRACE_MAGIC, TRACE_MAGIC_BYTES);
    put(file, format, sizeof(format));
    put_json(file, text);
}

/* %p is the pid. Further tries add the pid, and then a number. */
static void name_file(struct trace_file *file, const char *pattern, unsigned try)
{
    const char *mark = strstr(pattern, "%p");
    int length = mark ? snprintf(file->path, PATH_MAX, "%.*s%d%s", (int)(mark - pattern), pattern,
                                 getpid(), mark + 2)
                      : snprintf(file->path, PATH_MAX, try ? "%s.%d" : "%s", pattern, getpid());

    if (try > !mark && length < PATH_MAX)
        snprintf(file->path + length, PATH_MAX - (size_t)length, ".%u", try);
}

/* A name without %p is overwritten, unless a living process is writing to it. */
void trace_file_open(struct trace_file *file, const char *pattern, uint64_t limit, bool is_child)
{
    bool numbered = strstr(pattern, "%p");
    int error = EEXIST;

    assert(!file->window && !file->used);
    file->limit = limit;
    for (unsigned try = is_child && !numbered; error == EEXIST && try < MAX_NAME_TRIES; try++) {
        name_file(file, pattern, try);

        int fd =
            open(file->path, O_RDWR | O_CREAT | O_CLOEXEC | (numbered || try ? O_EXCL : 0), 0600);

        if (fd < 0) {
            error = errno;
            continue;
        }
        if (flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
            error = ftruncate(fd, 0) ? errno : 0;
        if (!error)
            file->lock_mapping = mmap(NULL, PAGE_BYTES, PROT_NONE, MAP_SHARED, fd, 0);
        close(fd);
    }
    file->writable = true;
    if (error)
        fail(file, error);
    put_header(file);
    file->used = file->limit ? round_up(file->used, PAGE_BYTES) : file->used;
    if (file->limit && file->writable)
        file->flight = flight_new(file->window + file->used, file->limit - file->used);
}

void trace_file_put(struct trace_file *file, const struct event *event)
{
    uint8_t bytes[EVENT_MAX_BYTES];

    if (file->writable && !file->limit)
        put(file, bytes, event_encode(bytes, event, &file->codec));
    else if (file->writable && !flight_put(file->flight, event))
        fail(file, EFBIG);
}

void trace_file_abandon(struct trace_file *file)
{
    if (file->window)
        munmap(file->window, file->window_bytes);
    if (file->lock_mapping)
        munmap(file->lock_mapping, PAGE_BYTES);
    /* The flight recorder is not freed: another thread may have been changing it at the fork. */
    *file = (struct trace_file){0};
}

void trace_file_trim(struct trace_file *file)
{
    if (!file->window || file->limit)
        return;
    munmap(file->window, file->window_bytes);
    file->window = NULL;
    (void)!truncate(file->path, (off_t)file->used);
}
