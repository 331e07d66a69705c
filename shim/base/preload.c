#include "shim/base/preload.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

THREAD_LOCAL struct call_scope current;

const char *environment_value(char *const *environment, const char *name)
{
    size_t length = strlen(name);

    for (; environment && *environment; environment++)
        if (strncmp(*environment, name, length) == 0 && (*environment)[length] == '=')
            return *environment + length + 1;
    return NULL;
}

/* By one write(), and not by stdio, whose locks and buffers belong to the program. */
static void write_line(const char *format, va_list arguments)
{
    char line[1024] = "rdmasim: ";
    size_t length = strlen(line);

    vsnprintf(line + length, sizeof(line) - length - 1, format, arguments);
    length = strlen(line);
    line[length++] = '\n';
    (void)!write(STDERR_FILENO, line, length);
}

void warn(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    write_line(format, arguments);
    va_end(arguments);
}

void give_up(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    write_line(format, arguments);
    va_end(arguments);
    _exit(2);
}

void *check_alloc(void *memory)
{
    if (!memory)
        give_up("out of memory");
    return memory;
}
