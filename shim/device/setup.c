/* The variables of a bare preload. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "shim/device/real.h"
#include "traces/rules/plan.h"

struct real_setup real;

static pid_t reporter; /* the process that opened a device first, of those that share the counts */

static bool take_option(void *unused, char *name, char *value, struct errbuf *err)
{
    static const char *const names[] = {"seed", "fault"};
    size_t index;

    if (!parse_name(name + strspn(name, "-"), NAME_TABLE(names), "option for a bare preload",
                    &index, err))
        return false;
    if (!value)
        return set_error(err, "%s needs a value", name);
    return index ? rules_parse(value, real.rules, &real.rule_count, err)
                 : parse_number(value, 0, INT64_MAX, &real.seed, err);
}

static char *variable(char **environment, const char *name)
{
    const char *value = environment_value(environment, name);
    char *copy = value && *value ? strdup(value) : NULL;

    if (value && *value && !copy)
        give_up("out of memory");
    real.active |= copy != NULL;
    return copy;
}

static void read_variables(char **environment)
{
    static const char *const options[][2] = {{"RDMASIM_SEED", "seed"}, {"RDMASIM_FAULT", "fault"}};
    char *plan = variable(environment, "RDMASIM_PLAN"),
         *host = variable(environment, "RDMASIM_HOST");
    struct errbuf err;

    if (plan && !plan_read(plan, take_option, NULL, &err))
        give_up("RDMASIM_PLAN: %s", err.text);
    if (host && !parse_host(host, &real.host, &err))
        give_up("RDMASIM_HOST: %s", err.text);
    for (size_t i = 0; i < COUNT(options); i++) {
        char *value = variable(environment, options[i][0]);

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

    for (const struct rule *rule = real.rules; rule < real.rules + real.rule_count; rule++) {
        if (!real.under_backend && !rule_works_on(rule, BACKEND_BARE, &err))
            give_up("%s", err.text);
        if (rule->host && !real.host)
            give_up("the rule '%s' says host=, but RDMASIM_HOST does not say which host this is",
                    rule->text);
        real.strikes_work |= fault_kinds[rule->fault].target == TARGET_WORK &&
                             (!rule->host || rule->host == real.host);
    }
}

static void map_state(const char *path)
{
    int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;

    real.state = mmap(NULL, sizeof(*real.state), PROT_READ | PROT_WRITE,
                      MAP_SHARED | (path ? 0 : MAP_ANONYMOUS), fd, 0);
    if (real.state == MAP_FAILED)
        give_up("cannot map %s: %s", path ?: "memory", strerror(errno));
    if (fd >= 0)
        close(fd);
}

/* A relative path must not follow the program into another directory. */
static char *absolute(char *path)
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
    enum { LEAST_BYTES = 64 << 10 };
    struct errbuf err;

    if (text && !parse_size(text, &real.trace_limit, &err))
        give_up("RDMASIM_TRACE_LIMIT: %s", err.text);
    if (text && (real.trace_limit < LEAST_BYTES || real.trace_limit > UINT64_C(1) << 40))
        give_up("RDMASIM_TRACE_LIMIT: %s is not between 64K and 1024G", text);
    if (text && !real.trace_path)
        give_up("RDMASIM_TRACE_LIMIT needs RDMASIM_TRACE, which names the file");
    free(text);
}

/* Programs reorder their arguments as they parse them, and some overwrite them. */
static char **copy_of(char *const *arguments)
{
    size_t count = 0;

    while (arguments[count])
        count++;

    char **copy = must_have(calloc(count + 1, sizeof(*copy)));

    while (count--)
        copy[count] = must_have(strdup(arguments[count]));
    return copy;
}

void real_start(char **arguments, char **environment)
{
    int kept_errno = errno;
    char *state = variable(environment, STATE_VARIABLE);

    real.under_backend = state;
    real.trace_path = absolute(variable(environment, "RDMASIM_TRACE"));
    read_limit(variable(environment, "RDMASIM_TRACE_LIMIT"));
    if (real.trace_path)
        real.arguments = copy_of(arguments);
    read_variables(environment);
    check_rules();
    if (real.active)
        map_state(state);
    free(state);
    errno = kept_errno;
}

void real_saw_devices(bool any)
{
    static bool told;

    if (any)
        trace_enable();
    else if (!__atomic_test_and_set(&told, __ATOMIC_RELAXED))
        warn("this machine has no RDMA device; to use a simulated one, run the program with: "
             "rdmasim run -- COMMAND");
}

uint64_t real_now_ns(void)
{
    uint64_t began_ns = __atomic_load_n(&real.state->began_ns, __ATOMIC_RELAXED);

    return began_ns ? monotonic_ns() - began_ns : 0;
}

void real_opened_device(void)
{
    uint64_t unset = 0;

    if (__atomic_compare_exchange_n(&real.state->began_ns, &unset, monotonic_ns(), false,
                                    __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        reporter = getpid();
}

__attribute__((destructor)) static void report_unfired(void)
{
    for (size_t i = 0; reporter && reporter == getpid() && i < real.rule_count; i++) {
        const struct rule *rule = &real.rules[i];

        if (!real.state->counts.fired[i] && !rule_has_key(rule, KEY_OPTIONAL) &&
            (!rule->host || rule->host == real.host))
            warn("the rule '%s' never fired", rule->text);
    }
}
