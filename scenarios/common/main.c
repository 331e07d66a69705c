#include <stdarg.h>
#include <time.h>

#include "common.h"

bool fixed;
const char *server, *argument;

void fail(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    exit(1);
}

long milliseconds(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

int main(int argc, char **argv)
{
    if (argc < 2 || (strcmp(argv[1], "buggy") != 0 && strcmp(argv[1], "fixed") != 0))
        fail("usage: %s buggy|fixed [SERVER [ARGUMENT]]", argv[0]);
    fixed = strcmp(argv[1], "fixed") == 0;
    server = argc > 2 && strcmp(argv[2], "-") != 0 ? argv[2] : NULL;
    argument = argc > 3 ? argv[3] : NULL;
    (server ? call : serve)();
    return 0;
}
