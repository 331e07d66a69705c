/* `rdmasim run`: from options and commands to a run that is known to be sound. */
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sim/cli/cli.h"
#include "sim/lab/guest.h"
#include "sim/lab/lab.h"
#include "sim/os/program.h"

void add_commands(struct options *options, char **words)
{
    struct run_config *wanted = &options->run;

    for (bool last = false; !last; words++) {
        struct command command = {.argv = words};

        while (*words && strcmp(*words, ":::") != 0)
            words++;
        if (words == command.argv)
            die("host%u has no command; write: rdmasim run [OPTIONS] -- COMMAND [::: COMMAND]...",
                wanted->host_count + 1);
        last = !*words;
        *words = NULL;
        APPEND(wanted->commands, wanted->host_count, command);
    }
    wanted->command_count = wanted->host_count;
}

static void check_host(const struct run_config *wanted, uint64_t host, const char *kind,
                       const char *what)
{
    if (host > wanted->host_count)
        die("%s '%s' is for host%" PRIu64 ", but the last host is host%u", kind, what, host,
            wanted->host_count);
}

static void apply_setting(struct run_config *wanted, const char *setting)
{
    char *key = xasprintf("%s", setting), *value = trim(split_at(key, "=")),
         *dotted = split_at(key, ".");
    struct errbuf err;
    uint64_t host = 0;

    if (dotted &&
        (strncasecmp(key, "host", 4) != 0 || !parse_number(key + 4, 1, MAX_HOSTS, &host, &err)))
        die("--set: '%s' is not a host; write hostN.KEY=VALUE", key);
    check_host(wanted, host, "the setting", setting);
    for (uint32_t i = 0; i < wanted->host_count; i++) {
        char *copy = xasprintf("%s", value);

        if ((!host || host == i + 1) &&
            !setup_set(&wanted->setups[i], trim(dotted ?: key), copy, &err))
            die("--set: %s", err.text);
        free(copy);
    }
    free(key);
}

static void build_setups(struct options *options)
{
    struct run_config *wanted = &options->run;
    struct errbuf err;

    wanted->setups = xzalloc(wanted->host_count * sizeof(*wanted->setups));
    for (uint32_t i = 0; i < wanted->host_count; i++)
        setup_from_profile(&wanted->setups[i], options->profile ?: "roce", &err);
    for (size_t i = 0; i < options->setting_count; i++)
        apply_setting(wanted, options->settings[i]);
    for (uint32_t i = 0; i < wanted->host_count; i++)
        if (!setup_check(&wanted->setups[i], &err))
            die("--set: host%u: %s", i + 1, err.text);
}

static void find_programs(struct options *options)
{
    struct run_config *wanted = &options->run;
    struct errbuf err;
    bool some_end = false;

    for (size_t i = 0; i < options->daemon_count; i++) {
        check_host(wanted, options->daemons[i], "the option", "--daemon");
        wanted->commands[options->daemons[i] - 1].daemon = true;
    }
    for (struct command *command = wanted->commands;
         command < wanted->commands + wanted->command_count; command++) {
        if (!(command->path = program_find(command->argv[0], &err)) ||
            !program_check(command->path, command->path, &err))
            die("%s", err.text);
        some_end |= !command->daemon;
    }
    if (!some_end)
        die("--daemon: every host is a daemon, so nothing would end the run");
}

static char *find_library(void)
{
    char *own = realpath("/proc/self/exe", NULL);

    if (!own)
        die("cannot find librdmasim.so: /proc/self/exe: %s", strerror(errno));

    char *path = xasprintf("%s/lib/librdmasim.so", dirname(dirname(own)));

    free(own);
    if (access(path, R_OK))
        die("cannot read the preload %s: %s", path, strerror(errno));
    if (strpbrk(path, " :"))
        die("LD_PRELOAD cannot hold a path with a space or a colon, and the preload is at %s",
            path);
    return path;
}

/* Nothing is emptied until all the files are known to open. */
int open_output(const char *path, const char *option)
{
    int fd = -1;

    if (path && strcmp(path, "-") == 0)
        fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    else if (path)
        fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC,
                  strcmp(option, "--trace") == 0 || strcmp(option, "-o") == 0 ? 0600 : 0666);
    if (path && fd < 0)
        die("%s: cannot write %s: %s", option, path, strerror(errno));
    return fd;
}

bool same_file(int a, int b)
{
    struct stat x, y;

    return !fstat(a, &x) && !fstat(b, &y) && S_ISREG(x.st_mode) && x.st_dev == y.st_dev &&
           x.st_ino == y.st_ino;
}

void empty_file(int fd)
{
    if (fd >= 0 && !same_file(fd, STDOUT_FILENO) && !same_file(fd, STDERR_FILENO))
        (void)!ftruncate(fd, 0);
}

void open_outputs(struct run_config *wanted)
{
    if (wanted->trace_path && strcmp(wanted->trace_path, "-") == 0)
        die("--trace: a trace cannot share standard output with the programs; give a file");
    wanted->trace_fd = open_output(wanted->trace_path, "--trace");
    wanted->json_fd = open_output(wanted->json_path, "--json");
    wanted->pcap_fd = open_output(wanted->pcap_path, "--pcap");
    if (same_file(wanted->trace_fd, wanted->json_fd))
        die("--trace and --json name the same file");
    if (same_file(wanted->pcap_fd, wanted->trace_fd) || same_file(wanted->pcap_fd, wanted->json_fd))
        die("--pcap names the same file as --trace or --json");
    empty_file(wanted->trace_fd);
    empty_file(wanted->json_fd);
    empty_file(wanted->pcap_fd);
}

void prepare_run(struct options *options)
{
    struct run_config *wanted = &options->run;

    while (wanted->host_count < options->least_hosts)
        APPEND(wanted->commands, wanted->host_count, (struct command){.daemon = true});
    if (wanted->host_count > MAX_HOSTS)
        die("a run may have at most %d hosts", MAX_HOSTS);
    for (const struct rule *rule = wanted->rules; rule < wanted->rules + wanted->rule_count; rule++)
        check_host(wanted, MAX(rule->host, rule->to), "the rule", rule->text);
    if (!wanted->wall_limit_ns)
        wanted->wall_limit_ns = SECOND * (wanted->backend == BACKEND_SIM ? 600 : 60);
    check_host(wanted, wanted->debug_host, "the option", "--gdb");
    if (wanted->debug_host > wanted->command_count)
        die("--gdb: host%" PRIu64 " has no command of its own to attach to", wanted->debug_host);
    if (wanted->debug_host)
        wanted->wall_limit_ns = NEVER;
    check_backend(options);
    build_setups(options);
    find_programs(options);
    wanted->library = find_library();
}

int start_run(struct options *options)
{
    struct run_config *wanted = &options->run;

    prepare_run(options);
    if (wanted->backend == BACKEND_RXE && !lab_is_here())
        return rerun_in_guest(wanted);
    open_outputs(wanted);
    return wanted->backend == BACKEND_SIM ? simulate(wanted) : run_live(wanted);
}

int run_main(char **words)
{
    struct options options = default_options(FOR_RUN);

    add_commands(&options, read_options(&options, words, NULL, NULL) ?: (char *[]){NULL});
    return start_run(&options);
}
