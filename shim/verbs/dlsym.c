/*
 * Programs that load libibverbs themselves ask its handle for symbols, which passes a preload by.
 * This file must be compiled with sibling calls: RTLD_NEXT goes by the return address, so the real
 * function has to be reached by a jump.
 */
#include <dlfcn.h>

#include "shim/base/preload.h"
#include "shim/base/symbols.h"
#include "shim/verbs/verbs.h"

static void *from_libc(void **kept, const char *name)
{
    if (!*kept && !(*kept = library_symbol("libc.so", name)))
        *kept = library_symbol("libdl.so", name);
    return *kept;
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
    static void *kept;
    void *(*original)(void *, const char *) = from_libc(&kept, "dlsym");

    if (may_be_wrapped(handle, name))
        return wrapper_for(name, original(handle, name));
    return original(handle, name);
}

EXPORTED void *dlvsym(void *handle, const char *name, const char *version)
{
    static void *kept;
    void *(*original)(void *, const char *, const char *) = from_libc(&kept, "dlvsym");

    if (may_be_wrapped(handle, name))
        return wrapper_for(name, original(handle, name, version));
    return original(handle, name, version);
}
