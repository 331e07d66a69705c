/*
 * Failures as they come from the field, for recording on a device and replaying.
 *
 * usage: mishaps CASE buggy|fixed [SERVER | @FILE | =VARIABLE]
 *
 * The variable MISHAP stands for what a machine does to a program by chance: with it a thread is
 * delayed, or the process is killed, at the place that the case marks. A replay does not have it.
 */
#include "mishaps.h"

#include <assert.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>

enum { LONG_US = 1500000, SHORT_US = 20000, DEADLINE_MS = 350, THREADS = 4, ROUNDS = 6 };

static bool fixed;

static void delay_by_chance(unsigned us)
{
    if (getenv("MISHAP"))
        usleep(us);
}

static void in_threads(void *(*body)(void *), struct link **links)
{
    pthread_t threads[THREADS];

    for (int i = 0; i < THREADS; i++)
        MUST(!pthread_create(&threads[i], NULL, body, links[i]));
    for (int i = 0; i < THREADS; i++)
        MUST(!pthread_join(threads[i], NULL));
}

static void one_message(size_t bytes)
{
    struct link *link = link_up(1);

    if (server)
        send_bytes(link, fixed && bytes > RECEIVE_BYTES ? RECEIVE_BYTES : bytes);
    else
        receive(link);
}

static void too_long(void)
{
    one_message(RECEIVE_BYTES + 1);
}

static void size_from_variable(void)
{
    one_message(strtoul(getenv("BYTES") ?: "8", NULL, 10));
}

static void growing_message(void)
{
    struct link *link = link_up(10);

    for (size_t i = 0; i < 10; i++)
        if (server)
            send_bytes(link, fixed ? 1U << i % 8 : 1U << i);
        else
            receive(link);
}

static void in_daemon(void)
{
    MUST(server || !daemon(true, true));
    too_long();
}

static void in_worker(void)
{
    int status;

    if (server || !fork()) {
        too_long();
        return;
    }
    MUST(wait(&status) > 0);
    exit(status ? 5 : 0);
}

static void second_client(void)
{
    if (server) {
        send_bytes(link_up(0), 8);
        return;
    }
    receive(link_up(1));
    await(link_up(fixed)->id->recv_cq, DEADLINE_MS);
}

/* The server does not wait for the write, so that it also ends when the write fails. */
static void offset(void)
{
    struct link *link = link_up(0);
    FILE *slots = fopen("slots", "r");
    char line[32] = "0";

    if (!server) {
        sleep(2);
        return;
    }
    do
        write_at(link, strtoul(line, NULL, 10) % (fixed ? BUFFER_BYTES - 64 : BUFFER_BYTES));
    while (slots && fgets(line, sizeof(line), slots));
}

/* A thread takes a ticket and posts it. Nothing keeps another from posting the next one first. */
static void *post_tickets(void *data)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static _Atomic uintptr_t next, started;
    struct link *link = data;

    usleep((unsigned)started++ * SHORT_US / 2);
    for (int i = 0; i < ROUNDS; i++) {
        MUST(!fixed || !pthread_mutex_lock(&lock));

        uintptr_t ticket = next++;

        if (ticket == 13)
            delay_by_chance(SHORT_US);
        MUST(!rdma_post_send(link->id, (void *)ticket, link->buffer, 8, link->mr, 0));
        MUST(!fixed || !pthread_mutex_unlock(&lock));
        usleep(THREADS * SHORT_US / 2);
    }
    return NULL;
}

static void assertion(void)
{
    struct link *link = link_up(THREADS * ROUNDS);

    if (server)
        in_threads(post_tickets, (struct link *[]){link, link, link, link});
    for (uint64_t ticket = 0; ticket < (uint64_t)THREADS * ROUNDS; ticket++)
        if (server)
            assert(await(link->id->send_cq, FOR_EVER) == ticket + 1);
        else
            await(link->id->recv_cq, DEADLINE_MS);
}

/* The server answers before it has a receive for the next request. */
static void *ping_pong(void *link)
{
    static _Atomic int answers;

    for (int i = 0; i < ROUNDS; i++) {
        if (server) {
            post_receives(link, 1);
            send_bytes(link, 8);
            receive(link);
            usleep(SHORT_US);
            continue;
        }
        receive(link);
        post_receives(link, fixed);
        send_bytes(link, 8);
        if (++answers == 10 || answers == 11)
            delay_by_chance(LONG_US);
        post_receives(link, !fixed);
    }
    return NULL;
}

static void late_receive(void)
{
    struct link *links[THREADS];

    for (int i = 0; i < THREADS; i++)
        links[i] = link_up(!server);
    in_threads(ping_pong, links);
}

static void early_dereg(void)
{
    struct link *link = link_up(1);

    if (server) {
        delay_by_chance(LONG_US);
        write_at(link, 0);
        send_bytes(link, 8);
        return;
    }
    await(link->id->recv_cq, fixed ? FOR_EVER : DEADLINE_MS);
    MUST(!ibv_dereg_mr(link->mr));
    sleep(3);
}

/* Both ends of a request and its reply. The server is delayed in the last of them. */
static void requests(int count)
{
    struct link *link = link_up(1);

    for (int i = 1; i <= count; i++) {
        if (server)
            send_bytes(link, 8);
        if (!await(link->id->recv_cq, fixed || !server ? FOR_EVER : DEADLINE_MS))
            exit(3);
        post_receives(link, 1);
        if (server)
            continue;
        if (i == count)
            delay_by_chance(LONG_US);
        MUST(!rdma_post_send(link->id, NULL, link->buffer, 8, link->mr, 0));
        if (i < count)
            await(link->id->send_cq, FOR_EVER);
    }
    usleep(100000);
}

static void deadline(void)
{
    requests(1);
}

static void late_deadline(void)
{
    requests(3000);
}

/* As a user who gives up on a hang. */
static void kill_soon(void)
{
    timer_t timer;

    MUST(!timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_signo = SIGKILL}, &timer));
    MUST(!timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 500000000}, NULL));
}

static void lost_wakeup(void)
{
    struct link *link = link_up(1);
    struct ibv_cq *cq;
    void *context;

    if (server) {
        usleep(300000);
        send_bytes(link, 8);
        return;
    }
    delay_by_chance(LONG_US);
    MUST(!ibv_req_notify_cq(link->id->recv_cq, 0));
    if (fixed && await(link->id->recv_cq, 1))
        return;
    if (getenv("MISHAP"))
        kill_soon();
    MUST(!ibv_get_cq_event(link->id->recv_cq_channel, &cq, &context));
}

static void killed(void)
{
    struct link *link = link_up(1);
    struct rdma_cm_id *id = link->id;
    struct rdma_cm_event *event;

    if (!server) {
        receive(link);
        usleep(100000);
        if (getenv("MISHAP"))
            raise(SIGKILL);
        send_bytes(link, 8);
        return;
    }
    send_bytes(link, 8);
    while (!await(id->recv_cq, 2))
        if (poll(&(struct pollfd){id->channel->fd, POLLIN}, 1, 0) && !await(id->recv_cq, 2) &&
            !rdma_get_cm_event(id->channel, &event))
            exit(fixed ? 0 : 4);
}

/* The server tells a client on its own machine the size of its receives, and tells it wrongly. */
static void shared_memory(void)
{
    int fd = shm_open("/mishaps", server ? O_RDWR : O_RDWR | O_CREAT, 0600);
    size_t *bytes;

    MUST(fd >= 0 && !ftruncate(fd, sizeof(*bytes)));
    MUST((bytes = mmap(NULL, sizeof(*bytes), PROT_WRITE, MAP_SHARED, fd, 0)) != MAP_FAILED);
    if (server)
        MUST(!shm_unlink("/mishaps"));
    else
        *bytes = RECEIVE_BYTES + 1;
    one_message(*bytes);
}

/* The MR is made on the first device, whichever the connection is on. */
static void second_device(void)
{
    struct link *link = link_up(1);
    struct ibv_context **devices = rdma_get_devices(NULL);
    struct ibv_pd *pd;

    MUST(devices && (pd = fixed ? link->id->pd : ibv_alloc_pd(devices[0])));
    if (!server) {
        await(link->id->recv_cq, DEADLINE_MS);
        return;
    }
    if (pd->context != link->id->verbs)
        MUST(link->mr = ibv_reg_mr(pd, link->buffer, BUFFER_BYTES, 0));
    send_bytes(link, 8);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"too-long", too_long},
                 {"growing", growing_message},
                 {"size", size_from_variable},
                 {"daemon", in_daemon},
                 {"worker", in_worker},
                 {"second-client", second_client},
                 {"assertion", assertion},
                 {"late-receive", late_receive},
                 {"offset", offset},
                 {"early-dereg", early_dereg},
                 {"deadline", deadline},
                 {"late-deadline", late_deadline},
                 {"lost-wakeup", lost_wakeup},
                 {"killed", killed},
                 {"shared-memory", shared_memory},
                 {"second-device", second_device}};
    static char address[64];

    MUST(argc >= 3);
    fixed = strcmp(argv[2], "fixed") == 0;
    server = argv[3];
    if (server && *server == '=')
        MUST(server = getenv(server + 1));
    if (server && *server == '@') {
        FILE *file = fopen(server + 1, "r");

        MUST(file && fscanf(file, "%63s", address) == 1 && !fclose(file));
        server = address;
    }
    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++)
        if (strcmp(argv[1], cases[i].name) == 0)
            cases[i].run();
    return 0;
}
