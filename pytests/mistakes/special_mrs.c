/* MRs that page on demand, lie in a dma-buf or on the device, or are registered again. */
#include "../programs/udmabuf.h"
#include "mistakes.h"

enum { PAGE = 4096, PAGED = FULL_ACCESS | IBV_ACCESS_ON_DEMAND };

static void *map_pages(int count)
{
    return mmap(NULL, (size_t)count * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
                0);
}

static void write_to(const struct ibv_mr *mr, const void *address)
{
    MUST(mr);
    prepare(&r, &a, &b, IBV_WR_RDMA_WRITE, 1, 64);
    r.wr.wr.rdma.rkey = mr->rkey;
    r.wr.wr.rdma.remote_addr = (uintptr_t)address;
    MUST(!post(&a, &r));
    settle(a.send_cq);
}

MISTAKE(page_fault)
{
    char *pages = map_pages(2);

    started_pair(IBV_QPT_RC);

    struct ibv_mr *mr = ibv_reg_mr(dev.pd, pages, 2 * (size_t)PAGE, PAGED);

    write_to(mr, pages);
    munmap(wrong ? pages : pages + PAGE, PAGE);
    write_to(mr, pages); /* here */
}

MISTAKE(page_fault__protected)
{
    char *page = map_pages(1);

    started_pair(IBV_QPT_RC);

    struct ibv_mr *mr = ibv_reg_mr(dev.pd, NULL, SIZE_MAX, PAGED);

    write_to(mr, page);
    mprotect(page, PAGE, PROT_READ);
    if (!wrong)
        mprotect(page, PAGE, PROT_READ | PROT_WRITE);
    write_to(mr, page); /* here */
}

MISTAKE(page_fault__local)
{
    char *page = map_pages(1);

    started_pair(IBV_QPT_RC);
    prepare(&r, &a, &b, IBV_WR_RDMA_WRITE, 1, 64);
    r.sge = (struct ibv_sge){(uintptr_t)page, 64, ibv_reg_mr(dev.pd, NULL, SIZE_MAX, PAGED)->lkey};
    if (wrong)
        munmap(page, PAGE);
    MUST(!post(&a, &r)); /* here */
    settle(a.send_cq);
}

MISTAKE(dmabuf_offset)
{
    int memory = sealed_memory(2 * (size_t)PAGE), fd = export_memory(memory, 0, 2 * (size_t)PAGE);
    char *block = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, memory, PAGE);

    MUST(ibv_reg_dmabuf_mr(dev.pd, wrong ? 0 : PAGE, PAGE, (uintptr_t)block, fd, 0)); /* here */
}

MISTAKE(out_of_range__dmabuf)
{
    char *iova = map_pages(1);

    started_pair(IBV_QPT_RC);

    struct ibv_mr *mr = ibv_reg_dmabuf_mr(dev.pd, 0, PAGE, (uintptr_t)iova,
                                          export_memory(sealed_memory(PAGE), 0, PAGE), FULL_ACCESS);

    write_to(mr, wrong && mr ? mr->addr : iova); /* here */
}

MISTAKE(bad_registration__dmabuf)
{
    int memory = sealed_memory(PAGE), fd = wrong ? memory : export_memory(memory, 0, PAGE);

    ibv_reg_dmabuf_mr(dev.pd, 0, PAGE, 0, fd, 0); /* here */
}

MISTAKE(stale_key__reregistered)
{
    char *pages = map_pages(8);

    started_pair(IBV_QPT_RC);

    struct ibv_mr *mr = ibv_reg_mr(dev.pd, pages, PAGE, FULL_ACCESS), old = *mr;

    MUST(!ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, pages, 8 * (size_t)PAGE, 0));
    write_to(wrong ? &old : mr, pages); /* here */
}

MISTAKE(page_fault__slow)
{
    char *page = map_pages(1);

    pair(IBV_QPT_RC);
    a.cfg.rnr_retry = wrong ? 1 : 7;
    b.cfg.min_rnr_timer = 1;
    start_pair(&a, &b);
    write_to(ibv_reg_mr(dev.pd, page, PAGE, PAGED), page); /* here */
}
