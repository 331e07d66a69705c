#include "sim/os/real_fds.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shim/abi/fd_passing.h"
#include "sim/os/handoff.h"
#include "sim/os/memory.h"
#include "sim/os/streams.h"

enum { MAX_POLLED = 1 << 20 }; /* Linux's default ceiling on open files */
enum { TAG_OUTPUT = 1 };       /* in an epoll entry: it is a struct output, and not a thread */

struct real_fds {
    int epoll_fd;
    size_t count;
    bool changed;
    struct pollfd *terminals; /* those among them that are character devices */
    size_t terminal_count;
    struct thread *input_reader; /* the latest to wait for standard input */
    struct epoll_event *ready;
    size_t ready_capacity;
};

struct real_fds *real_fds_new(void)
{
    struct real_fds *fds = NEW(struct real_fds);

    if ((fds->epoll_fd = epoll_create1(EPOLL_CLOEXEC)) < 0)
        die("epoll_create1: %s", strerror(errno));
    return fds;
}

static void add(struct real_fds *fds, int fd, uint32_t events, uint64_t tag)
{
    /* epoll refuses a regular file, which is never waited for. */
    if (epoll_ctl(fds->epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){events, {.u64 = tag}}) &&
        errno != EPERM)
        die("cannot watch a program's descriptor: %s", strerror(errno));
    fds->count++;
}

static void drop(struct real_fds *fds, int fd)
{
    assert(fds->count);
    epoll_ctl(fds->epoll_fd, EPOLL_CTL_DEL, fd, NULL);
    close(fd);
    fds->count--;
    for (size_t i = 0; i < fds->terminal_count; i++)
        if (fds->terminals[i].fd == fd)
            fds->terminals[i] = fds->terminals[--fds->terminal_count];
}

void real_fds_open_streams(struct execution *execution, int streams[3])
{
    struct run *run = execution->host->run;

    streams[STDIN_FILENO] = input_pipe(run);
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
        struct output *output = output_open(execution, stream, &streams[stream]);

        add(run->os->real_fds, output->fd, EPOLLIN, (uintptr_t)output | TAG_OUTPUT);
    }
}

static void await_one(struct thread *thread, int fd, uint16_t events)
{
    struct real_fds *fds = run_of(thread)->os->real_fds;
    struct stat status = {0};

    add(fds, fd, events, (uintptr_t)thread);
    APPEND(thread->os->awaited_fds, thread->os->awaited_count, fd);
    fstat(fd, &status);
    if (is_input_pipe(run_of(thread), &status))
        fds->input_reader = thread;
    if (S_ISCHR(status.st_mode))
        APPEND(fds->terminals, fds->terminal_count, (struct pollfd){fd, POLLIN});
}

void real_fds_await(struct thread *thread)
{
    struct run *run = run_of(thread);
    const struct request *request = &thread->request;
    size_t count = MIN(request->wait.count, MAX_POLLED), next = 0;
    struct pollfd *wanted = xzalloc(count * sizeof(*wanted));
    struct fd_message message;
    int copies[FDS_PER_MESSAGE];

    /* The copies come in the order of the program's array, without its negative entries. */
    peek(thread->process, request->wait.pollfds, wanted, count * sizeof(*wanted));
    while (recvmsg(handoff_fd_socket(run), fd_message_init(&message, NULL, FDS_PER_MESSAGE),
                   MSG_DONTWAIT | MSG_CMSG_CLOEXEC) > 0) {
        if (message.message.msg_flags & MSG_CTRUNC)
            die("the supervisor has run out of descriptors; raise ulimit -Hn");
        for (size_t i = 0, received = fd_message_fds(&message, copies); i < received; i++, next++) {
            while (next < count && wanted[next].fd < 0)
                next++;
            await_one(thread, copies[i], next < count ? (uint16_t)wanted[next].events : 0);
        }
    }
    free(wanted);
    /* A thread that reads has nothing better to do than wait for input. One that polls may have. */
    if (run->os->real_fds->input_reader == thread &&
        (request->syscall == SYS_read || request->syscall == SYS_readv))
        input_feed(run);
    real_fds_changed(run);
}

void real_fds_forget(struct thread *thread)
{
    struct real_fds *fds = run_of(thread)->os->real_fds;
    struct os_thread *own = thread->os;

    if (!own->awaited_count)
        return;
    /* These copies may have been the last, and closing them is then seen at the other end. */
    fds->changed = true;
    for (size_t i = 0; i < own->awaited_count; i++)
        drop(fds, own->awaited_fds[i]);
    free(own->awaited_fds);
    own->awaited_fds = NULL;
    own->awaited_count = 0;
    if (fds->input_reader == thread)
        fds->input_reader = NULL;
}

void real_fds_changed(struct run *run)
{
    run->os->real_fds->changed = true;
}

static struct output *output_of(const struct epoll_event *event)
{
    return event->data.u64 & TAG_OUTPUT ? (struct output *)(event->data.u64 - TAG_OUTPUT) : NULL;
}

/* Outputs come first, by execution and stream, and then threads by their number. */
static uint64_t rank(const struct epoll_event *event)
{
    const struct output *output = output_of(event);

    if (output)
        return 2 * (uint64_t)output->execution->number + (uint64_t)output->stream;
    return UINT32_MAX + (uint64_t)((const struct thread *)event->data.ptr)->number;
}

static int by_rank(const void *a, const void *b)
{
    return (rank(a) > rank(b)) - (rank(a) < rank(b));
}

/* Returns whether it woke a thread. */
static bool poll_once(struct real_fds *fds)
{
    bool woke = false;

    if (!fds->count)
        return false;
    if (fds->ready_capacity < fds->count) {
        fds->ready_capacity = 2 * fds->count;
        fds->ready = xrealloc(fds->ready, fds->ready_capacity * sizeof(*fds->ready));
    }
    /* A pseudo-terminal's data moves in a kernel worker, which poll waits for and epoll does not.
     */
    if (fds->terminal_count)
        poll(fds->terminals, fds->terminal_count, 0);

    int count = epoll_wait(fds->epoll_fd, fds->ready, (int)fds->count, 0);

    if (count > 1)
        qsort(fds->ready, (size_t)count, sizeof(*fds->ready), by_rank);
    for (int i = 0; i < count; i++) {
        struct output *output = output_of(&fds->ready[i]);
        struct thread *thread = fds->ready[i].data.ptr;

        if (output) {
            fds->changed = true; /* a writer may be waiting for the room */
            if (!output_drain(output))
                drop(fds, output->fd);
        } else if (thread->os->awaited_count) {
            thread_wake(thread);
            woke = true;
        }
    }
    return woke;
}

void real_fds_poll(struct run *run)
{
    struct real_fds *fds = run->os->real_fds;

    while (fds->changed) {
        fds->changed = false;
        poll_once(fds);
    }
}

bool real_fds_await_outside(struct run *run)
{
    struct real_fds *fds = run->os->real_fds;

    if (fds->input_reader && input_feed(run)) {
        fds->changed = true;
        return true;
    }
    if (!poll_once(fds))
        return false;
    result_not_replayable(run, "a thread was woken by something outside the simulation");
    return true;
}
