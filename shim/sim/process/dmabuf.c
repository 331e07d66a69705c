/* Mapping a dma-buf. Its descriptor is virtual, so the memfds behind it are mapped in its place. */
#include "shim/sim/process/dmabuf.h"

#include <sys/mman.h>

#include "shim/abi/features.h"
#include "shim/sim/process/files.h"

static long get_piece(struct trapped_call *call, struct dmabuf_piece *piece)
{
    return CALL_INSTEAD(call, forward, ioctl, call->args[4], DMABUF_GET_PIECE, (long)piece);
}

long dmabuf_mmap(struct trapped_call *call)
{
    const long *a = call->args;
    const long placement = MAP_FIXED | MAP_FIXED_NOREPLACE | MAP_32BIT;
    uint64_t length = round_up((uint64_t)a[1], PAGE_BYTES);
    struct dmabuf_piece piece = {(uint64_t)a[5], length};
    long fd = get_piece(call, &piece);

    if (fd < 0)
        return fd == -EINVAL || fd == -EMFILE ? fd : run_native(call);

    long start = a[3] & MAP_SHARED && a[5] % PAGE_BYTES == 0
                     ? RAW(SYS_mmap, a[0], length, PROT_NONE,
                           MAP_PRIVATE | MAP_ANONYMOUS | (a[3] & placement), -1, 0)
                     : -EINVAL;
    long result = start;

    for (uint64_t done = 0; fd >= 0;) {
        if (!raw_failed(result))
            result = RAW(SYS_mmap, start + (long)done, piece.length, a[2], MAP_SHARED | MAP_FIXED,
                         fd, piece.offset);
        RAW(SYS_close, fd);
        if (raw_failed(result) || (done += piece.length) == length)
            break;
        piece = (struct dmabuf_piece){(uint64_t)a[5] + done, length - done};
        result = fd = get_piece(call, &piece);
    }
    if (raw_failed(result) && !raw_failed(start))
        RAW(SYS_munmap, start, length);
    return raw_failed(result) ? result : start;
}
