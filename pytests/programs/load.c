/* Large and long runs. Each case checks its own work, and prints how much it did. */
#include <arpa/inet.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "loopback.h"

enum { PORT = 7000, DEPTH = 32, MOST_LINKS = 256, BYTES = 64, PAGE = 4096 };

static _Alignas(PAGE) char pages[2][PAGE];

static struct link {
    struct ibv_qp *qp;
    int fd;
    uint64_t sent;
} links[MOST_LINKS];

static size_t link_count;

static void join(int fd)
{
    struct link *link = &links[link_count++];
    struct address own, peer;

    MUST(fd >= 0 && link_count <= MOST_LINKS);
    *link = (struct link){make_qp(DEPTH, &own), fd};
    link->qp->qp_context = link;
    for (int i = 0; i < DEPTH; i++)
        post_receive(link->qp, (uintptr_t)pages[1], BYTES);
    MUST(write(fd, &own, sizeof(own)) > 0 && read(fd, &peer, sizeof(peer)) == sizeof(peer));
    connect_qp(link->qp, &peer);
}

static void meet_all(void)
{
    for (size_t i = 0; i < link_count; i++)
        MUST(write(links[i].fd, "", 1) == 1);
    for (size_t i = 0; i < link_count; i++)
        MUST(read(links[i].fd, &(char){0}, 1) == 1);
}

static void send_more(struct link *link, uint64_t messages)
{
    if (link->sent++ < messages)
        post(link->qp, IBV_WR_SEND, (uintptr_t)pages[0], BYTES, 0);
}

/* So many messages go each way on each link. */
static uint64_t exchange(uint64_t messages)
{
    uint64_t received = 0;

    for (size_t i = 0; i < link_count * DEPTH / 2; i++)
        send_more(&links[i % link_count], messages);
    for (uint64_t left = 2 * messages * link_count; left; left--) {
        struct ibv_wc wc = next_completion();
        struct ibv_qp *qp = (struct ibv_qp *)wc.wr_id;

        MUST(wc.status == IBV_WC_SUCCESS);
        if (wc.opcode == IBV_WC_RECV) {
            received += wc.byte_len == BYTES;
            post_receive(qp, (uintptr_t)pages[1], BYTES);
        } else {
            send_more(qp->qp_context, messages);
        }
    }
    return received;
}

/* A host calls those before it, which have started earlier, and awaits those after it. */
static uint64_t mesh(uint64_t hosts, uint64_t messages, int all)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(PORT)};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    char name[32];

    MUST(!gethostname(name, sizeof(name)));
    MUST(!bind(listener, (struct sockaddr *)&address, sizeof(address)) &&
         !listen(listener, MOST_LINKS));
    open_device(2 * DEPTH * (all ? (int)hosts : 2), pages, sizeof(pages));
    for (uint64_t own = strtoul(name + strlen("host"), NULL, 10), peer = 1; peer <= hosts; peer++) {
        uint64_t apart = own > peer ? own - peer : peer - own;

        if (!apart || (!all && apart != 1 && apart != hosts - 1))
            continue;

        int fd = peer < own ? socket(AF_INET, SOCK_STREAM, 0) : accept(listener, NULL, NULL);

        address.sin_addr.s_addr = htonl(ntohl(inet_addr("198.18.0.0")) + (uint32_t)peer);
        MUST(peer > own || !connect(fd, (struct sockaddr *)&address, sizeof(address)));
        join(fd);
    }
    meet_all();

    uint64_t received = exchange(messages);

    meet_all();
    return received;
}

static uint64_t ring(uint64_t hosts, uint64_t messages)
{
    return mesh(hosts, messages, 0);
}

static uint64_t all_to_all(uint64_t hosts, uint64_t messages)
{
    return mesh(hosts, messages, 1);
}

static uint64_t qps(uint64_t count, uint64_t unused)
{
    uint64_t good = 0;

    open_device(2 * (int)count, pages, sizeof(pages));
    for (uint64_t i = 0; i < count; i++) {
        struct ibv_qp *qp = qp_to_itself(1);

        post_receive(qp, (uintptr_t)pages[1], BYTES);
        post(qp, IBV_WR_SEND, (uintptr_t)pages[0], BYTES, 0);
    }
    for (uint64_t i = 0; i < 2 * count; i++)
        good += next_completion().status == IBV_WC_SUCCESS;
    return good / 2;
}

/* The first page is written to the last. */
static uint64_t region(uint64_t mebibytes, uint64_t unused)
{
    size_t bytes = mebibytes << 20;
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    MUST(memory != MAP_FAILED);
    open_device(1, memory, bytes);
    memset(memory, 'x', PAGE);
    post(qp_to_itself(1), IBV_WR_RDMA_WRITE, (uintptr_t)memory, PAGE,
         (uintptr_t)memory + bytes - PAGE);
    MUST(next_completion().status == IBV_WC_SUCCESS && memory[bytes - 1] == 'x');
    MUST(!ibv_dereg_mr(mr) && !munmap(memory, bytes));
    return mebibytes;
}

static void *use_a_qp(void *unused)
{
    struct ibv_qp *qp = qp_to_itself(1);
    struct ibv_mr *own = ibv_reg_mr(pd, pages, PAGE, RIGHTS);

    post(qp, IBV_WR_RDMA_WRITE, (uintptr_t)pages[0], BYTES, (uintptr_t)pages[1]);
    MUST(next_completion().status == IBV_WC_SUCCESS && own && !ibv_dereg_mr(own) &&
         !ibv_destroy_qp(qp));
    return NULL;
}

static uint64_t threads(uint64_t count, uint64_t unused)
{
    pthread_t thread;

    open_device(1, pages, sizeof(pages));
    for (uint64_t i = 0; i < count; i++)
        MUST(!pthread_create(&thread, NULL, use_a_qp, NULL) && !pthread_join(thread, NULL));
    return count;
}

static uint64_t processes(uint64_t count, uint64_t unused)
{
    int status;

    MUST(ibv_get_device_list(NULL));
    for (uint64_t i = 0; i < count; i++) {
        if (!fork()) {
            open_device(1, pages, sizeof(pages));
            use_a_qp(NULL);
            _exit(0);
        }
        MUST(wait(&status) > 0 && !status);
    }
    return count;
}

static double seconds(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static uint64_t idle(uint64_t span, uint64_t unused)
{
    struct ibv_wc wc;

    open_device(1, pages, sizeof(pages));
    for (double end = seconds() + (double)span; seconds() < end;)
        MUST(ibv_poll_cq(cq, 1, &wc) == 0);
    return span;
}

/* Gives bytes a second. */
static uint64_t copy(uint64_t bytes, uint64_t rounds)
{
    char *memory = memset(malloc(2 * bytes), 1, 2 * bytes);
    double start = seconds();

    for (uint64_t i = 0; i < rounds; i++)
        __asm__ volatile("" : : "r"(memcpy(memory, memory + bytes, bytes)) : "memory");
    free(memory);
    return (uint64_t)((double)(bytes * rounds) / (seconds() - start));
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        uint64_t (*run)(uint64_t, uint64_t);
    } cases[] = {
        {"ring", ring},       {"all-to-all", all_to_all}, {"qps", qps},   {"region", region},
        {"threads", threads}, {"processes", processes},   {"idle", idle}, {"copy", copy}};

    for (size_t i = 0; argc > 2 && i < sizeof(cases) / sizeof(*cases); i++)
        if (strcmp(argv[1], cases[i].name) == 0)
            return printf("done=%lu\n", cases[i].run(strtoul(argv[2], NULL, 10),
                                                     argc > 3 ? strtoul(argv[3], NULL, 10) : 0)) <
                   0;
    errx(2, "usage: load CASE SIZE [COUNT]");
}
