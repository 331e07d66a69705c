/* poll, select and epoll: the kernel says what is ready, and the supervisor does the waiting. */
#include <sys/select.h>

#include "shim/sim/process/clocks.h"
#include "shim/sim/process/signals.h"
#include "shim/sim/process/syscalls.h"

enum {
    SELECT_SETS = 3,
    WORD_BITS = 64,
    MAX_SELECTED = 16384, /* their list is built on the handler's stack */
};

struct poller {
    struct trapped_call *call;
    uint64_t deadline_ns;
    const uint64_t *mask; /* the signal mask during the call, or NULL */
    const struct pollfd *fds;
    size_t count;
    long (*check)(struct poller *); /* makes the real call with a timeout of 0 */
};

static long keep_polling(struct poller *poller)
{
    struct trapped_call *call = poller->call;

    for (long waited = 0, rounds = 0;; rounds++) {
        long result = poller->check(poller);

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

static long check_with_poll(struct poller *poller)
{
    return RAW(SYS_poll, poller->fds, poller->count, 0);
}

long on_poll(struct trapped_call *call)
{
    struct poller poller = {.call = call,
                            .deadline_ns = after_milliseconds(call->args[2]),
                            .fds = (void *)call->args[0],
                            .count = (unsigned)call->args[1],
                            .check = check_with_poll};
    struct timespec *timeout = call->number == SYS_ppoll ? (struct timespec *)call->args[2] : NULL;

    if (call->number == SYS_ppoll) {
        poller.mask = (const uint64_t *)call->args[3];
        if (deadline_after(timeout, &poller.deadline_ns))
            return -EINVAL;
    }

    long result = keep_polling(&poller);

    if (timeout)
        *timeout = time_left(poller.deadline_ns);
    return result;
}

static long check_with_epoll(struct poller *poller)
{
    const long *args = poller->call->args;

    return RAW(SYS_epoll_wait, args[0], args[1], args[2], 0);
}

long on_epoll_wait(struct trapped_call *call)
{
    struct pollfd set = {.fd = (int)call->args[0], .events = POLLIN};
    struct poller poller = {.call = call,
                            .deadline_ns = after_milliseconds(call->args[3]),
                            .fds = &set,
                            .count = 1,
                            .check = check_with_epoll};

    if (call->number != SYS_epoll_wait)
        poller.mask = (const uint64_t *)call->args[4];
    if (call->number == SYS_epoll_pwait2 &&
        deadline_after((void *)call->args[3], &poller.deadline_ns))
        return -EINVAL;
    return keep_polling(&poller);
}

static const short select_events[SELECT_SETS] = {POLLIN, POLLOUT, POLLPRI};

/* The kernel overwrites the sets, so each check starts by writing them anew. */
static long check_with_select(struct poller *poller)
{
    const long *args = poller->call->args;

    for (size_t i = 0; i < poller->count; i++) {
        int fd = poller->fds[i].fd;

        for (int set = 0; set < SELECT_SETS; set++)
            if (poller->fds[i].events & select_events[set])
                ((uint64_t *)args[1 + set])[fd / WORD_BITS] |= UINT64_C(1) << fd % WORD_BITS;
    }
    return RAW(SYS_select, args[0], args[1], args[2], args[3], &(struct timeval){0});
}

/* Converts select's sets. With `fds` NULL, it only counts. */
static size_t list_sets(const struct trapped_call *call, struct pollfd *fds)
{
    size_t count = 0;

    for (int fd = 0; fd < (int)call->args[0]; fd++) {
        int events = 0;

        for (int set = 0; set < SELECT_SETS; set++) {
            const uint64_t *words = (const uint64_t *)call->args[1 + set];

            if (words && words[fd / WORD_BITS] >> fd % WORD_BITS & 1)
                events |= select_events[set];
        }
        if (events && fds)
            fds[count] = (struct pollfd){.fd = fd, .events = (short)events};
        count += events != 0;
    }
    return count;
}

long on_select(struct trapped_call *call)
{
    bool is_select = call->number == SYS_select;
    struct timespec *timeout = (struct timespec *)call->args[4], converted;
    struct timeval *timeval = is_select ? (struct timeval *)timeout : NULL;
    size_t count = list_sets(call, NULL);

    if (count > MAX_SELECTED)
        return -ENOMEM;

    struct pollfd fds[count + 1];
    struct poller poller = {.call = call,
                            .deadline_ns = NEVER,
                            .fds = fds,
                            .count = list_sets(call, fds),
                            .check = check_with_select};

    if (timeval) {
        converted = (struct timespec){timeval->tv_sec + timeval->tv_usec / 1000000,
                                      timeval->tv_usec % 1000000 * 1000};
        timeout = &converted;
    }
    if (deadline_after(timeout, &poller.deadline_ns))
        return -EINVAL;
    if (!is_select && call->args[5])
        poller.mask = *(const uint64_t **)call->args[5];

    long result = keep_polling(&poller);

    if (timeout)
        *timeout = time_left(poller.deadline_ns);
    if (timeval)
        *timeval = timeval_of(timespec_ns(timeout));
    return result;
}
