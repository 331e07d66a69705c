/*
 * Finding symbols without dlsym(): the preload interposes that, it allocates, and it cannot see a
 * library that was loaded into a local scope.
 */
#ifndef SHIM_BASE_SYMBOLS_H
#define SHIM_BASE_SYMBOLS_H

#include "traces/base/basics.h"

/* The default version of a symbol in the first loaded library whose name starts so; or NULL. */
void *library_symbol(const char *library, const char *name);

void every_symbol(const char *name, void (*visit_symbol)(void *address));

/* Visits each slot through which the libraries whose names start so reach a function of another. */
void library_imports(const char *library,
                     void (*visit_slot)(const char *library, const char *name, void **slot));
unsigned long long library_loads(void); /* grows whenever one is loaded */

#endif
