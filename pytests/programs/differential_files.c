/* sendfile, splice, asynchronous I/O and passed descriptors. See differential.h. */
#include <linux/aio_abi.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/uio.h>

#include "differential.h"

enum { LARGE_BYTES = 5 << 20 };

static char bytes[64];

static int file_with(const char *name, const char *text)
{
    int fd = open(name, O_RDWR | O_CREAT | O_TRUNC, 0600);

    MUST(fd >= 0 && pwrite(fd, text, strlen(text), 0) >= 0);
    return fd;
}

static const char *read_text(int fd)
{
    memset(bytes, 0, sizeof(bytes));
    return read(fd, bytes, sizeof(bytes) - 1) < 0 ? strerrorname_np(errno) : bytes;
}

static struct pair unix_pair(void)
{
    int ends[2];

    MUST(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    return (struct pair){ends[0], ends[1]};
}

/* The client writes, and the server reads. */
static struct pair pipe_pair(void)
{
    int ends[2];

    MUST(!pipe(ends));
    return (struct pair){ends[1], ends[0]};
}

static void sendfile_to_each_kind(void)
{
    const struct pair pairs[] = {
        pair_on(PORT), unix_pair(), pipe_pair(), {file_with("out", ""), open("out", O_RDONLY)}};

    for (const struct pair *pair = pairs; pair < pairs + COUNT(pairs); pair++) {
        int in = file_with("in", "0123456789");
        off_t offset = 7;

        SHOW(sendfile(pair->client, in, NULL, 4));
        SHOW(sendfile(pair->client, in, &offset, 99));
        SHOW(sendfile(pair->client, in, &offset, 99));
        SHOW(offset);
        SHOW(lseek(in, 0, SEEK_CUR));
        settle();
        SHOW_TEXT(read_text(pair->server));
        SHOW(sendfile(pair->client, 999, NULL, 1));
    }
    SHOW(sendfile(pairs[0].client, pairs[2].server, NULL, 1));
    SHOW(sendfile(tcp(), file_with("in", "a"), NULL, 1));
}

static void sendfile_waits_for_the_reader(void)
{
    const struct pair pairs[] = {pair_on(PORT), unix_pair()};
    static char chunk[1 << 16];
    int in = file_with("in", "");

    MUST(pwrite(in, "z", 1, LARGE_BYTES - 1) == 1);
    for (const struct pair *pair = pairs; pair < pairs + COUNT(pairs); pair++) {
        pid_t child = fork();
        long total = 0, got = 0;

        if (!child)
            _exit(sendfile(pair->client, in, &(off_t){0}, LARGE_BYTES) != LARGE_BYTES);
        while (total < LARGE_BYTES && (got = read(pair->server, chunk, sizeof(chunk))) > 0)
            total += got;
        SHOW(total);
        SHOW(chunk[got - 1]);
        SHOW(exit_code(child));
    }
}

static void splice_through_a_pipe(void)
{
    const struct pair pairs[] = {pair_on(PORT), unix_pair()}, pipe = pipe_pair(),
                      copy = pipe_pair();
    int file = file_with("in", "0123456789");

    for (const struct pair *pair = pairs; pair < pairs + COUNT(pairs); pair++) {
        SHOW(splice(pipe.server, NULL, pair->client, NULL, 9, SPLICE_F_NONBLOCK));
        SHOW(splice(file, &(off_t){2}, pipe.client, NULL, 5, 0));
        SHOW(tee(pipe.server, copy.client, 3, 0));
        SHOW_TEXT(read_text(copy.server));
        SHOW(splice(pipe.server, NULL, pair->client, NULL, 4, 0));
        SHOW(splice(pair->server, NULL, pipe.client, NULL, 3, 0));
        SHOW_TEXT(read_text(pipe.server));
        SHOW_TEXT(read_text(pair->server));
        SHOW(splice(file, NULL, pair->client, NULL, 1, 0));
        SHOW(splice(pipe.server, &(off_t){0}, pair->client, NULL, 1, 0));
        if (!fork()) {
            settle();
            _exit(write(pair->client, "late", 4) != 4);
        }
        SHOW(splice(pair->server, NULL, pipe.client, NULL, 9, 0));
        SHOW(vmsplice(pipe.client, &(struct iovec){"r", 1}, 1, 0));
        SHOW_TEXT(read_text(pipe.server));
        shutdown(pair->client, SHUT_WR);
        SHOW(splice(pair->server, NULL, pipe.client, NULL, 9, 0));
    }
}

static aio_context_t context;

static long submit(struct iocb *request)
{
    return syscall(SYS_io_submit, context, 1, &request);
}

static void show_event(long least, struct timespec *timeout)
{
    struct io_event event = {0};

    SHOW(syscall(SYS_io_getevents, context, least, 1, &event, timeout));
    SHOW(event.data);
    SHOW(event.res);
}

static void *submit_later(void *request)
{
    settle();
    MUST(submit(request) == 1);
    return NULL;
}

static void asynchronous_io(void)
{
    int file = file_with("in", "0123456789"), counter = eventfd(0, 0);
    struct iocb request = {.aio_data = 7,
                           .aio_lio_opcode = IOCB_CMD_PWRITE,
                           .aio_fildes = file,
                           .aio_buf = (uintptr_t) "ab",
                           .aio_nbytes = 2,
                           .aio_offset = 3,
                           .aio_flags = IOCB_FLAG_RESFD,
                           .aio_resfd = counter};
    pthread_t thread;

    SHOW(syscall(SYS_io_setup, 0, &context));
    SHOW(syscall(SYS_io_setup, 4, &context));
    SHOW(syscall(SYS_io_setup, 4, &context));
    show_event(0, NULL);
    show_event(1, &(struct timespec){0, 1000000});
    SHOW(submit(&request));
    SHOW(ready(counter, POLLIN, PATIENT_MS));
    SHOW(((uint32_t *)context)[3] - ((uint32_t *)context)[2]); /* the ring's tail and head */
    SHOW(((uint32_t *)context)[4]);
    show_event(1, NULL);
    request = (struct iocb){.aio_data = 8,
                            .aio_lio_opcode = IOCB_CMD_PREADV,
                            .aio_fildes = file,
                            .aio_buf = (uintptr_t) & (struct iovec){bytes, 20},
                            .aio_nbytes = 1};
    pthread_create(&thread, NULL, submit_later, &request);
    show_event(1, NULL);
    pthread_join(thread, NULL);
    SHOW_TEXT(bytes);
    SHOW(submit(&(struct iocb){.aio_lio_opcode = IOCB_CMD_FDSYNC, .aio_fildes = file}));
    show_event(1, NULL);
    SHOW(submit(&(struct iocb){.aio_fildes = 999}));
    SHOW(submit(&(struct iocb){.aio_lio_opcode = 99, .aio_fildes = file}));
    SHOW(syscall(SYS_io_cancel, context, &request, &(struct io_event){0}));
    SHOW(syscall(SYS_io_destroy, context));
    SHOW(submit(&request));
}

struct rights {
    struct cmsghdr header;
    int fd;
};

/* This closes the sender's copy. */
static void send_fd(int over, int fd)
{
    struct rights rights = {{CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS}, fd};

    MUST(sendmsg(over,
                 &(struct msghdr){NULL, 0, &(struct iovec){"x", 1}, 1, &rights, sizeof(rights)},
                 0) == 1);
    close(fd);
}

static int receive_fd(int over, int flags)
{
    struct rights rights = {.fd = -1};

    MUST(recvmsg(over,
                 &(struct msghdr){NULL, 0, &(struct iovec){bytes, 1}, 1, &rights, sizeof(rights)},
                 flags) == 1);
    return rights.fd;
}

static void pass_descriptors(void)
{
    struct pair channel = unix_pair();
    pid_t child = fork();

    if (!child) {
        settle();

        int connection = receive_fd(channel.server, 0), listener = receive_fd(channel.server, 0);

        SHOW(ready(connection, POLLIN, PATIENT_MS));
        SHOW_TEXT(read_text(connection));
        SHOW(write(connection, "back", 4));
        SHOW(accept(listener, NULL, NULL) >= 0);
        SHOW(ready(receive_fd(channel.server, 0), POLLIN, PATIENT_MS));
        SHOW_TEXT(read_text(receive_fd(channel.server, 0)));
        _exit(0);
    }

    struct pair pair = pair_on(PORT);
    int timer = timerfd_create(CLOCK_MONOTONIC, 0);

    MUST(!timerfd_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1000000}, NULL));
    send_fd(channel.client, pair.server);
    send_fd(channel.client, listening(tcp(), PORT + 1));
    send_fd(channel.client, timer);
    send_fd(channel.client, file_with("in", "plain"));
    MUST(write(pair.client, "hello", 5) == 5 && !connect_to(tcp(), PORT + 1));
    SHOW(exit_code(child));
    SHOW_TEXT(read_text(pair.client));
    SHOW(read(pair.client, bytes, 1));
}

static void passed_descriptor_is_discarded(void)
{
    struct pair channel = unix_pair(), pair = pair_on(PORT);

    send_fd(channel.client, pair.server);
    close(receive_fd(channel.server, MSG_PEEK));
    SHOW(ready(pair.client, POLLIN, 10));
    SHOW(read(channel.server, bytes, 1));
    SHOW(read(pair.client, bytes, 1));
    pair = pair_on(PORT + 1);
    send_fd(channel.client, pair.server);
    close(channel.server);
    SHOW(read(pair.client, bytes, 1));
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(sendfile_to_each_kind), CASE(sendfile_waits_for_the_reader),
        CASE(splice_through_a_pipe), CASE(asynchronous_io),
        CASE(pass_descriptors),      CASE(passed_descriptor_is_discarded),
    };

    return run_differential(cases, COUNT(cases), argv[1]);
}
