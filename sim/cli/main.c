/* The entry point: picks the subcommand. */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "sim/cli/cli.h"
#include "traces/base/base.h"
#include "traces/base/parse.h"

static int version_main(char **words)
{
    puts("rdmasim " RDMASIM_VERSION);
    return EXIT_PASS;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        int (*main)(char **words);
    } subcommands[] = {
        {"run", run_main},         {"replay", replay_main}, {"show", show_main},
        {"lab", lab_main},         {"doctor", doctor_main}, {"help", help_main},
        {"--help", help_main},     {"-h", help_main},       {"--version", version_main},
        {"explore", explore_main}, {"check", check_main},   {"export", export_main},
        {"diff", diff_main},       {"scrub", scrub_main},   {"ssh", ssh_main},
        {"merge", merge_main},
    };
    struct errbuf err;
    size_t index;

    /* A standard stream that the caller closed must not become one of the run's files. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            return EXIT_TOOL_ERROR;
    if (argc < 2)
        die("give a subcommand, such as run; see rdmasim --help");
    if (!parse_name(argv[1], NAME_TABLE(subcommands), "subcommand", &index, &err))
        die("%s", err.text);
    return subcommands[index].main(argv + 2);
}
