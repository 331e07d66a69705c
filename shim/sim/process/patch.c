#include "shim/sim/process/patch.h"

#include <fcntl.h>

#include "shim/sim/process/raw.h"

bool patch_code(void *address, const void *bytes, size_t length)
{
    long fd = RAW(SYS_open, "/proc/thread-self/mem", O_RDWR | O_CLOEXEC);
    long written = RAW(SYS_pwrite64, fd, bytes, length, address);

    RAW(SYS_close, fd);
    return written == (long)length;
}
