/* Carrying the simulation into a new program image, whatever environment the program gives it. */
#include <fcntl.h>
#include <limits.h>

#include "shim/sim/process/signals.h"
#include "shim/sim/process/syscalls.h"
#include "shim/sim/process/x86_64/timers.h"

#define PRELOAD_PREFIX "LD_PRELOAD="

enum {
    MAX_TUNABLES_BYTES = 1024, /* far more than rdmasim run sets */
    MAX_ENTRIES = 16384,       /* the new environment is built on the handler's stack */
    ADDED_ENTRIES = 4,         /* three variables, and the final NULL */
};

/* As the process was started: this library's path, and the whole GLIBC_TUNABLES entry. */
static char preload[PATH_MAX], tunables[MAX_TUNABLES_BYTES];

void exec_save_environment(char **environment)
{
    const char *libraries = environment_value(environment, "LD_PRELOAD");
    const char *settings = environment_value(environment, "GLIBC_TUNABLES");
    const char *own = libraries ? strstr(libraries, "librdmasim") : NULL;

    while (own && own > libraries && !strchr(": ", own[-1]))
        own--;
    if (own)
        memcpy(preload, own, MIN(strcspn(own, ": "), sizeof(preload) - 1));
    if (settings && strlen(settings) + sizeof("GLIBC_TUNABLES=") <= sizeof(tunables))
        stpcpy(stpcpy(tunables, "GLIBC_TUNABLES="), settings);
}

static long exec_with(struct trapped_call *call, size_t environment_arg, char **environment)
{
    uint64_t path = (uint64_t)call->args[call->number == SYS_execveat];
    long directory = call->number == SYS_execveat ? call->args[0] : AT_FDCWD;
    long error = supervisor_request(
                     (struct request){.kind = REQUEST_EXEC,
                                      .exec = {.path = path, .directory_fd = (uint64_t)directory}})
                     .value;
    struct trapped_call real = *call;

    if (error)
        return error;
    real.args[environment_arg] = (long)environment;
    shared->exec_mask = *context_mask(call->context) | self->blocked;
    tsc_trap(false); /* the loader reads the TSC before the preload can catch it */
    error = run_native(&real);
    tsc_trap(true);
    supervisor_request((struct request){.kind = REQUEST_EXEC_FAILED});
    return error;
}

long on_execve(struct trapped_call *call)
{
    size_t environment_arg = call->number == SYS_execveat ? 3 : 2, count = 0, used = 0;
    char **given = (char **)call->args[environment_arg];
    const char *libraries = environment_value(given, "LD_PRELOAD");
    char joined[2 * PATH_MAX];

    while (given && given[count])
        count++;
    if (count > MAX_ENTRIES ||
        (libraries && strlen(libraries) >= PATH_MAX - sizeof(PRELOAD_PREFIX)))
        return -E2BIG;

    char *environment[count + ADDED_ENTRIES];
    bool add_library = !libraries || !strstr(libraries, preload);

    for (size_t i = 0; i < count; i++)
        if (!add_library || strncmp(given[i], PRELOAD_PREFIX, strlen(PRELOAD_PREFIX)) != 0)
            environment[used++] = given[i];
    if (add_library) {
        char *end = stpcpy(stpcpy(joined, PRELOAD_PREFIX), preload);

        if (libraries)
            stpcpy(stpcpy(end, ":"), libraries);
        environment[used++] = joined;
    }
    if (!environment_value(given, SIM_VARIABLE))
        environment[used++] = SIM_VARIABLE "=" SIM_VERSION;
    if (!environment_value(given, "GLIBC_TUNABLES") && tunables[0])
        environment[used++] = tunables;
    environment[used] = NULL;
    return exec_with(call, environment_arg, environment);
}
