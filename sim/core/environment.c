#include "sim/core/environment.h"

#include <string.h>
#include <unistd.h>
#include <xxhash.h>

bool environment_entry_is(const char *entry, const char *name)
{
    return strncmp(entry, name, strlen(name)) == 0 && entry[strlen(name)] == '=';
}

bool environment_entry_is_noise(const char *entry)
{
    return environment_entry_is(entry, "_") || environment_entry_is(entry, "OLDPWD") ||
           environment_entry_is(entry, "SHLVL") || environment_entry_is(entry, PADDING_VARIABLE);
}

uint64_t environment_hash(void)
{
    uint64_t hash = 0;

    for (char **entry = environ; *entry; entry++)
        hash += environment_entry_is_noise(*entry) ? 0 : XXH3_64bits(*entry, strlen(*entry));
    return hash;
}
