#include "shim/sim/process/patch.h"

#include <fcntl.h>

#include "shim/sim/process/raw.h"

static bool write_through(struct patcher *patcher, uintptr_t address, const void *bytes,
                          size_t length)
{
    if (!patcher->is_open)
        patcher->fd = RAW(SYS_open, "/proc/thread-self/mem", O_RDWR | O_CLOEXEC);
    patcher->is_open = patcher->fd >= 0;
    return RAW(SYS_pwrite64, patcher->fd, bytes, length, address) == (long)length;
}

bool patch_byte(struct patcher *patcher, uintptr_t address, uint8_t byte)
{
    return write_through(patcher, address, &byte, sizeof(byte));
}

void patch_done(struct patcher *patcher)
{
    if (patcher->is_open)
        RAW(SYS_close, patcher->fd);
    patcher->is_open = false;
}

bool patch_code(void *address, const void *bytes, size_t length)
{
    struct patcher patcher = {0};
    bool written = write_through(&patcher, (uintptr_t)address, bytes, length);

    patch_done(&patcher);
    return written;
}
