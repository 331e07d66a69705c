#include "sim/cli/backends.h"
#include "sim/run/simulate.h"

#include <glob.h>
#include <inttypes.h>
#include <libgen.h>
#include <unistd.h>

#include "shim/abi/protocol.h"
#include "sim/lab/guest.h"
#include "sim/lab/lab.h"

/* The guest gets this much beyond the run's wall limit, to set up hosts and to merge traces. */
#define GUEST_SLACK_NS (300 * SECOND)

static void check_real_backend(const struct options *options)
{
    const struct run_config *config = &options->config;
    bool rxe = config->backend == BACKEND_RXE;
    glob_t devices;

    if (options->setting_count || config->choices.count || config->poison ||
        (options->profile && !(rxe && strcasecmp(options->profile, "rxe") == 0)))
        die("--set, --choice, --poison and --profile shape a simulation, so they do not go with "
            "--backend %s",
            backend_names[config->backend]);
    if ((config->host_count > config->command_count && !run_has_steps(config)) ||
        config->yield_point_count || config->preempt)
        die("--hosts, --yield-at and --preempt need the simulator, and not --backend %s",
            backend_names[config->backend]);
    if (getenv(SIM_VARIABLE))
        die("rdmasim cannot run inside a simulation (%s is set)", SIM_VARIABLE);
    if (rxe && config->host_count > MAX_LAB_HOSTS)
        die("--backend rxe has at most %d hosts", MAX_LAB_HOSTS);
    if (rxe && lab_is_here() && geteuid())
        die("%s=here changes this machine's devices and routing rules, so it needs root",
            LAB_VARIABLE);
    if (rxe)
        return;
    if (glob("/dev/infiniband/uverbs*", 0, NULL, &devices))
        die("--backend device: this machine has no RDMA device; --backend sim and rxe need none");
    globfree(&devices);
}

void check_backend(const struct options *options)
{
    const struct run_config *config = &options->config;
    struct errbuf err;

    for (size_t i = 0; i < config->rule_count; i++)
        if (!rule_works_on(&config->rules[i], config->backend, &err))
            die("%s", err.text);
    if (config->pcap_payload && !config->pcap_path)
        die("--pcap-payload needs --pcap FILE");
    if (config->pcap_path && config->backend == BACKEND_DEVICE)
        die("--pcap is not supported with --backend device; it is with sim and rxe");
    if (config->pcap_path && strcmp(config->pcap_path, "-") == 0)
        die("--pcap: a capture cannot share standard output with the programs; give a file");
    if (config->backend == BACKEND_SIM)
        check_machine();
    else if (config->recorded)
        die("a trace of a simulation cannot name another backend");
    else
        check_real_backend(options);
}

static char *output_option(const char *name, const char *path)
{
    char *copy = xasprintf("%s", path), *directory = realpath(dirname(copy), NULL);
    bool stream = !strcmp(path, "-") || !strcmp(path, "/dev/stdout") ||
                  !strcmp(path, "/dev/stderr") || !strcmp(path, "/dev/null");

    if (!stream && directory && !guest_shares(directory))
        die("--%s: the guest has its own /dev, /proc and /sys, so %s would be lost", name, path);
    free(copy);
    free(directory);
    return xasprintf("--%s=%s", name, path);
}

/* The command line is rebuilt from the configuration, since a plan may have come from a pipe. */
void rerun_in_guest(const struct run_config *config)
{
    const char *const outputs[][2] = {
        {"trace", config->trace_path}, {"json", config->json_path}, {"pcap", config->pcap_path}};
    char **argv = NULL;
    size_t count = 0;

    APPEND(argv, count, realpath("/proc/self/exe", NULL));
    APPEND(argv, count, "run");
    for (size_t i = 0; i < config->plan_lines; i++) {
        const char *line = config->plan[i], *space = strchr(line, ' ');

        APPEND(argv, count, xasprintf("--%.*s=%s", (int)(space - line), line, space + 1));
    }
    APPEND(argv, count, xasprintf("--wall-limit=%" PRIu64 "ns", config->wall_limit_ns));
    if (config->steps_path)
        APPEND(argv, count, xasprintf("--steps=%s", config->steps_path));
    if (config->prefix)
        APPEND(argv, count, "--prefix");
    if (config->notes)
        APPEND(argv, count, "--notes");
    for (size_t i = 0; i < COUNT(outputs); i++)
        if (outputs[i][1])
            APPEND(argv, count, output_option(outputs[i][0], outputs[i][1]));
    for (uint32_t i = 0; i < config->command_count; i++) {
        APPEND(argv, count, i ? ":::" : "--");
        for (char **word = config->commands[i].argv; *word; word++)
            APPEND(argv, count, *word);
    }
    APPEND(argv, count, NULL);
    exit(guest_run(argv, time_after(config->wall_limit_ns, GUEST_SLACK_NS)));
}
