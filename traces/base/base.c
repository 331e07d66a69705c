#include "traces/base/base.h"

#include <stdarg.h>
#include <stdio.h>

static void say_list(const char *format, va_list arguments)
{
    char *line;

    if (vasprintf(&line, format, arguments) < 0) {
        fputs("rdmasim: out of memory\n", stderr);
        return;
    }
    fprintf(stderr, "rdmasim: %s%s\n", line,
            errno == EMFILE && strstr(line, strerror(EMFILE)) ? "; raise ulimit -Hn" : "");
    free(line);
}

void say(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    say_list(format, arguments);
    va_end(arguments);
}

void die(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    say_list(format, arguments);
    va_end(arguments);
    exit(EXIT_CANNOT);
}

static void *present(void *memory)
{
    if (!memory)
        die("out of memory");
    return memory;
}

void *allocate(size_t bytes)
{
    return present(calloc(1, MAX(bytes, 1)));
}

void *reallocate(void *memory, size_t bytes)
{
    return present(realloc(memory, MAX(bytes, 1)));
}

char *text_of(const char *format, ...)
{
    va_list arguments;
    char *text;

    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0)
        text = NULL;
    va_end(arguments);
    return present(text);
}

void append_text(char **text, const char *format, ...)
{
    size_t used = *text ? strlen(*text) : 0;
    va_list arguments;
    char *more;

    va_start(arguments, format);

    int length = vasprintf(&more, format, arguments);

    va_end(arguments);
    present(length < 0 ? NULL : more);
    *text = reallocate(*text, used + (size_t)length + 1);
    memcpy(*text + used, more, (size_t)length + 1);
    free(more);
}
