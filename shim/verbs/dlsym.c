/*
 * A program that loads libibverbs itself asks that handle for symbols, which would bypass the
 * preload. So dlsym() and dlvsym() are wrapped too, and return the wrappers.
 *
 * This file must be compiled with sibling calls: RTLD_NEXT goes by the return address, so the real
 * function has to be reached by a jump.
 */
#include <dlfcn.h>

#include "shim/base/preload.h"
#include "shim/base/symbols.h"
#include "shim/verbs/wrappers.h"

/* They were in libdl before glibc 2.34. */
static void *from_libc(void **cached, const char *name)
{
    if (!*cached && !(*cached = library_symbol("libc.so", name)))
        *cached = library_symbol("libdl.so", name);
    return *cached;
}

static bool may_be_wrapped(const void *handle, const char *name)
{
    return handle != RTLD_NEXT &&
           (starts_with(name + (name[0] == '_'), "ibv_") || starts_with(name, "rdma_"));
}

static void *wrapper_for(const char *name, void *found)
{
    void *wrapper = library_symbol("librdmasim", name), *original = verbs_symbol(name);

    if (found == wrapper && !original)
        return NULL; /* the program asks whether the library is there, and it is not */
    return wrapper && found && found == original ? wrapper : found;
}

EXPORTED void *dlsym(void *handle, const char *name)
{
    static void *cached;
    void *(*original)(void *, const char *) = from_libc(&cached, "dlsym");

    if (may_be_wrapped(handle, name))
        return wrapper_for(name, original(handle, name));
    return original(handle, name);
}

EXPORTED void *dlvsym(void *handle, const char *name, const char *version)
{
    static void *cached;
    void *(*original)(void *, const char *, const char *) = from_libc(&cached, "dlvsym");

    if (may_be_wrapped(handle, name))
        return wrapper_for(name, original(handle, name, version));
    return original(handle, name, version);
}
