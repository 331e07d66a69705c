/*
 * Finding symbols in the loaded ELF files. dlsym() will not do: the preload interposes it, it
 * allocates memory, and it cannot see a library that was loaded with RTLD_LOCAL.
 *
 * `library` is a prefix of a file's name. Only libraries with a DT_GNU_HASH table are searched.
 */
#ifndef SHIM_BASE_SYMBOLS_H
#define SHIM_BASE_SYMBOLS_H

#include "traces/base/basics.h"

/* The default version of a symbol in the first such library that has it; or NULL. */
void *library_symbol(const char *library, const char *name);

/*
 * The same, among the libraries that were loaded with the program and come after the preload. With
 * a `library` of "" that is what RTLD_NEXT gives. It calls nothing and takes no lock, so it works
 * in a signal handler, and while a sanitizer is still looking for the functions that it intercepts.
 */
void *next_symbol(const char *library, const char *name);

/* The function that one of the preload's own exports stands in for. It is looked up once. */
#define NEXT(name)                                                          \
    ({                                                                      \
        static void *cached;                                                \
        (__typeof__(&(name)))(cached ?: (cached = next_symbol("", #name))); \
    })

/*
 * The first definition in any loaded file. It takes no lock, so no other thread may be running.
 */
void *loaded_symbol(const char *name);
uint64_t loaded_files_hash(void); /* it changes when a file is loaded or unloaded */

void *own_symbol(const char *name); /* one of the preload's exports, or NULL */

/* Whether the code at `address` is in one of next_symbol()'s libraries, which defines `name`. */
bool is_in_later_wrapper(const void *address, const char *name);

/* Visits the symbol's definition in each library that has one. */
void every_symbol(const char *name, void (*visit_symbol)(void *address));

/* Visits each relocation slot (a GOT entry, mostly) through which those libraries use a symbol. */
void library_imports(const char *library,
                     void (*visit_slot)(const char *library, const char *name, void **slot));
unsigned long long library_loads(void); /* grows whenever one is loaded */

#endif
