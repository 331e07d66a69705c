/*
 * Finding symbols without dlsym(): the preload interposes that, it allocates, and it cannot see a
 * library that was loaded into a local scope.
 */
#ifndef SHIM_SYMBOLS_H
#define SHIM_SYMBOLS_H

#include <stdbool.h>

bool starts_with(const char *text, const char *prefix);

/* The default version of a symbol in the first loaded library whose name starts so; or NULL. */
void *library_symbol(const char *library, const char *name);

#endif
