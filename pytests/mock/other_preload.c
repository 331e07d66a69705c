/* A user's own preload. It finds each real function in one of the ways that such libraries do. */
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdio.h>

#undef ibv_reg_mr

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    __typeof__(&ibv_alloc_pd) next = dlsym(RTLD_NEXT, "ibv_alloc_pd");

    puts("next=called");
    return next(context);
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
    __typeof__(&ibv_reg_mr) real = dlsym(dlopen("libibverbs.so.1", RTLD_NOW), "ibv_reg_mr");

    puts("handle=called");
    return real(pd, addr, length, access);
}
