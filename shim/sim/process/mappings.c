/* A region pins pages, not addresses: the supervisor hears before registered memory is unmapped. */
#include <sys/mman.h>

#include "shim/sim/datapath/datapath.h"
#include "shim/sim/guards/guards.h"

static bool may_be_pinned(long start, long length)
{
    return (uint64_t)start % PAGE_BYTES == 0 && (uint64_t)start < shared->pinned_end &&
           (uint64_t)start + (uint64_t)length > shared->pinned_start;
}

static long in_pages(long length)
{
    return (long)round_up((uint64_t)length, PAGE_BYTES);
}

static void before_unmapping(long start, long length)
{
    if (length > 0)
        buffers_release((uintptr_t)start, (uint64_t)length);
    if (length > 0 && may_be_pinned(start, length))
        turn_ask((struct request){.kind = REQUEST_UNMAP,
                                  .args = {(uint64_t)start, (uint64_t)in_pages(length)}});
}

long on_mmap(struct call *call)
{
    if (datapath_spare_page() && call->args[3] == MAP_SHARED &&
        (uint32_t)call->args[4] == current.context && !call->args[5])
        return (long)datapath_spare_page();
    if (call->args[3] & MAP_FIXED)
        before_unmapping(call->args[0], call->args[1]);

    long result = pass(call);

    if (call->args[2] & PROT_EXEC && !(call->args[3] & MAP_ANONYMOUS))
        plant_yield_points();
    return result;
}

long on_mprotect(struct call *call)
{
    buffers_release((uintptr_t)call->args[0], (uint64_t)call->args[1]);
    return pass(call);
}

long on_munmap(struct call *call)
{
    if (call->args[0] && call->args[0] == (long)datapath_spare_page())
        return 0;
    if (call->number == SYS_shmdt)
        buffers_release((uintptr_t)call->args[0], UINT64_MAX);
    if (call->number == SYS_munmap)
        before_unmapping(call->args[0], call->args[1]);
    else if (shared->pinned_end) /* a length of 0 asks for that of the mapping */
        turn_ask((struct request){.kind = REQUEST_UNMAP, .args = {(uint64_t)call->args[0]}});
    return pass(call);
}

long on_madvise(struct call *call)
{
    if (call->args[2] == MADV_DONTNEED || call->args[2] == MADV_REMOVE)
        before_unmapping(call->args[0], call->args[1]);
    /* When the kernel would take such pages depends on the machine's memory pressure. */
    return call->args[2] == MADV_FREE ? 0 : pass(call);
}

long on_brk(struct call *call)
{
    if (call->args[0] && shared->pinned_end)
        before_unmapping(in_pages(call->args[0]), RAW(SYS_brk, 0) - in_pages(call->args[0]));
    return pass(call);
}

long on_mremap(struct call *call)
{
    long start = call->args[0], old = in_pages(call->args[1]), new = in_pages(call->args[2]);

    buffers_release((uintptr_t)start, (uint64_t)old);
    before_unmapping(start + new, old - new);
    if (call->args[3] & MREMAP_FIXED)
        before_unmapping(call->args[4], new);

    long result = pass(call);

    if (!raw_failed(result) && result != start && may_be_pinned(start, old))
        turn_ask(
            (struct request){.kind = REQUEST_MOVED,
                             .args = {(uint64_t)start, (uint64_t)MIN(old, new), (uint64_t)result}});
    return result;
}
