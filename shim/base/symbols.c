#include "shim/base/symbols.h"

#include <link.h>

#define VERSION_HIDDEN 0x8000 /* in DT_VERSYM: this is not the symbol's default version */

struct symbol_search {
    const char *library, *name;
    void *found;
};

/* A loaded file, as the loader's list and dl_iterate_phdr() both describe it. */
struct module {
    uintptr_t base;
    const ElfW(Dyn) * dynamic; /* or NULL */
};

/* The last library that was loaded with the program. NULL: no other has been loaded yet. */
static const struct link_map *last_initial;

static struct module module_of(const struct dl_phdr_info *info)
{
    struct module module = {info->dlpi_addr};

    for (size_t i = 0; i < info->dlpi_phnum; i++)
        if (info->dlpi_phdr[i].p_type == PT_DYNAMIC)
            module.dynamic = (void *)(info->dlpi_addr + info->dlpi_phdr[i].p_vaddr);
    return module;
}

static uintptr_t dynamic_value(struct module module, long tag)
{
    for (const ElfW(Dyn) *entry = module.dynamic; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_ptr;
    return 0;
}

/* The loader relocates a dynamic section only where it is writable, and the vDSO's is not. */
static const void *dynamic_entry(struct module module, long tag)
{
    uintptr_t address = dynamic_value(module, tag);

    return (void *)(address && address < module.base ? module.base + address : address);
}

static uint32_t gnu_hash(const char *name)
{
    uint32_t hash = 5381; /* the ELF format fixes both numbers */

    for (; *name; name++)
        hash = hash * 33 + (unsigned char)*name;
    return hash;
}

/* Names are compared without strcmp(), for the reason given at starts_with(). */
static void *look_up(struct module module, const char *name)
{
    const uint32_t *table = dynamic_entry(module, DT_GNU_HASH);
    const ElfW(Sym) *symbols = dynamic_entry(module, DT_SYMTAB);
    const ElfW(Half) *versions = dynamic_entry(module, DT_VERSYM);
    const char *strings = dynamic_entry(module, DT_STRTAB);

    if (!table || !symbols || !strings)
        return NULL;

    /*
     * The table has four words: bucket count, first hashed symbol, Bloom filter size and shift.
     * Then come the filter, the buckets and the chains. The low bit of a chain's word marks its
     * end.
     */
    const uint32_t *buckets = table + 4 + table[2] * (sizeof(ElfW(Addr)) / sizeof(uint32_t));
    const uint32_t *chains = buckets + table[0];

    for (uint32_t i = buckets[gnu_hash(name) % table[0]]; i;
         i = chains[i - table[1]] & 1 ? 0 : i + 1)
        if (symbols[i].st_shndx != SHN_UNDEF && !(versions && versions[i] & VERSION_HIDDEN) &&
            starts_with(strings + symbols[i].st_name, name) &&
            starts_with(name, strings + symbols[i].st_name))
            return (void *)(module.base + symbols[i].st_value);
    return NULL;
}

static const char *last_part(const char *path)
{
    for (const char *c = path; *c; c++)
        if (*c == '/')
            path = c + 1;
    return path;
}

static const char *file_name(const struct dl_phdr_info *module)
{
    return last_part(module->dlpi_name);
}

__attribute__((constructor(101))) static void note_initial_libraries(void)
{
    for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next)
        last_initial = map;
}

/* The first definition after the preload; if `dynamic` is set, only in the library that has it. */
static void *search_initial(const char *library, const char *name, const ElfW(Dyn) * dynamic)
{
    bool after_preload = false;

    for (const struct link_map *map = _r_debug.r_map; map;
         map = map == last_initial ? NULL : map->l_next) {
        bool counts = after_preload && starts_with(last_part(map->l_name), library) &&
                      (!dynamic || dynamic == map->l_ld);
        void *found = counts ? look_up((struct module){map->l_addr, map->l_ld}, name) : NULL;

        if (found)
            return found;
        after_preload |= map->l_ld == _DYNAMIC;
    }
    return NULL;
}

void *next_symbol(const char *library, const char *name)
{
    return search_initial(library, name, NULL);
}

void *loaded_symbol(const char *name)
{
    void *found = NULL;

    for (const struct link_map *map = _r_debug.r_map; map && !found; map = map->l_next)
        found = look_up((struct module){map->l_addr, map->l_ld}, name);
    return found;
}

uint64_t loaded_files_hash(void)
{
    uint64_t hash = 0;

    for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next)
        hash = hash64(hash, (uintptr_t)map->l_ld);
    return hash;
}

void *own_symbol(const char *name)
{
    extern const char image_start[] __asm__("__ehdr_start");

    return look_up((struct module){(uintptr_t)image_start, _DYNAMIC}, name);
}

struct caller_search {
    uintptr_t address;
    const char *name;
    bool defines;
};

static int search_caller(struct dl_phdr_info *module, size_t size, void *data)
{
    struct caller_search *search = data;

    for (size_t i = 0; i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];

        if (segment->p_type == PT_LOAD &&
            search->address - module->dlpi_addr - segment->p_vaddr < segment->p_memsz) {
            search->defines = search_initial("", search->name, module_of(module).dynamic);
            return true;
        }
    }
    return false;
}

bool is_in_later_wrapper(const void *address, const char *name)
{
    struct caller_search search = {(uintptr_t)address, name};

    dl_iterate_phdr(search_caller, &search);
    return search.defines;
}

static int search_module(struct dl_phdr_info *module, size_t size, void *data)
{
    struct symbol_search *search = data;

    if (starts_with(file_name(module), search->library))
        search->found = look_up(module_of(module), search->name);
    return search->found != NULL;
}

void *library_symbol(const char *library, const char *name)
{
    struct symbol_search search = {library, name, NULL};

    dl_iterate_phdr(search_module, &search);
    return search.found;
}

struct symbol_walk {
    const char *name;
    void (*visit)(void *address);
};

static int visit_definition(struct dl_phdr_info *module, size_t size, void *data)
{
    const struct symbol_walk *walk = data;
    void *address = look_up(module_of(module), walk->name);

    if (address)
        walk->visit(address);
    return 0;
}

void every_symbol(const char *name, void (*visit_symbol)(void *address))
{
    dl_iterate_phdr(visit_definition, &(struct symbol_walk){name, visit_symbol});
}

struct import_walk {
    const char *library;
    void (*visit)(const char *library, const char *name, void **slot);
};

static int visit_imports(struct dl_phdr_info *module, size_t size, void *data)
{
    static const long tables[][2] = {{DT_RELA, DT_RELASZ}, {DT_JMPREL, DT_PLTRELSZ}};
    const struct import_walk *walk = data;

    if (!starts_with(file_name(module), walk->library))
        return 0;

    const ElfW(Sym) *symbols = dynamic_entry(module_of(module), DT_SYMTAB);
    const char *strings = dynamic_entry(module_of(module), DT_STRTAB);

    for (size_t i = 0; i < COUNT(tables); i++) {
        const ElfW(Rela) *entry = dynamic_entry(module_of(module), tables[i][0]);

        for (size_t left = dynamic_value(module_of(module), tables[i][1]) / sizeof(*entry); left--;
             entry++)
            if (ELF64_R_SYM(entry->r_info))
                walk->visit(file_name(module),
                            strings + symbols[ELF64_R_SYM(entry->r_info)].st_name,
                            (void **)(module->dlpi_addr + entry->r_offset));
    }
    return 0;
}

void library_imports(const char *library,
                     void (*visit_slot)(const char *library, const char *name, void **slot))
{
    dl_iterate_phdr(visit_imports, &(struct import_walk){library, visit_slot});
}

static int count_loads(struct dl_phdr_info *module, size_t size, void *data)
{
    *(unsigned long long *)data = module->dlpi_adds;
    return 1;
}

unsigned long long library_loads(void)
{
    unsigned long long loads = 0;

    dl_iterate_phdr(count_loads, &loads);
    return loads;
}
