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

static bool may_be_wrapped(const void *handle, const char *name)
{
    return handle != RTLD_NEXT && rdma_library_of(name);
}

static void *wrapper_for(const char *name, void *found, const void *caller)
{
    void *wrapper = own_symbol(name);

    if (!wrapper || !found)
        return found;
    if (found == wrapper) /* the program may be asking whether the library is there */
        return verbs_symbol(name) ? wrapper : NULL;
    /* Another wrapper of this call is looking for the real one, and ours leads back to it. */
    if (is_in_later_wrapper(caller, name))
        return found;
    return found == library_symbol(rdma_library_of(name), name) ? wrapper : found;
}

EXPORTED void *dlsym(void *handle, const char *name)
{
    if (may_be_wrapped(handle, name))
        return wrapper_for(name, NEXT(dlsym)(handle, name), __builtin_return_address(0));
    return NEXT(dlsym)(handle, name);
}

EXPORTED void *dlvsym(void *handle, const char *name, const char *version)
{
    if (may_be_wrapped(handle, name))
        return wrapper_for(name, NEXT(dlvsym)(handle, name, version), __builtin_return_address(0));
    return NEXT(dlvsym)(handle, name, version);
}
