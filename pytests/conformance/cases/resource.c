/* Memory registration, and the order in which objects can be destroyed. */
#include "probe.h"

#include <sys/mman.h>
#include <unistd.h>

static uint8_t *map(size_t length, int protection)
{
    void *memory = mmap(NULL, length, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    MUST(memory != MAP_FAILED);
    return memory;
}

static void try_register(const char *key, void *address, size_t length, unsigned access)
{
    SHOW_CREATED(key, ibv_reg_mr(dev.pd, address, length, access));
}

static void resource_destroy_order(void)
{
    struct config cfg = defaults(IBV_QPT_RC);
    struct end e;

    MUST(cfg.recv_channel = ibv_create_comp_channel(dev.ctx));
    create_end(&e, "a", cfg);
    show_rc("cq_with_qp", ibv_destroy_cq(e.recv_cq));
    show_rc("channel_with_cq", ibv_destroy_comp_channel(cfg.recv_channel));
    show_rc("pd_with_qp_and_mr", ibv_dealloc_pd(dev.pd));
    show_rc("qp", ibv_destroy_qp(e.qp));
    show_rc("pd_with_mr", ibv_dealloc_pd(dev.pd));
    show_rc("mr", ibv_dereg_mr(e.mr));
    show_rc("pd", ibv_dealloc_pd(dev.pd));
    show_rc("recv_cq", ibv_destroy_cq(e.recv_cq));
    show_rc("send_cq", ibv_destroy_cq(e.send_cq));
    show_rc("channel", ibv_destroy_comp_channel(cfg.recv_channel));
    show_rc("device", ibv_close_device(dev.ctx));
}

static void resource_register_unmapped(void)
{
    size_t page = sysconf(_SC_PAGESIZE);
    uint8_t *memory = map(3 * page, PROT_READ | PROT_WRITE);

    MUST(munmap(memory + page, page) == 0);
    try_register("unmapped", memory + page, page, IBV_ACCESS_LOCAL_WRITE);
    try_register("hole_inside", memory, 3 * page, IBV_ACCESS_LOCAL_WRITE);
    try_register("one_byte_too_long", memory, page + 1, IBV_ACCESS_LOCAL_WRITE);
    try_register("null", NULL, page, IBV_ACCESS_LOCAL_WRITE);
    try_register("length_wraps", memory, SIZE_MAX, IBV_ACCESS_LOCAL_WRITE);
    try_register("zero_length", memory, 0, IBV_ACCESS_LOCAL_WRITE);
    try_register("unaligned", memory + 3, 5, IBV_ACCESS_LOCAL_WRITE);
}

static void resource_register_flags(void)
{
    uint8_t *memory = map(4096, PROT_READ | PROT_WRITE);

    try_register("remote_write_alone", memory, 4096, IBV_ACCESS_REMOTE_WRITE);
    try_register("remote_atomic_alone", memory, 4096, IBV_ACCESS_REMOTE_ATOMIC);
    try_register("remote_read_alone", memory, 4096, IBV_ACCESS_REMOTE_READ);
    try_register("relaxed_ordering", memory, 4096, FULL_ACCESS | IBV_ACCESS_RELAXED_ORDERING);
    try_register("on_demand", memory, 4096, FULL_ACCESS | IBV_ACCESS_ON_DEMAND);
    try_register("unknown_flag", memory, 4096, FULL_ACCESS | 1 << 15);
}

/* The peer addresses the region by the address chosen at registration. */
static void resource_register_iova(void)
{
    struct end a, b;
    struct request r;

    connect_pair(&a, &b, IBV_QPT_RC);
    MUST(b.mr = ibv_reg_mr_iova(dev.pd, b.buf, BUF_SIZE, 0x10000, FULL_ACCESS));
    prepare(&r, &a, &b, IBV_WR_RDMA_WRITE, 1, 64);
    r.wr.wr.rdma.remote_addr = 0x10000 + 100;
    MUST(post(&a, &r) == 0);
    scope("by_iova");
    show_sends(&a, 1);
    show_same("data_ok", a.buf, b.buf + 100, 64);
    scope("by_virtual_address");
    issue(&a, &b, IBV_WR_RDMA_WRITE, 2, 64);
    show_sends(&a, 1);
}

/* A region keeps the pages it had at registration, whatever is mapped there later. */
static void resource_remapped_after_register(void)
{
    struct end a, b;
    static const uint8_t zeros[64];

    connect_pair(&a, &b, IBV_QPT_RC);
    b.buf = map(BUF_SIZE, PROT_READ | PROT_WRITE);
    b.mr = register_buffer(dev.pd, &b, FULL_ACCESS);
    MUST(mmap(b.buf, BUF_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
              0) == b.buf);
    issue(&a, &b, IBV_WR_RDMA_WRITE, 1, 64);
    show_sends(&a, 1);
    show_same("new_mapping_untouched", b.buf, zeros, sizeof(zeros));
}

const struct probe_case resource_cases[] = {
    CASE(resource_destroy_order),           CASE(resource_register_unmapped),
    CASE(resource_register_flags),          CASE(resource_register_iova),
    CASE(resource_remapped_after_register), END_OF_CASES,
};
