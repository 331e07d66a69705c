/* Finding a device's shared memory, and polling its CQs. */
#include <sys/mman.h>

#include "shim/sim/datapath/datapath.h"
#include "shim/sim/guards/guards.h"

static void *files[MAX_VIRTUAL_FD];

void *device_file(const struct ibv_context *context)
{
    return files[(unsigned)context->cmd_fd % MAX_VIRTUAL_FD];
}

bool datapath_poll_in_vain(const struct ibv_cq *cq)
{
    const union object_slot *slot = object_slot(device_file(cq->context), cq->handle);

    return slot->cq.produced == slot->cq.consumed && !slot->cq.broken && turn_idle_briefly();
}

static int poll_cq(struct ibv_cq *cq, int wanted, struct ibv_wc *wcs)
{
    char *file = device_file(cq->context);
    __typeof__(((union object_slot *)0)->cq) *ring = &object_slot(file, cq->handle)->cq;
    int count = 0;

    if (ring->produced == ring->consumed && !ring->broken)
        turn_idle(IDLE_POLLED, WEIGHT_DIRECT);
    if (ring->produced == ring->consumed && !ring->broken)
        return 0;
    turn_spend(POLL_NS);
    if (ring->broken)
        return -EOVERFLOW;
    for (; count < wanted && ring->consumed != ring->produced; count++) {
        const struct cq_entry *entry =
            (const struct cq_entry *)(file + ring->offset) + ring->consumed++ % ring->size;
        union object_slot *owner = object_slot(file, entry->handle);

        buffers_completed(cq->context->cmd_fd, entry);
        wcs[count] = entry->wc;
        if (entry->handle)
            (entry->receive ? &owner->qp.receive : &owner->qp.send)->freed = entry->freed;
    }
    return count;
}

void *datapath_spare_page(void)
{
    return current.call ? files[current.context % MAX_VIRTUAL_FD] : NULL;
}

int datapath_open(struct ibv_context *context, struct ibv_context_ops *ops)
{
    long file = RAW(SYS_mmap, NULL, DEVICE_FILE_BYTES, PROT_READ | PROT_WRITE,
                    MAP_SHARED | MAP_NORESERVE, context->cmd_fd, 0);

    if (raw_failed(file))
        return (int)-file;
    RAW(SYS_madvise, file, DEVICE_FILE_BYTES, MADV_DONTDUMP);
    files[(unsigned)context->cmd_fd % MAX_VIRTUAL_FD] = (void *)file;
    ops->poll_cq = poll_cq;
    ops->post_send = datapath_post_send;
    ops->post_recv = datapath_post_recv;
    ops->post_srq_recv = datapath_post_srq_recv;
    ops->bind_mw = datapath_bind_mw;
    return 0;
}

void datapath_close(int device_fd)
{
    void **file = &files[(unsigned)device_fd % MAX_VIRTUAL_FD];

    buffers_release(0, UINT64_MAX);
    RAW(SYS_munmap, *file, DEVICE_FILE_BYTES);
    *file = NULL;
}
