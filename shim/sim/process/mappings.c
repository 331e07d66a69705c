/*
 * Calls that change the address space. An MR pins pages and not addresses, so the supervisor is
 * told before registered memory is unmapped, and after it has moved. Watches on such memory end.
 */
#include <sys/mman.h>

#include "shim/sim/datapath/datapath.h"
#include "shim/sim/features/features.h"
#include "shim/sim/guards/guards.h"
#include "shim/sim/process/dmabuf.h"
#include "shim/sim/process/huge_pages.h"
#include "shim/sim/process/machine.h"
#include "shim/sim/process/spin.h"
#include "shim/sim/process/syscalls.h"

static bool may_be_pinned(long start, long length)
{
    return (uint64_t)start % PAGE_BYTES == 0 && (uint64_t)start < shared->pinned_end &&
           (uint64_t)start + (uint64_t)length > shared->pinned_start;
}

static long round_to_pages(long length)
{
    return (long)round_up((uint64_t)length, PAGE_BYTES);
}

static void before_unmapping(long start, long length)
{
    if (length > 0)
        buffers_release((uintptr_t)start, (uint64_t)length);
    if (length > 0 && may_be_pinned(start, length))
        supervisor_request((struct request){
            .kind = REQUEST_UNMAP,
            .range = {.start = (uint64_t)start, .length = (uint64_t)round_to_pages(length)}});
}

/* Returns 0, or the error that Linux gives for a bad range. MS_ASYNC does nothing else. */
static long check_mapped(long start, long length)
{
    return RAW(SYS_msync, start, length, MS_ASYNC);
}

long on_mmap(struct trapped_call *call)
{
    if (datapath_spare_page() && call->args[3] == MAP_SHARED &&
        (uint32_t)call->args[4] == current.context && !call->args[5])
        return (long)datapath_spare_page();

    struct trapped_call real = *call;
    bool is_huge = false;
    long result = huge_prepare_mmap(&real, &is_huge);

    if (result)
        return result;
    if (real.args[3] & MAP_FIXED)
        before_unmapping(real.args[0], real.args[1]);
    if (!(real.args[3] & MAP_ANONYMOUS) && fd_is_virtual(real.args[4]) && !current.call)
        return dmabuf_mmap(&real);
    result = is_huge ? huge_mmap(&real) : run_native(&real);
    if (!raw_failed(result) && call->args[2] & PROT_EXEC &&
        (call->args[2] & PROT_WRITE || call->args[3] & MAP_SHARED))
        machine_code_writable((uint64_t)result, (uint64_t)result + (uint64_t)call->args[1]);
    if (!raw_failed(result) && call->args[2] & PROT_EXEC && !(call->args[3] & MAP_ANONYMOUS)) {
        machine_file_mapped((uint64_t)result, call->args);
        spin_set_yield_points();
    }
    return result;
}

long on_mprotect(struct trapped_call *call)
{
    buffers_release((uintptr_t)call->args[0], (uint64_t)call->args[1]);
    /* An on-demand MR loses the pages, and the next fault finds their new rights. */
    if (has_paged_mrs && !(call->args[2] & PROT_WRITE) &&
        may_be_pinned(call->args[0], call->args[1]))
        supervisor_request((struct request){.kind = REQUEST_MOVED,
                                            .range = {.start = (uint64_t)call->args[0],
                                                      .length = (uint64_t)call->args[1],
                                                      .new_start = (uint64_t)call->args[0]}});

    uint64_t start = (uint64_t)call->args[0], end = start + (uint64_t)round_to_pages(call->args[1]);
    long result = run_native(call);

    if (!result && call->args[2] & PROT_EXEC)
        (call->args[2] & PROT_WRITE ? machine_code_writable : machine_code_mapped)(start, end);
    return result;
}

long on_munmap(struct trapped_call *call)
{
    if (call->args[0] && call->args[0] == (long)datapath_spare_page())
        return 0;
    if (call->number == SYS_shmdt)
        buffers_release((uintptr_t)call->args[0], UINT64_MAX);
    if (call->number == SYS_munmap)
        machine_code_leaving((uint64_t)call->args[0],
                             (uint64_t)call->args[0] + (uint64_t)call->args[1]);
    if (call->number == SYS_munmap)
        before_unmapping(call->args[0], call->args[1]);
    else if (shared->pinned_end && (uint64_t)call->args[0] % PAGE_BYTES == 0)
        /* A length of 0 stands for the whole segment. */
        supervisor_request(
            (struct request){.kind = REQUEST_UNMAP, .range = {.start = (uint64_t)call->args[0]}});
    return run_native(call);
}

long on_madvise(struct trapped_call *call)
{
    if (call->args[2] == MADV_DONTNEED || call->args[2] == MADV_REMOVE)
        before_unmapping(call->args[0], call->args[1]);
    /* What these hints do, and when, depends on the real machine's memory and settings. */
    if (call->args[2] == MADV_FREE || call->args[2] == MADV_HUGEPAGE ||
        call->args[2] == MADV_NOHUGEPAGE)
        return check_mapped(call->args[0], call->args[1]);
    return run_native(call);
}

/* A real lock would depend on the caller's privileges and limits. */
long on_mlock(struct trapped_call *call)
{
    long in_page = (long)((uint64_t)call->args[0] % PAGE_BYTES);

    return check_mapped(call->args[0] - in_page, call->args[1] + in_page);
}

long on_brk(struct trapped_call *call)
{
    if (call->args[0] && shared->pinned_end)
        before_unmapping(round_to_pages(call->args[0]),
                         RAW(SYS_brk, 0) - round_to_pages(call->args[0]));
    return run_native(call);
}

long on_mremap(struct trapped_call *call)
{
    long start = call->args[0], old = round_to_pages(call->args[1]),
         new = round_to_pages(call->args[2]);

    buffers_release((uintptr_t)start, (uint64_t)old);
    before_unmapping(start + new, old - new);
    if (call->args[3] & MREMAP_FIXED)
        before_unmapping(call->args[4], new);

    long result = run_native(call);

    if (!raw_failed(result) && result != start && may_be_pinned(start, old))
        supervisor_request((struct request){.kind = REQUEST_MOVED,
                                            .range = {.start = (uint64_t)start,
                                                      .length = (uint64_t)MIN(old, new),
                                                      .new_start = (uint64_t)result}});
    return result;
}
