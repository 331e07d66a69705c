/* The names of C++ and Rust functions, as their source has them. */
#ifndef TRACES_DEMANGLE_H
#define TRACES_DEMANGLE_H

#include <stdbool.h>

/* A new string with the namespaces and the class, and no parameters; NULL if it is not mangled. */
char *demangle(const char *symbol);

/* Turns each long list of template arguments into "<...>", in place. Returns the name. */
char *shorten_templates(char *name);

/* Whether a demangled name is that of a function in the standard library of C++ or Rust. */
bool is_runtime_function(const char *name);

#endif
