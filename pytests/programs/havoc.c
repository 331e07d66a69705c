/* usage: havoc CASE SEED. Sound RDMA traffic, and in its midst something that no program should do.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cases.h"
#include "loopback.h"

enum { DEPTH = 16, PAGE = 4096, BYTES = 64, ROUNDS = 8 };

static _Alignas(PAGE) char pages[2][PAGE];
static struct ibv_qp *qp;

static uint64_t any(uint64_t below)
{
    return ((uint64_t)random() << 33 ^ (uint64_t)random() << 11 ^ (uint64_t)random()) % below;
}

static uint64_t wild(uint64_t sound)
{
    const uint64_t values[] = {
        sound,      sound,      sound,           0,       1,
        UINT64_MAX, UINT32_MAX, any(UINT64_MAX), any(64), sound + any(2 * sizeof(pages))};

    return values[any(sizeof(values) / sizeof(*values))];
}

static void wild_requests(void)
{
    struct ibv_sge sge = {wild((uintptr_t)pages[0]), (uint32_t)wild(BYTES),
                          (uint32_t)wild(mr->lkey)};
    struct ibv_sge *list = (struct ibv_sge *)(any(8) ? (uintptr_t)&sge : wild(0));
    struct ibv_recv_wr receive = {.sg_list = list, .num_sge = (int)wild(1)}, *bad_receive;
    struct ibv_send_wr send = {.next = (struct ibv_send_wr *)(any(8) ? 0 : wild(0)),
                               .sg_list = list,
                               .num_sge = (int)wild(1),
                               .opcode = (enum ibv_wr_opcode)wild(any(16)),
                               .send_flags = (unsigned)wild(any(32)),
                               .wr.rdma = {wild((uintptr_t)pages[1]), (uint32_t)wild(mr->rkey)}},
                       *bad;

    ibv_post_recv(qp, &receive, &bad_receive);
    ibv_post_send(qp, &send, &bad);
}

static void scribble_on(const char *name, int writes)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[512], *end;

    while (fgets(line, sizeof(line), maps) && !strstr(line, name))
        continue;
    fclose(maps);

    uintptr_t start = strtoul(line, &end, 16), last = strtoul(end + 1, NULL, 16);
    unsigned char *used = malloc(UINT16_MAX);
    size_t page_count = (last - start) / PAGE < UINT16_MAX ? (last - start) / PAGE : UINT16_MAX;

    /* On the first words of the pages that are in use, where the counters and the entries lie. */
    MUST(!mincore((void *)start, page_count * PAGE, used));
    for (size_t page = 0; page < page_count; page++)
        for (int i = 0; used[page] & 1 && i < writes; i++)
            ((volatile uint32_t *)(start + page * PAGE))[any(any(2) ? 128 : 1024)] =
                (uint32_t)wild(any(UINT32_MAX));
    free(used);
}

static void scribble_rings(void)
{
    scribble_on("memfd:rdmasim-device", 8);
}

static void scribble_mailbox(void)
{
    scribble_on("memfd:rdmasim ", 4);
}

static void close_everything(void)
{
    if (any(2))
        syscall(SYS_close_range, 0, ~0U, 0);
    for (int fd = 0; fd < 2048; fd++)
        any(2) ? close(fd) : dup2(open("/dev/null", O_RDWR), fd);
}

static void unmap_everything_shared(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[512], *end;

    while (fgets(line, sizeof(line), maps)) {
        uintptr_t start = strtoul(line, &end, 16);

        if (strstr(line, "memfd:") && any(2))
            munmap((void *)start, strtoul(end + 1, NULL, 16) - start);
    }
    fclose(maps);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"requests", wild_requests},           {"rings", scribble_rings},
        {"mailbox", scribble_mailbox},         {"descriptors", close_everything},
        {"mappings", unmap_everything_shared},
    };
    const struct test_case *chosen = find_case(cases, COUNT(cases), argc == 3 ? argv[1] : NULL);
    struct ibv_wc wc;

    srandom((unsigned)strtoul(argv[2], NULL, 10));
    open_device(4 * DEPTH, pages, sizeof(pages));
    qp = qp_to_itself(2 * DEPTH);
    puts("ready");
    for (int round = 0; round < ROUNDS; round++) {
        post_receive(qp, (uintptr_t)pages[1], BYTES);
        post(qp, IBV_WR_SEND, (uintptr_t)pages[0], BYTES, 0);
        chosen->run();
        usleep(100);
        ibv_poll_cq(cq, 1, &wc);
    }
    return ibv_destroy_qp(qp) || ibv_destroy_cq(cq) || ibv_dereg_mr(mr);
}
