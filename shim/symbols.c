#include "shim/symbols.h"

#include <link.h>

#include "shim/basics.h"

#define VERSION_HIDDEN 0x8000

struct search {
    const char *library, *name;
    void *found;
};

/* Not libc's: a sanitizer that is still looking up its own strncmp() comes through here. */
bool starts_with(const char *text, const char *prefix)
{
    for (; *prefix; text++, prefix++)
        if (*text != *prefix)
            return false;
    return true;
}

/* The loader relocates a dynamic section only where it is writable, and the vDSO's is not. */
static const void *dynamic_entry(const struct dl_phdr_info *module, long tag)
{
    for (size_t i = 0; i < module->dlpi_phnum; i++) {
        if (module->dlpi_phdr[i].p_type != PT_DYNAMIC)
            continue;
        for (const ElfW(Dyn) *entry = (void *)(module->dlpi_addr + module->dlpi_phdr[i].p_vaddr);
             entry->d_tag != DT_NULL; entry++) {
            uintptr_t address = entry->d_un.d_ptr;

            if (entry->d_tag == tag)
                return (void *)(address < module->dlpi_addr ? module->dlpi_addr + address
                                                            : address);
        }
    }
    return NULL;
}

static void *look_up(const struct dl_phdr_info *module, const char *name)
{
    const uint32_t *table = dynamic_entry(module, DT_GNU_HASH);
    const ElfW(Sym) *symbols = dynamic_entry(module, DT_SYMTAB);
    const ElfW(Half) *versions = dynamic_entry(module, DT_VERSYM);
    const char *strings = dynamic_entry(module, DT_STRTAB);
    uint32_t hash = 5381;

    if (!table || !symbols || !strings)
        return NULL;
    for (const char *c = name; *c; c++)
        hash = hash * 33 + (unsigned char)*c;

    /* Bucket count, first hashed symbol, filter words and shift; then filter, buckets and chains.
     */
    const uint32_t *buckets = table + 4 + table[2] * (sizeof(ElfW(Addr)) / sizeof(uint32_t));
    const uint32_t *chains = buckets + table[0];

    for (uint32_t i = buckets[hash % table[0]]; i; i = chains[i - table[1]] & 1 ? 0 : i + 1)
        if (symbols[i].st_shndx != SHN_UNDEF && !(versions && versions[i] & VERSION_HIDDEN) &&
            starts_with(strings + symbols[i].st_name, name) &&
            starts_with(name, strings + symbols[i].st_name))
            return (void *)(module->dlpi_addr + symbols[i].st_value);
    return NULL;
}

static int visit(struct dl_phdr_info *module, size_t size, void *data)
{
    struct search *search = data;
    const char *file = module->dlpi_name;

    for (const char *c = file; *c; c++)
        if (*c == '/')
            file = c + 1;
    if (starts_with(file, search->library))
        search->found = look_up(module, search->name);
    return search->found != NULL;
}

void *library_symbol(const char *library, const char *name)
{
    struct search search = {library, name, NULL};

    dl_iterate_phdr(visit, &search);
    return search.found;
}
