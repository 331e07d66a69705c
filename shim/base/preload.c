/* The preload's start. It is linked with -z initfirst, so this runs before any other library. */
#include "shim/base/preload.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "shim/device/real.h"
#include "shim/sim/process/process.h"

bool simulated;
THREAD_LOCAL struct scope current;

const char *environment_value(char *const *environment, const char *name)
{
    size_t length = strlen(name);

    for (; environment && *environment; environment++)
        if (strncmp(*environment, name, length) == 0 && (*environment)[length] == '=')
            return *environment + length + 1;
    return NULL;
}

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

void *must_have(void *memory)
{
    if (!memory)
        give_up("out of memory");
    return memory;
}

__attribute__((constructor)) static void start(int argc, char **argv, char **environment)
{
    const char *version = environment_value(environment, SIM_VARIABLE);

    if (version) {
        if (strcmp(version, SIM_VERSION) != 0)
            give_up("librdmasim.so and the rdmasim command are from different builds");
        simulated = true;
        process_start(argv, environment);
    } else {
        real_start(argv, environment);
    }
}
