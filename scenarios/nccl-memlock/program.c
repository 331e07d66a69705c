/* A program that registers a pool of buffers. */
#include <sys/resource.h>

#include "common.h"

void serve(void)
{
    size_t bytes = 1 << 20;
    struct rlimit limit;

    open_device();
    MUST((pd = ibv_alloc_pd(context)) && !getrlimit(RLIMIT_MEMLOCK, &limit));
    while (fixed && bytes > limit.rlim_cur)
        bytes /= 2;
    if (!ibv_reg_mr(pd, buffer = aligned_alloc(4096, bytes), bytes, FULL_ACCESS))
        fail("ibv_reg_mr: %s", strerror(errno));
}

void call(void)
{
    serve();
}
