/* A program that registers part of a page, and forks. */
#include <sys/wait.h>

#include "common.h"

void serve(void)
{
    char *page = aligned_alloc(4096, 8192), *greeting = page + (fixed ? 4096 : 2048);
    int status = 0;

    MUST(!ibv_fork_init());
    open_device();
    MUST((pd = ibv_alloc_pd(context)) &&
         ibv_reg_mr(pd, buffer = (uint64_t *)page, 2048, FULL_ACCESS));
    memcpy(greeting, "hello", 6);
    if (!fork())
        _exit(*(volatile char *)greeting != 'h');
    wait(&status);
    if (status)
        fail("the child died of signal %d", WTERMSIG(status));
}

void call(void)
{
}
