#include "shim/sim/process/providers.h"

#include <dirent.h>
#include <stdbool.h>
#include <string.h>

static bool is_other_provider(const char *name)
{
    const char *suffix = strrchr(name, '.');

    return suffix && strcmp(suffix, ".driver") == 0 && !strstr(name, "rxe");
}

size_t providers_hide_others(char *entries, size_t bytes)
{
    size_t kept = 0;

    for (size_t at = 0, length; at < bytes; at += length) {
        const struct dirent64 *entry = (const struct dirent64 *)(entries + at);

        length = entry->d_reclen;
        if (is_other_provider(entry->d_name))
            continue;
        memmove(entries + kept, entry, length);
        kept += length;
    }
    return kept;
}
