/* A server that offers one block of a pool, which it registers through the pool's dma-buf. */
#include <fcntl.h>
#include <linux/udmabuf.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "common.h"

enum { BLOCK_BYTES = 4096, POOL_BYTES = 8 * BLOCK_BYTES, OFFSET = 3 * BLOCK_BYTES };

/* Like real stacks, it asks with a bad descriptor to learn whether the device has the call. */
static bool has_dmabuf_regions(void)
{
    return !ibv_reg_dmabuf_mr(pd, 0, 0, 0, -1, 0) && errno == EBADF;
}

static struct ibv_mr *register_block(int pool_fd, uint64_t *block)
{
    if (!has_dmabuf_regions())
        return ibv_reg_mr(pd, block, BLOCK_BYTES, FULL_ACCESS);

    struct udmabuf_create whole = {.memfd = (uint32_t)pool_fd, .size = POOL_BYTES};
    int dmabuf = ioctl(open("/dev/udmabuf", O_RDWR), UDMABUF_CREATE, &whole);

    return ibv_reg_dmabuf_mr(pd, fixed ? OFFSET : 0, BLOCK_BYTES, (uintptr_t)block, dmabuf,
                             FULL_ACCESS);
}

void serve(void)
{
    int pool_fd = memfd_create("pool", MFD_ALLOW_SEALING);

    MUST(!ftruncate(pool_fd, POOL_BYTES) && !fcntl(pool_fd, F_ADD_SEALS, F_SEAL_SHRINK));

    uint64_t *pool = mmap(NULL, POOL_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, pool_fd, 0);
    uint64_t *block = pool + OFFSET / sizeof(*pool), offer[2] = {(uintptr_t)block}, unused[2];

    connect_qp();
    MUST(mr = register_block(pool_fd, block));
    offer[1] = mr->rkey;
    swap(offer, unused, sizeof(offer));
    meet();
    if (*block != 42)
        fail("the block holds %lu, and the start of the pool %lu", *block, *pool);
}

void call(void)
{
    uint64_t offer[2];

    connect_qp();
    swap((uint64_t[2]){0}, offer, sizeof(offer));
    peer.addr = offer[0];
    peer.rkey = (uint32_t)offer[1];
    buffer[0] = 42;
    post(IBV_WR_RDMA_WRITE, 0, sizeof(*buffer));
    await(send_cq);
    meet();
}
