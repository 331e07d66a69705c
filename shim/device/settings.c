/* Reading the RDMASIM_* variables. A bad one ends the program before it starts. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "shim/device/device.h"
#include "traces/rules/plan.h"

/*
 * A flight recorder needs room for its header and two useful halves. All of it is mapped at once.
 */
#define MIN_TRACE_LIMIT (UINT64_C(64) << 10)
#define MAX_TRACE_LIMIT (UINT64_C(1) << 40)

struct device_settings settings;

/* One option, from a plan or from its variable. */
static bool take_option(void *unused, char *name, char *value, struct errbuf *err)
{
    static const char *const names[] = {"seed", "fault"};
    size_t index;

    if (!parse_name(name + strspn(name, "-"), NAME_TABLE(names), "option for a bare preload",
                    &index, err))
        return false;
    if (!value)
        return set_error(err, "%s needs a value", name);
    return index ? rules_parse(value, settings.rules, &settings.rule_count, err)
                 : parse_number(value, 0, INT64_MAX, &settings.seed, err);
}

/* A copy of its value, or NULL if it is unset or empty. Any value makes the backend active. */
static char *read_variable(char **environment, const char *name)
{
    const char *value = environment_value(environment, name);
    char *copy = value && *value ? strdup(value) : NULL;

    if (value && *value && !copy)
        give_up("out of memory");
    settings.active |= copy != NULL;
    return copy;
}

static void read_variables(char **environment)
{
    static const char *const options[][2] = {{"RDMASIM_SEED", "seed"}, {"RDMASIM_FAULT", "fault"}};
    char *plan = read_variable(environment, "RDMASIM_PLAN"),
         *host = read_variable(environment, "RDMASIM_HOST");
    struct errbuf err;

    if (plan && !plan_read(plan, take_option, NULL, &err))
        give_up("RDMASIM_PLAN: %s", err.text);
    if (host && !parse_host(host, &settings.host, &err))
        give_up("RDMASIM_HOST: %s", err.text);
    for (size_t i = 0; i < COUNT(options); i++) {
        char *value = read_variable(environment, options[i][0]);

        if (value && !take_option(NULL, (char *)options[i][1], value, &err))
            give_up("%s: %s", options[i][0], err.text);
        free(value);
    }
    free(plan);
    free(host);
}

static void check_rules(void)
{
    struct errbuf err;

    for (const struct rule *rule = settings.rules; rule < settings.rules + settings.rule_count;
         rule++) {
        if (!settings.supervised && !rule_works_on(rule, BACKEND_BARE, &err))
            give_up("%s", err.text);
        if (rule->host && !settings.host)
            give_up("the rule '%s' says host=, but RDMASIM_HOST does not say which host this is",
                    rule->text);
        settings.has_rule_for[rule->fault] = true;
        settings.faults_wrs |= fault_kinds[rule->fault].target == TARGET_WR &&
                               (!rule->host || rule->host == settings.host);
    }
}

static void map_state(const char *path)
{
    int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;

    settings.state = mmap(NULL, sizeof(*settings.state), PROT_READ | PROT_WRITE,
                          MAP_SHARED | (path ? 0 : MAP_ANONYMOUS), fd, 0);
    if (settings.state == MAP_FAILED)
        give_up("cannot map %s: %s", path ?: "memory", strerror(errno));
    if (fd >= 0)
        close(fd);
}

/* A relative path must not follow the program into another directory. */
static char *absolute_path(char *path)
{
    char *here = path && path[0] != '/' ? getcwd(NULL, 0) : NULL, *joined;

    if (here && asprintf(&joined, "%s/%s", here, path) >= 0) {
        free(path);
        path = joined;
    }
    free(here);
    return path;
}

static void read_limit(char *text)
{
    struct errbuf err;

    if (text && !parse_size(text, &settings.trace_limit, &err))
        give_up("RDMASIM_TRACE_LIMIT: %s", err.text);
    if (text && (settings.trace_limit < MIN_TRACE_LIMIT || settings.trace_limit > MAX_TRACE_LIMIT))
        give_up("RDMASIM_TRACE_LIMIT: %s is not between 64K and 1024G", text);
    if (text && !settings.trace_path)
        give_up("RDMASIM_TRACE_LIMIT needs RDMASIM_TRACE, which names the file");
    free(text);
}

/* Programs reorder their arguments as they parse them, and some overwrite them. */
static char **copy_arguments(char *const *arguments)
{
    size_t count = 0;

    while (arguments[count])
        count++;

    char **copy = check_alloc(calloc(count + 1, sizeof(*copy)));

    while (count--)
        copy[count] = check_alloc(strdup(arguments[count]));
    return copy;
}

static void keep_variable(const char *setting)
{
    settings.variables = check_alloc(
        reallocarray(settings.variables, settings.variable_count + 1, sizeof(*settings.variables)));
    settings.variables[settings.variable_count++] = check_alloc(strdup(setting));
}

/* `names` are separated by commas, and one that ends in * is a prefix. */
static void keep_variables(char *names, char **environment)
{
    if (names && !settings.trace_path && !settings.supervised)
        give_up("RDMASIM_TRACE_ENV needs RDMASIM_TRACE, which names the file");
    for (char *rest = names, *name; (name = strsep(&rest, ","));) {
        size_t length = strcspn(name, "*= "), before = settings.variable_count;
        bool is_prefix = strcmp(name + length, "*") == 0;

        if (!length || (name[length] && !is_prefix))
            give_up("RDMASIM_TRACE_ENV: '%s' is neither a name nor a prefix such as UCX_*", name);
        for (char **setting = environment; *setting; setting++)
            if (strncmp(*setting, name, length) == 0 && (is_prefix || (*setting)[length] == '='))
                keep_variable(*setting);
        if (!is_prefix && settings.variable_count == before)
            keep_variable(name);
    }
    free(names);
}

void settings_read(char **arguments, char **environment)
{
    int kept_errno = errno;
    char *state = read_variable(environment, STATE_VARIABLE);

    settings.supervised = state;
    settings.trace_path = absolute_path(read_variable(environment, "RDMASIM_TRACE"));
    read_limit(read_variable(environment, "RDMASIM_TRACE_LIMIT"));
    if (settings.trace_path) {
        settings.arguments = copy_arguments(arguments);
        settings.folder = getcwd(NULL, 0);
    }
    keep_variables(read_variable(environment, "RDMASIM_TRACE_ENV"), environment);
    read_variables(environment);
    check_rules();
    if (settings.active)
        map_state(state);
    free(state);
    errno = kept_errno;
}
