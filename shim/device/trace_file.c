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
    /* A block is this fraction of its lane so far, so little of the file is left unused. */
    BLOCK_FRACTION = 4,
    MAX_BLOCK_BYTES = 1 << 20,
    MAX_HEADER_BYTES = 32 << 10, /* of its JSON, which lists the rows of traces/event.h */
    MAX_NAME_TRIES = 100,        /* a name is taken only by an earlier process with the same pid */
};

static void fail(struct trace_file *file, int error)
{
    if (__atomic_exchange_n(&file->writable, false, __ATOMIC_RELAXED))
        warn("cannot write the trace %s: %s; the program goes on without it", file->path,
             strerror(error));
}

/*
 * Maps that part of the file, with the rest of its first page before it. Returns the part, or NULL.
 * Disk space is allocated before it is used, since a mapping reports a full disk by SIGBUS.
 */
static uint8_t *map_part(struct trace_file *file, uint64_t start, uint64_t bytes, void **mapping)
{
    uint64_t before = start % (uint64_t)getpagesize();
    struct rlimit limit;
    int cancelling, error = EFBIG;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
    if (getrlimit(RLIMIT_FSIZE, &limit) || start + bytes <= limit.rlim_cur) {
        int fd = open(file->path, O_RDWR | O_CLOEXEC);

        error = fd < 0 ? errno : EINTR;
        while (fd >= 0 && error == EINTR)
            error = posix_fallocate(fd, (off_t)start, (off_t)bytes);
        if (!error && (*mapping = mmap(NULL, before + bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
                                       (off_t)(start - before))) == MAP_FAILED)
            error = errno;
        if (fd >= 0)
            close(fd);
    }
    if (error)
        fail(file, error);
    pthread_setcancelstate(cancelling, NULL);
    return error ? NULL : (uint8_t *)*mapping + before;
}

static __attribute__((noinline)) bool begin_block(struct trace_file *file, struct lane *lane)
{
    uint64_t bytes = MIN(MAX_BLOCK_BYTES, round_up(lane->bytes / BLOCK_FRACTION + 1, PAGE_BYTES));
    struct block_head head = {(uint32_t)bytes, lane->number};
    int kept_errno = errno;
    void *mapping;
    uint8_t *block =
        map_part(file, __atomic_fetch_add(&file->end, bytes, __ATOMIC_RELAXED), bytes, &mapping);

    if (block) {
        if (lane->mapping)
            munmap(lane->mapping, (size_t)(lane->end - (uint8_t *)lane->mapping));
        memcpy(block, &head, sizeof(head)); /* one store */
        lane->mapping = mapping;
        lane->at = block + sizeof(head);
        lane->end = block + bytes;
        lane->bytes += bytes;
    }
    errno = kept_errno;
    return block;
}

_Static_assert(sizeof(struct block_head) + 1 + EVENT_MAX_BYTES <= PAGE_BYTES, "any event fits");

static void put_header(struct trace_file *file, uint64_t limit)
{
    static char text[MAX_HEADER_BYTES];
    uint8_t head[TRACE_MAGIC_BYTES + TRACE_FORMAT_BYTES + 1 + VARINT_MAX_BYTES] = TRACE_MAGIC;
    size_t head_bytes = TRACE_MAGIC_BYTES + TRACE_FORMAT_BYTES + 1; /* with the kind, which is 0 */
    char *end =
        stpcpy(text, "{\"rdmasim\":\"" RDMASIM_VERSION "\",\"backend\":\"preload\",\"events\":[");

    for (int kind = 1; kind < EVENT_KINDS; kind++) {
        end += snprintf(end, sizeof(text) - (size_t)(end - text), "[\"%s\",\"%s\"]%s",
                        event_rows[kind].name, event_rows[kind].fields,
                        kind + 1 < EVENT_KINDS ? "," : "]}");
        assert(end < text + sizeof(text));
    }

    size_t text_bytes = (size_t)(end - text);
    void *mapping;

    head[TRACE_MAGIC_BYTES] = limit ? TRACE_VERSION : TRACE_BLOCKS_VERSION;
    head[TRACE_MAGIC_BYTES + 2] = limit ? TRACE_RING : TRACE_BLOCKS;
    head_bytes += varint_encode(head + head_bytes, text_bytes);
    file->end = round_up(head_bytes + text_bytes, PAGE_BYTES);

    uint8_t *start = map_part(file, 0, limit ?: file->end, &mapping);

    if (!start)
        return;
    memcpy(mempcpy(start, head, head_bytes), text, text_bytes);
    if (limit)
        file->flight = flight_new(start + file->end, limit - file->end);
    else
        munmap(mapping, file->end);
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

    assert(!file->end);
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
    else
        put_header(file, limit);
}

void trace_file_put(struct trace_file *file, struct lane *lane, const struct event *event)
{
    if (!__atomic_load_n(&file->writable, __ATOMIC_RELAXED))
        return;
    if (file->flight) {
        if (!flight_put(file->flight, event))
            fail(file, EFBIG);
    } else if (event_room(event) <= (size_t)(lane->end - lane->at) || begin_block(file, lane)) {
        lane->at += event_publish(lane->at, event, &lane->codec);
    }
}

/* Nothing else is freed: another thread may have been changing it at the fork. */
void trace_file_abandon(struct trace_file *file)
{
    if (file->lock_mapping)
        munmap(file->lock_mapping, PAGE_BYTES);
    *file = (struct trace_file){0};
}
