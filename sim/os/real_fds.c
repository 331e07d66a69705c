#include "sim/os/real_fds.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shim/abi/fd_passing.h"
#include "sim/core/result.h"
#include "sim/os/memory.h"
#include "sim/os/streams.h"

enum { MAX_POLLED = 1 << 20, IS_OUTPUT = 1 };

static int set = -1;
static size_t watched_count;
static struct pollfd *terminals; /* those among them */
static size_t terminal_count;
static bool stirred;
static struct thread *reader; /* the latest to wait for standard input */

static void add(int fd, uint32_t events, uint64_t tag)
{
    if (set < 0 && (set = epoll_create1(EPOLL_CLOEXEC)) < 0)
        die("epoll_create1: %s", strerror(errno));
    /* A regular file is refused, and is never waited for. */
    if (epoll_ctl(set, EPOLL_CTL_ADD, fd, &(struct epoll_event){events, {.u64 = tag}}) &&
        errno != EPERM)
        die("cannot watch a program's descriptor: %s", strerror(errno));
    watched_count++;
}

static void drop(int fd)
{
    epoll_ctl(set, EPOLL_CTL_DEL, fd, NULL);
    close(fd);
    watched_count--;
    for (size_t i = 0; i < terminal_count; i++)
        if (terminals[i].fd == fd)
            terminals[i] = terminals[--terminal_count];
}

void watch_open_streams(struct host *host, int streams[3])
{
    streams[STDIN_FILENO] = input_pipe();
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
        struct output *output = output_open(host, stream, &streams[stream]);

        add(output->fd, EPOLLIN, (uintptr_t)output | IS_OUTPUT);
    }
}

static void note_kind(struct thread *thread, int fd)
{
    struct stat status = {0};

    fstat(fd, &status);
    if (is_input_pipe(&status))
        reader = thread;
    if (S_ISCHR(status.st_mode))
        APPEND(terminals, terminal_count, (struct pollfd){fd, POLLIN});
}

void watch_parcels(struct thread *thread, uint64_t pollfds, uint64_t count)
{
    struct wait *wait = &thread->wait;
    struct pollfd *wanted = xzalloc(MIN(count, MAX_POLLED) * sizeof(*wanted)), *next = wanted;
    const struct pollfd *end = wanted + MIN(count, MAX_POLLED);
    struct fd_message parcel;
    int fds[FDS_PER_MESSAGE];

    peek(thread->process, pollfds, wanted, (size_t)(end - wanted) * sizeof(*wanted));
    while (recvmsg(courier_fd(), fd_message_init(&parcel, NULL, FDS_PER_MESSAGE),
                   MSG_DONTWAIT | MSG_CMSG_CLOEXEC) > 0) {
        if (parcel.message.msg_flags & MSG_CTRUNC)
            die("the supervisor has run out of descriptors; raise ulimit -Hn");
        for (size_t i = 0, received = fd_message_fds(&parcel, fds); i < received; i++, next++) {
            while (next < end && next->fd < 0)
                next++;
            add(fds[i], next < end ? (uint16_t)next->events : 0, (uintptr_t)thread);
            APPEND(wait->watched, wait->watched_count, fds[i]);
            note_kind(thread, fds[i]);
        }
    }
    free(wanted);
    /* A thread that only reads has nothing better to do. One that polls may have. */
    if (reader == thread &&
        (thread->request.syscall == SYS_read || thread->request.syscall == SYS_readv))
        input_feed();
    stirred = true;
}

void watch_forget(struct thread *thread)
{
    struct wait *wait = &thread->wait;

    /* These copies may have been the last, and closing them is then seen at the other end. */
    stirred |= wait->watched_count > 0;
    for (size_t i = 0; i < wait->watched_count; i++)
        drop(wait->watched[i]);
    free(wait->watched);
    wait->watched = NULL;
    wait->watched_count = 0;
    if (reader == thread)
        reader = NULL;
}

void watch_stir(void)
{
    stirred = true;
}

static uint64_t rank(const struct epoll_event *event)
{
    const struct output *output = (const struct output *)(event->data.u64 - IS_OUTPUT);

    if (event->data.u64 & IS_OUTPUT)
        return 2 * (uint64_t)output->host->number + (uint64_t)output->stream;
    return UINT32_MAX + (uint64_t)((const struct thread *)event->data.ptr)->number;
}

static int by_rank(const void *a, const void *b)
{
    return (rank(a) > rank(b)) - (rank(a) < rank(b));
}

/* The kernel's order of readiness is not the run's, so it is put aside. */
static bool look(void)
{
    static struct epoll_event *events;
    static size_t capacity;
    bool woke = false;

    if (capacity < watched_count)
        events = xrealloc(events, (capacity = 2 * watched_count) * sizeof(*events));

    /* A pseudo-terminal's data moves in a kernel worker, which poll waits for and epoll does not.
     */
    if (terminal_count)
        poll(terminals, terminal_count, 0);

    int count = watched_count ? epoll_wait(set, events, (int)watched_count, 0) : 0;

    if (count > 1)
        qsort(events, (size_t)count, sizeof(*events), by_rank);
    for (int i = 0; i < count; i++) {
        struct output *output = (struct output *)(events[i].data.u64 - IS_OUTPUT);
        struct thread *thread = events[i].data.ptr;

        if (events[i].data.u64 & IS_OUTPUT) {
            stirred = true; /* a writer may be waiting for the room */
            if (!output_drain(output))
                drop(output->fd);
        } else if (thread->wait.watched_count) {
            thread_wake(thread);
            woke = true;
        }
    }
    return woke;
}

void watch_settle(void)
{
    while (stirred) {
        stirred = false;
        look();
    }
}

bool watch_last_resort(void)
{
    if (reader && input_feed()) {
        stirred = true;
        return true;
    }
    if (!look())
        return false;
    result_not_replayable("a thread was woken by something outside the simulation");
    return true;
}
