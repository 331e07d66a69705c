/* poll, select and epoll: the kernel says what is ready, and the supervisor does the waiting. */
#include <sys/select.h>

#include "shim/abi/clocks.h"
#include "shim/sim/process/process.h"

enum { SELECT_SETS = 3, WORD_BITS = 64 };

struct poller {
    struct call *call;
    uint64_t deadline_ns;
    const uint64_t *mask; /* or NULL */
    const struct pollfd *fds;
    size_t count;
    long (*look)(struct poller *);
};

static long keep_polling(struct poller *poller)
{
    struct call *call = poller->call;

    for (long waited = 0, rounds = 0;; rounds++) {
        long result = poller->look(poller);

        if (result || (poller->mask && (result = suspend_if_pending(*poller->mask))))
            return result;
        if (waited == -EINTR && !poller->mask)
            return waited;
        if (shared->now_ns >= poller->deadline_ns) {
            call->idle = !rounds;
            return 0;
        }
        waited = wait_for_fds(call, poller->fds, poller->count, poller->deadline_ns);
    }
}

static uint64_t after_milliseconds(long argument)
{
    return (int)argument < 0 ? NEVER : shared->now_ns + (uint64_t)(int)argument * MILLISECOND;
}

static long look_with_poll(struct poller *poller)
{
    return RAW(SYS_poll, poller->fds, poller->count, 0);
}

long on_poll(struct call *call)
{
    struct poller poller = {call,
                            after_milliseconds(call->args[2]),
                            NULL,
                            (void *)call->args[0],
                            (unsigned)call->args[1],
                            look_with_poll};
    struct timespec *span = call->number == SYS_ppoll ? (struct timespec *)call->args[2] : NULL;

    if (call->number == SYS_ppoll) {
        poller.mask = (const uint64_t *)call->args[3];
        if (deadline_after(span, &poller.deadline_ns))
            return -EINVAL;
    }

    long result = keep_polling(&poller);

    if (span)
        *span = time_left(poller.deadline_ns);
    return result;
}

static long look_with_epoll(struct poller *poller)
{
    const long *args = poller->call->args;

    return RAW(SYS_epoll_wait, args[0], args[1], args[2], 0);
}

long on_epoll_wait(struct call *call)
{
    struct pollfd set = {.fd = (int)call->args[0], .events = POLLIN};
    struct poller poller = {call,           after_milliseconds(call->args[3]), NULL, &set, 1,
                            look_with_epoll};

    if (call->number != SYS_epoll_wait)
        poller.mask = (const uint64_t *)call->args[4];
    if (call->number == SYS_epoll_pwait2 &&
        deadline_after((void *)call->args[3], &poller.deadline_ns))
        return -EINVAL;
    return keep_polling(&poller);
}

static const short select_asks[SELECT_SETS] = {POLLIN, POLLOUT, POLLPRI};

/* The kernel overwrites the sets, so each look starts by writing them anew. */
static long look_with_select(struct poller *poller)
{
    const long *args = poller->call->args;

    for (size_t i = 0; i < poller->count; i++) {
        int fd = poller->fds[i].fd;

        for (int set = 0; set < SELECT_SETS; set++)
            if (poller->fds[i].events & select_asks[set])
                ((uint64_t *)args[1 + set])[fd / WORD_BITS] |= UINT64_C(1) << fd % WORD_BITS;
    }
    return RAW(SYS_select, args[0], args[1], args[2], args[3], &(struct timeval){0});
}

static size_t list_sets(const struct call *call, struct pollfd *fds)
{
    size_t count = 0;

    for (int fd = 0; fd < (int)call->args[0]; fd++) {
        int events = 0;

        for (int set = 0; set < SELECT_SETS; set++) {
            const uint64_t *words = (const uint64_t *)call->args[1 + set];

            if (words && words[fd / WORD_BITS] >> fd % WORD_BITS & 1)
                events |= select_asks[set];
        }
        if (events && fds)
            fds[count] = (struct pollfd){.fd = fd, .events = (short)events};
        count += events != 0;
    }
    return count;
}

long on_select(struct call *call)
{
    enum { MAX_SELECTED = 16384 };
    bool old = call->number == SYS_select;
    struct timespec *span = (struct timespec *)call->args[4], converted;
    struct timeval *old_span = old ? (struct timeval *)span : NULL;
    size_t count = list_sets(call, NULL);

    if (count > MAX_SELECTED)
        return -ENOMEM;

    struct pollfd fds[count + 1];
    struct poller poller = {call, NEVER, NULL, fds, list_sets(call, fds), look_with_select};

    if (old_span) {
        converted = (struct timespec){old_span->tv_sec + old_span->tv_usec / 1000000,
                                      old_span->tv_usec % 1000000 * 1000};
        span = &converted;
    }
    if (deadline_after(span, &poller.deadline_ns))
        return -EINVAL;
    if (!old && call->args[5])
        poller.mask = *(const uint64_t **)call->args[5];

    long result = keep_polling(&poller);

    if (span)
        *span = time_left(poller.deadline_ns);
    if (old_span)
        *old_span = timeval_of(timespec_ns(span));
    return result;
}
