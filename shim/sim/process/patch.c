#include "shim/sim/process/patch.h"

#include <assert.h>
#include <fcntl.h>

#include "shim/sim/process/raw.h"

static long fd = -1;
static unsigned batches;

void patch_begin_batch(void)
{
    batches++;
}

void patch_end_batch(void)
{
    assert(batches);
    if (--batches || fd < 0)
        return;
    RAW(SYS_close, fd);
    fd = -1;
}

bool patch_code(void *address, const void *bytes, size_t length)
{
    patch_begin_batch();
    if (fd < 0)
        fd = RAW(SYS_open, "/proc/thread-self/mem", O_RDWR | O_CLOEXEC);

    bool written = RAW(SYS_pwrite64, fd, bytes, length, address) == (long)length;

    patch_end_batch();
    return written;
}

bool patch_byte(uintptr_t address, uint8_t byte)
{
    return patch_code((void *)address, &byte, sizeof(byte));
}
