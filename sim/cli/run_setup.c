#include "sim/cli/run_setup.h"

#include <inttypes.h>
#include <libgen.h>
#include <unistd.h>

#include "sim/cli/backends.h"
#include "sim/cli/host_options.h"
#include "sim/cli/setups.h"
#include "sim/os/program.h"

/* The simulator proves most hangs, so its limit can be generous. Elsewhere a hang ends only here.
 */
#define SIM_WALL_LIMIT_NS (600 * SECOND)
#define DEVICE_WALL_LIMIT_NS (60 * SECOND)

void add_commands(struct run_config *config, char **words)
{
    if (run_has_steps(config) && *words)
        die("--steps: the steps name the commands, so give none after --");
    if (run_has_steps(config))
        return;
    for (bool last = false; !last; words++) {
        struct command command = {.argv = words};

        while (*words && strcmp(*words, ":::") != 0)
            words++;
        if (words == command.argv)
            die("host%u has no command; write: rdmasim run [OPTIONS] -- COMMAND [::: COMMAND]...",
                config->host_count + 1);
        last = !*words;
        *words = NULL;
        APPEND(config->commands, config->host_count, command);
    }
    config->command_count = config->host_count;
}

static void check_host_exists(const struct run_config *config, uint64_t host, const char *kind,
                              const char *what)
{
    if (host > config->host_count)
        die("%s '%s' is for host%" PRIu64 ", but the last host is host%u", kind, what, host,
            config->host_count);
}

static void find_programs(struct options *options)
{
    struct run_config *config = &options->config;
    struct errbuf err;
    bool has_non_daemon = false;

    for (size_t i = 0; i < options->daemon_count; i++) {
        check_host_exists(config, options->daemons[i], "the option", "--daemon");
        config->commands[options->daemons[i] - 1].daemon = true;
    }
    for (struct command *command = config->commands;
         command < config->commands + config->command_count; command++) {
        if (!(command->path = program_find(command->argv[0], &err)) ||
            !program_check(command->path, command->path, &err))
            die("%s", err.text);
        has_non_daemon |= !command->daemon;
    }
    if (!has_non_daemon && !run_has_steps(config))
        die("--daemon: every host is a daemon, so nothing would end the run");
}

/* The preload is in ../lib, both in the build tree and when installed. */
static char *find_library(void)
{
    char *executable = realpath("/proc/self/exe", NULL);

    if (!executable)
        die("cannot find librdmasim.so: /proc/self/exe: %s", strerror(errno));

    char *path = xasprintf("%s/lib/librdmasim.so", dirname(dirname(executable)));

    free(executable);
    if (access(path, R_OK))
        die("cannot read the preload %s: %s", path, strerror(errno));
    if (strpbrk(path, " :"))
        die("LD_PRELOAD cannot hold a path with a space or a colon, and the preload is at %s",
            path);
    return path;
}

void complete_config(struct options *options)
{
    struct run_config *config = &options->config;

    while (config->host_count < MAX(options->min_hosts, 1))
        APPEND(config->commands, config->host_count, (struct command){.daemon = true});
    if (config->host_count > MAX_HOSTS)
        die("a run may have at most %d hosts", MAX_HOSTS);
    for (const struct rule *rule = config->rules; rule < config->rules + config->rule_count; rule++)
        check_host_exists(config, MAX(rule->host, rule->to), "the rule", rule->text);
    if (!config->wall_limit_ns)
        config->wall_limit_ns =
            config->backend == BACKEND_SIM ? SIM_WALL_LIMIT_NS : DEVICE_WALL_LIMIT_NS;
    check_host_exists(config, config->debug_host, "the option", "--gdb");
    if (config->debug_host > config->command_count && !run_has_steps(config))
        die("--gdb: host%" PRIu64 " has no command of its own to attach to", config->debug_host);
    if (config->debug_host)
        config->wall_limit_ns = NEVER; /* the user may stay in gdb for any time */
    check_backend(options);
    setups_build(options);
    find_programs(options);
    apply_host_options(options);
    config->library = find_library();
}
