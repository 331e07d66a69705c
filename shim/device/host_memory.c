/*
 * Reaching the program's buffers, for faults on data. An SGE's address is a pointer only in an
 * ordinary MR. It may also count from an iova, or lie in a dma-buf, a GPU or the device itself.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "shim/device/wr_faults.h"
#include "shim/verbs/side_data.h"

struct host_mr {
    uint64_t addr, length, iova;
};

void host_mr_add(const struct ibv_mr *mr, uint64_t iova)
{
    struct host_mr *known =
        check_alloc(side_data_create(number_key(mr->context, OBJ_MR, mr->lkey), sizeof(*known)));

    *known = (struct host_mr){(uintptr_t)mr->addr, mr->length, iova};
}

void host_mr_update(const struct ibv_mr *mr, uint32_t old_lkey, bool moved)
{
    struct host_mr *known = side_data_take(number_key(mr->context, OBJ_MR, old_lkey));

    if (known || moved)
        host_mr_add(mr, moved ? (uintptr_t)mr->addr : known->iova);
    free(known);
}

void host_mr_remove(const struct ibv_mr *mr)
{
    free(side_data_take(number_key(mr->context, OBJ_MR, mr->lkey)));
}

/* Containers may forbid the system call, and the memory is then taken to be there. */
bool host_copy(void *target, const void *source, size_t length)
{
    struct iovec from = {(void *)source, length}, to = {target, length};
    ssize_t copied = process_vm_readv(getpid(), &to, 1, &from, 1, 0);

    if (copied >= 0 || errno == EFAULT)
        return copied == (ssize_t)length;
    memcpy(target, source, length);
    return true;
}

/* GPU memory may be registered by its address, which the CPU has reserved and cannot read. */
bool host_locate(const struct ibv_context *context, struct ibv_sge *sges, int count)
{
    for (struct ibv_sge *sge = sges; sge < sges + count; sge++) {
        const struct host_mr *mr = side_data_of(number_key(context, OBJ_MR, sge->lkey));
        char byte;

        if (!sge->length)
            continue;
        if (!mr || sge->length > mr->length || sge->addr - mr->iova > mr->length - sge->length)
            return false;
        sge->addr += mr->addr - mr->iova;
        if (!host_copy(&byte, (const void *)sge->addr, 1))
            return false;
    }
    return true;
}
