/* What the fuzz targets share. */
#ifndef FUZZ_INPUT_H
#define FUZZ_INPUT_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* The path of a file that holds the input. */
static inline const char *as_file(const uint8_t *bytes, size_t length)
{
    static char path[32];
    static int fd;

    if (!fd)
        snprintf(path, sizeof(path), "/proc/self/fd/%d", fd = memfd_create("input", 0));
    if (ftruncate(fd, 0) || pwrite(fd, bytes, length, 0) != (ssize_t)length)
        abort();
    return path;
}

#endif
