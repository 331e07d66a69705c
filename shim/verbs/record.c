/*
 * What all wrappers use: finding the real functions, recording events, and failing calls by rule.
 */
#include <arpa/inet.h>
#include <sys/resource.h>

#include "shim/base/symbols.h"
#include "shim/verbs/wrappers.h"

/* A loop that waits makes only a few different calls, such as a poll and a refused post. */
enum { MAX_REPEATS = 4 };

struct backend_ops backend;

/* What record_once() has recorded since this thread's last ordinary event. */
static THREAD_LOCAL struct {
    uint64_t keys[MAX_REPEATS];
    size_t count;
} repeats;

const char *rdma_library_of(const char *name)
{
    static const struct {
        const char *prefix, *library;
    } libraries[] = {{"ibv_", "libibverbs"}, {"_ibv_", "libibverbs"}, {"rdma_", "librdmacm"},
                     {"mlx5dv_", "libmlx5"}, {"mlx4dv_", "libmlx4"},  {"efadv_", "libefa"},
                     {"hnsdv_", "libhns"},   {"manadv_", "libmana"}};

    for (size_t i = 0; i < COUNT(libraries); i++)
        if (starts_with(name, libraries[i].prefix))
            return libraries[i].library;
    return NULL;
}

/*
 * Another preload's wrapper comes first. The result is never cached: a program may unload the
 * library and load it again elsewhere.
 */
void *verbs_symbol(const char *name)
{
    return next_symbol("", name) ?: library_symbol(rdma_library_of(name), name);
}

void *real_function(const char *name)
{
    void *function = verbs_symbol(name);

    if (!function)
        give_up("the program calls %s, but no loaded RDMA library has it", name);
    return function;
}

static void emit(struct event *event)
{
    event->context = current.context;
    NOTIFY_BACKEND(record, event);
}

void record(struct event *event)
{
    repeats.count = 0;
    emit(event);
}

/* The first two fields tell repeats apart: a post's errno and queue, or a call's object. */
void record_once(struct event *event)
{
    uint64_t key = hash64(hash64(current.call, event->fields[0]), event->fields[1]);

    for (size_t i = 0; i < repeats.count; i++)
        if (repeats.keys[i] == key)
            return;
    if (repeats.count == MAX_REPEATS) {
        if (event->kind == EVENT_call_begun)
            return;
        repeats.count--; /* a refusal is always recorded, and replaces the latest key */
    }
    repeats.keys[repeats.count++] = key;
    emit(event);
}

void record_begun(uint64_t object)
{
    record_once(EVENT(call_begun, event_rows[current.call].name, .object = object));
}

void record_memlock(void)
{
    struct rlimit limit;
    int kept_errno = errno;

    if (!getrlimit(RLIMIT_MEMLOCK, &limit))
        RECORD(memlock, NULL, .bytes = limit.rlim_cur);
    errno = kept_errno;
}

int injected_call_error(void)
{
    int error = call_may_fail() ? backend.injected_error(NULL, 0, 0) : 0;

    if (!error)
        return 0;
    /* The event of ibv_poll_cq is a completion, and has no errno. */
    if (current.call != EVENT_ibv_poll_cq)
        record(&(struct event){.kind = current.call, .count = 1, .fields = {(uint64_t)error}});
    return errno = error;
}

const char *gid_text(const union ibv_gid *gid, char text[ADDRESS_TEXT_BYTES])
{
    return inet_ntop(AF_INET6, gid, text, ADDRESS_TEXT_BYTES);
}

void report_unseen(uint32_t qpn, const char *what)
{
    int kept_errno = errno;

    NOTIFY_BACKEND(unseen, qpn, what);
    errno = kept_errno;
}

void report_unmodelled(const struct ibv_device *device, uint64_t error, const char *what)
{
    if (error)
        NOTIFY_BACKEND(unmodelled, device, (int)error, what);
}
