#include "sim/cli/host_options.h"

#include <sys/stat.h>

#include "traces/base/files.h"

/* Splits HOST=REST. */
static bool take_host(char *value, const char *form, uint64_t *host, char **rest,
                      struct errbuf *err)
{
    if (!(*rest = split_at(value, "=")))
        return set_error(err, "'%.80s' is not %s", value, form);
    return parse_host(trim(value), host, err);
}

static struct command *start_options_of(struct options *options, uint64_t host)
{
    while (options->start_option_count < host)
        APPEND(options->start_options, options->start_option_count, (struct command){0});
    return &options->start_options[host - 1];
}

bool add_after(struct options *options, char *value, struct errbuf *err)
{
    uint64_t host = 0, awaited = 0;
    char *rest, reason[128];

    if (!take_host(value, "HOST=HOST[:PATTERN], such as host2=host1:listening", &host, &rest, err))
        return false;

    const char *pattern = split_at(rest, ":");
    struct command *command = start_options_of(options, host);

    if (!parse_host(trim(rest), &awaited, err))
        return false;
    if (awaited >= host)
        return set_error(
            err, "commands start in order, so host%lu can only wait for an earlier one", host);
    command->after_host = (uint32_t)awaited;
    command->after_line = pattern ? NEW(regex_t) : NULL;

    int error =
        pattern ? regcomp(command->after_line, pattern, REG_EXTENDED | REG_NEWLINE | REG_NOSUB) : 0;

    if (error)
        regerror(error, command->after_line, reason, sizeof(reason));
    return !error || set_error(err, "'%.80s' is not a regular expression: %s", pattern, reason);
}

bool add_same_host(struct options *options, char *value, struct errbuf *err)
{
    uint64_t host = 0, earlier = 0;
    char *rest;

    if (!take_host(value, "HOST=HOST, such as host2=host1", &host, &rest, err) ||
        !parse_host(trim(rest), &earlier, err))
        return false;
    if (earlier >= host)
        return set_error(err, "the command of host%lu can only move to an earlier host", host);
    start_options_of(options, host)->runs_on = (uint32_t)earlier;
    return true;
}

bool add_restart(struct options *options, char *value, struct errbuf *err)
{
    uint64_t host = 0;
    char *time;

    if (!take_host(value, "HOST=TIME, such as host1=2s", &host, &time, err))
        return false;

    struct command *command = start_options_of(options, host);

    command->restarts = true;
    return parse_time(trim(time), &command->restart_ns, err);
}

/* The length of a leading "hostN" that `separator` follows, or 0. */
static size_t host_prefix(const char *value, char separator)
{
    const size_t word = strlen("host");
    size_t digits = strncasecmp(value, "host", word) == 0 ? strspn(value + word, "0123456789") : 0;

    return digits && value[word + digits] == separator ? word + digits : 0;
}

bool skip_host(char **value, char separator, uint64_t *host, struct errbuf *err)
{
    char *name = *value;
    size_t length = host_prefix(name, separator);

    *host = 0;
    if (!length)
        return true;
    name[length] = '\0';
    *value += length + 1;
    return parse_host(name, host, err);
}

bool add_variable(struct options *options, char *value, struct errbuf *err)
{
    uint64_t host = 0;

    if (!skip_host(&value, '.', &host, err))
        return false;
    if (*value == '=' || !strchr(value, '='))
        return set_error(err, "'%.80s' is not [hostN.]NAME=VALUE", value);
    APPEND(options->config.variables, options->config.variable_count,
           (struct host_variable){(uint32_t)host, xasprintf("%s", value)});
    return true;
}

bool add_workdir(struct options *options, char *value, struct errbuf *err)
{
    static const char each[] = "each=";
    bool for_each = strncasecmp(value, each, strlen(each)) == 0;
    struct stat status;
    uint64_t host = 0;

    if (for_each)
        value += strlen(each);
    else if (!skip_host(&value, '=', &host, err))
        return false;

    bool is_empty = strcmp(value, "empty") == 0;

    if (!is_empty && stat(value, &status))
        return set_error(err, "cannot read the template '%s': %s; 'empty' gives an empty directory",
                         value, strerror(errno));
    if (!is_empty && !S_ISDIR(status.st_mode))
        return set_error(err, "the template '%s' is not a directory", value);
    APPEND(options->config.workdirs, options->config.workdir_count,
           (struct workdir_option){(uint32_t)host, !host && !for_each,
                                   xasprintf("%s", is_empty ? "" : value)});
    return true;
}

bool set_child_crash(struct options *options, char *value, struct errbuf *err)
{
    static const char *const names[] = {"fail", "ignore"};
    size_t index = 0;
    bool good = parse_name(value, NAME_TABLE(names), "value", &index, err);

    options->config.children_may_crash = index;
    return good;
}

bool set_steps(struct options *options, char *value, struct errbuf *err)
{
    options->config.steps_path = xasprintf("%s", value);
    protect_file(value, "the steps");
    return true;
}

static void check_host(const struct run_config *config, uint64_t host, const char *option)
{
    if (host > config->host_count)
        die("%s names host%lu, but the last host is host%u", option, host, config->host_count);
}

static void move_command(struct run_config *config, struct command *command, uint32_t host)
{
    if (config->backend != BACKEND_SIM)
        die("--same-host needs the simulator, and not --backend %s",
            backend_names[config->backend]);
    command->runs_on = config->commands[host - 1].runs_on ?: host;
    if (command->restarts || config->commands[command->runs_on - 1].restarts)
        die("--restart starts one command of a host again, so it does not go with --same-host");
}

void apply_host_options(struct options *options)
{
    struct run_config *config = &options->config;

    for (size_t i = 0; i < config->variable_count; i++)
        check_host(config, config->variables[i].host, "--setenv");
    for (size_t i = 0; i < config->workdir_count; i++)
        check_host(config, config->workdirs[i].host, "--workdir");
    if (options->start_option_count > config->command_count)
        die("--after, --restart or --same-host names host%zu, which has no command",
            options->start_option_count);
    for (size_t i = 0; i < options->start_option_count; i++) {
        const struct command *given = &options->start_options[i];
        struct command *command = &config->commands[i];

        command->after_host = given->after_host;
        command->after_line = given->after_line;
        command->restarts = given->restarts;
        command->restart_ns = given->restart_ns;
        if (given->runs_on)
            move_command(config, command, given->runs_on);
        if (given->after_line)
            config->commands[given->after_host - 1].output_is_awaited = true;
        else if (given->after_host && config->commands[given->after_host - 1].daemon)
            die("--after: host%u is a daemon, so it never ends; give a pattern", given->after_host);
    }
}
