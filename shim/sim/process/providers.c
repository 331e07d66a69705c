#include "shim/sim/process/providers.h"

#include "shim/sim/process/syscalls.h"

static void hide_if_other(void *data)
{
    long *path = data;
    const char *folder = strstr((const char *)*path, "/libibverbs.d/");
    const char *suffix = folder ? strrchr(folder, '.') : NULL;

    if (suffix && strcmp(suffix, ".driver") == 0 && !strstr(folder, "rxe"))
        *path = (long)"/dev/null";
}

void providers_hide_others(struct trapped_call *call)
{
    if (current.call && call->number == SYS_openat)
        try_access(hide_if_other, &call->args[1]);
}
