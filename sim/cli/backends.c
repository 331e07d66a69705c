/* What each backend refuses, and the way into the lab's guest. */
#include <glob.h>
#include <inttypes.h>
#include <libgen.h>
#include <unistd.h>

#include "sim/cli/cli.h"
#include "sim/lab/guest.h"
#include "sim/lab/lab.h"

/* For the set-up around a run, and the merging of its traces. */
#define GUEST_SLACK_NS (300 * SECOND)

static void check_real(const struct options *options)
{
    const struct run_config *wanted = &options->run;
    bool rxe = wanted->backend == BACKEND_RXE;
    glob_t devices;

    if (options->setting_count || wanted->choices.count || wanted->poison ||
        (options->profile && !(rxe && strcasecmp(options->profile, "rxe") == 0)))
        die("--set, --choice, --poison and --profile shape a simulation, so they do not go with "
            "--backend %s",
            backend_names[wanted->backend]);
    if (wanted->host_count > wanted->command_count || wanted->yield_point_count || wanted->preempt)
        die("--hosts, --yield-at and --preempt need the simulator, and not --backend %s",
            backend_names[wanted->backend]);
    if (getenv(SIM_VARIABLE))
        die("rdmasim cannot run inside a simulation (%s is set)", SIM_VARIABLE);
    if (rxe && wanted->host_count > MAX_LAB_HOSTS)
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
    const struct run_config *wanted = &options->run;
    struct errbuf err;

    for (size_t i = 0; i < wanted->rule_count; i++)
        if (!rule_works_on(&wanted->rules[i], wanted->backend, &err))
            die("%s", err.text);
    if (wanted->pcap_path && wanted->backend == BACKEND_DEVICE)
        die("--pcap is not supported with --backend device; it is with sim and rxe");
    if (wanted->pcap_path && strcmp(wanted->pcap_path, "-") == 0)
        die("--pcap: a capture cannot share standard output with the programs; give a file");
    if (wanted->backend == BACKEND_SIM)
        check_machine();
    else if (wanted->recorded)
        die("a trace of a simulation cannot name another backend");
    else
        check_real(options);
}

static char *output_option(const char *name, const char *path)
{
    char *copy = xasprintf("%s", path), *folder = realpath(dirname(copy), NULL);
    bool stream = !strcmp(path, "-") || !strcmp(path, "/dev/stdout") ||
                  !strcmp(path, "/dev/stderr") || !strcmp(path, "/dev/null");

    if (!stream && folder && !guest_shares(folder))
        die("--%s: the guest has its own /dev, /proc and /sys, so %s would be lost", name, path);
    free(copy);
    free(folder);
    return xasprintf("--%s=%s", name, path);
}

/* By the options as they were read, since a plan may have come from a pipe. */
int rerun_in_guest(const struct run_config *wanted)
{
    const char *const outputs[][2] = {
        {"trace", wanted->trace_path}, {"json", wanted->json_path}, {"pcap", wanted->pcap_path}};
    char **argv = NULL;
    size_t count = 0;

    APPEND(argv, count, realpath("/proc/self/exe", NULL));
    APPEND(argv, count, "run");
    for (size_t i = 0; i < wanted->plan_lines; i++) {
        const char *line = wanted->plan[i], *space = strchr(line, ' ');

        APPEND(argv, count, xasprintf("--%.*s=%s", (int)(space - line), line, space + 1));
    }
    APPEND(argv, count, xasprintf("--wall-limit=%" PRIu64 "ns", wanted->wall_limit_ns));
    if (wanted->prefix)
        APPEND(argv, count, "--prefix");
    if (wanted->notes)
        APPEND(argv, count, "--notes");
    for (size_t i = 0; i < COUNT(outputs); i++)
        if (outputs[i][1])
            APPEND(argv, count, output_option(outputs[i][0], outputs[i][1]));
    for (uint32_t i = 0; i < wanted->host_count; i++) {
        APPEND(argv, count, i ? ":::" : "--");
        for (char **word = wanted->commands[i].argv; *word; word++)
            APPEND(argv, count, *word);
    }
    APPEND(argv, count, NULL);
    exit(guest_run(argv, time_after(wanted->wall_limit_ns, GUEST_SLACK_NS)));
}

int lab_main(char **words)
{
    struct options options = default_options(FOR_LAB);
    char **command = read_options(&options, words, NULL, NULL);

    if (!command || !command[0])
        die("give a command: rdmasim lab -- COMMAND");
    if (!lab_is_here()) {
        /* The shared file system cannot truncate a file that has no name, which pytest does. */
        setenv("TMPDIR", "/dev/shm", true);
        return guest_run(command, NEVER);
    }
    execvp(command[0], command);
    die("cannot run %s: %s", command[0], strerror(errno));
}
