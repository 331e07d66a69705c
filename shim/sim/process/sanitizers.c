/*
 * Running beside a sanitizer. Its report is recorded as an event, in case the process's parent
 * ignores its death.
 */
#include <dlfcn.h>
#include <link.h>

#include "shim/base/symbols.h"
#include "shim/sim/guards/guards.h"
#include "shim/sim/process/process.h"

extern void start_thread_sanitizer(void) __asm__("__tsan_init") __attribute__((weak));

static bool loaded;

static void on_report(void)
{
    record_here(EVENT(sanitizer_report, NULL));
}

static void set_death_callback(void *setter)
{
    ((void (*)(void (*)(void)))setter)(on_report);
    loaded = true;
}

/* Functions that are chosen for the CPU have a resolver in the symbol table. */
static void *libc_function(const char *name)
{
    void *address = library_symbol("libc.so", name);
    const ElfW(Sym) *symbol = NULL;
    Dl_info info;

    if (address && dladdr1(address, &info, (void **)&symbol, RTLD_DL_SYMENT) && symbol &&
        ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC)
        return ((void *(*)(void))address)();
    return address;
}

static void bind_to_libc(const char *library, const char *name, void **slot)
{
    /* Not the allocator: blocks pass between the preload and the program. */
    static const char *const prefixes[] = {
        "mem",     "stpcpy",          "strlen",       "strnlen",       "strcmp",
        "strncmp", "strchr",          "strrchr",      "strstr",        "strspn",
        "strcspn", "dl_iterate_phdr", "pthread_once", "pthread_mutex_"};

    for (size_t i = 0; i < COUNT(prefixes); i++) {
        void *function = starts_with(name, prefixes[i]) ? libc_function(name) : NULL;

        if (function)
            patch_code(slot, &function, sizeof(function));
    }
}

/*
 * Clang's wrappers of memcpy() and the like crash until ThreadSanitizer has started, which would be
 * after the preload. And through them it would take the preload's own accesses for races, as it
 * cannot see that one thread runs at a time.
 */
void sanitizers_start(void)
{
    if (!start_thread_sanitizer)
        return;
    start_thread_sanitizer();
    library_imports("librdmasim", bind_to_libc);
}

/* Each sanitizer's runtime has its own callback, which can be set before that runtime starts. */
void sanitizers_listen(void)
{
    every_symbol("__sanitizer_set_death_callback", set_death_callback);
}

bool thread_sanitizer_is_loaded(void)
{
    return start_thread_sanitizer;
}

bool sanitizer_is_loaded(void)
{
    return loaded;
}
