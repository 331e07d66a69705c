#include "traces/base/base.h"

#include <stdarg.h>
#include <stdio.h>

#include "traces/base/quote.h"

/* A message may go on in indented lines, which cannot be taken for messages of their own. */
static char *escape_message(const char *text)
{
    char *escaped = calloc(strlen(text) + 1, strlen("\\xNN")), *end = escaped;

    while (escaped && *text) {
        size_t bytes = starts_with(text, "\n  ") ? 1 : printable_bytes(text);

        if (bytes)
            end = mempcpy(end, text, bytes);
        else
            end += sprintf(end, "\\x%02x", (unsigned char)*text);
        text += bytes ?: 1;
    }
    return escaped;
}

/* The command has raised its soft limit on descriptors, so EMFILE points to the hard one. */
static void log_line(const char *format, va_list arguments)
{
    int error = errno;
    char *line, *escaped;

    if (vasprintf(&line, format, arguments) < 0 || !(escaped = escape_message(line))) {
        fputs("rdmasim: out of memory\n", stderr);
        return;
    }
    fprintf(stderr, "rdmasim: %s%s\n", escaped,
            error == EMFILE && strstr(line, strerror(EMFILE)) ? "; raise ulimit -Hn" : "");
    free(line);
    free(escaped);
}

void log_msg(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    log_line(format, arguments);
    va_end(arguments);
}

void die(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    log_line(format, arguments);
    va_end(arguments);
    exit(EXIT_TOOL_ERROR);
}

static void *or_die(void *memory)
{
    if (!memory)
        die("out of memory");
    return memory;
}

void *xzalloc(size_t bytes)
{
    return or_die(calloc(1, MAX(bytes, 1)));
}

void *xrealloc(void *memory, size_t bytes)
{
    return or_die(realloc(memory, MAX(bytes, 1)));
}

char *xasprintf(const char *format, ...)
{
    va_list arguments;
    char *text;

    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0)
        text = NULL;
    va_end(arguments);
    return or_die(text);
}

void str_appendf(char **text, const char *format, ...)
{
    size_t used = *text ? strlen(*text) : 0;
    va_list arguments;
    char *more;

    va_start(arguments, format);

    int length = vasprintf(&more, format, arguments);

    va_end(arguments);
    or_die(length < 0 ? NULL : more);
    *text = xrealloc(*text, used + (size_t)length + 1);
    memcpy(*text + used, more, (size_t)length + 1);
    free(more);
}
