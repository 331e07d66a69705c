#include "traces/demangle.h"

#include <ctype.h>
#include <string.h>

#include "traces/base/basics.h"

/*
 * libiberty's header would declare basename() in conflict with glibc. It also has an xrealloc() and
 * an xasprintf() of its own, so this file cannot include base.h, or call cplus_demangle().
 */
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

/* Room for a type or two. A list with a standard container in it runs to hundreds of bytes. */
enum { MAX_TEMPLATE_BYTES = 32 };

/* The length of the "<...>" at the start of the text, or 0 if it is not closed. */
static size_t bracketed_length(const char *text)
{
    size_t depth = 0;

    for (const char *at = text; *at; at++) {
        depth += *at == '<';
        if (*at == '>' && at[-1] != '-' && !--depth)
            return (size_t)(at - text) + 1;
    }
    return 0;
}

/* Rust's "<Type as Trait>::method" follows no name, and is kept whole. */
static bool begins_arguments(const char *name, const char *at)
{
    const size_t keyword = strlen("operator");

    return *at == '<' && at > name && (isalnum((unsigned char)at[-1]) || at[-1] == '_') &&
           !((size_t)(at - name) >= keyword && starts_with(at - keyword, "operator"));
}

char *shorten_templates(char *name)
{
    for (char *at = name; *at; at++) {
        size_t length = begins_arguments(name, at) ? bracketed_length(at) : 0;

        if (length > MAX_TEMPLATE_BYTES) {
            char *end = mempcpy(at, "<...>", strlen("<...>"));

            memmove(end, at + length, strlen(at + length) + 1);
        }
    }
    return name;
}

/* Rust comes first, because its older names are also valid for C++, with a hash at their end. */
char *demangle(const char *symbol)
{
    char *name = rust_demangle(symbol, DMGL_NO_OPTS) ?: cplus_demangle_v3(symbol, DMGL_NO_OPTS);

    return name ? shorten_templates(name) : NULL;
}

bool is_runtime_function(const char *name)
{
    static const char *const prefixes[] = {
        "std::",     "__gnu_cxx::",       "core::",   "alloc::",  "__rust_",
        "__rustc::", "rust_begin_unwind", "runtime.", "runtime/", "syscall.",
        "_cgo_",     "crosscall"};

    for (size_t i = 0; i < COUNT(prefixes); i++)
        if (starts_with(name + (*name == '<'), prefixes[i]))
            return true;
    return strstr(name, "._Cfunc_") || strstr(name, "._C2func_");
}
