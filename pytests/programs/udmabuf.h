/* Memory that can be exported as a dma-buf, as a GPU's can. */
#ifndef UDMABUF_H
#define UDMABUF_H

#include <fcntl.h>
#include <linux/udmabuf.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

static inline int sealed_memory(size_t bytes)
{
    int fd = memfd_create("pool", MFD_ALLOW_SEALING);

    return fd < 0 || ftruncate(fd, (off_t)bytes) || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) ? -1 : fd;
}

static inline int export_memory(int memfd, size_t offset, size_t bytes)
{
    return ioctl(open("/dev/udmabuf", O_RDWR), UDMABUF_CREATE,
                 &(struct udmabuf_create){(uint32_t)memfd, 0, offset, bytes});
}

#endif
