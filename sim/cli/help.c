#include "sim/cli/help.h"
#include "sim/fabric/profile.h"

#include <stdio.h>

#include "sim/cli/cli.h"
#include "traces/checks/kinds.h"

/* An option's name and placeholder are padded to this, which fits the longest. */
enum { OPTION_WIDTH = 23 };

const struct help_page help_pages[] = {
    {FOR_RUN, "run     [OPTIONS] -- COMMAND [::: COMMAND]...", "run once",
     "Runs each command on its own simulated host: host1, host2, ...\n\n"
     "  rdmasim run -- rping -s -C 3 ::: rping -c -a host1 -C 3 -V\n"},
    {FOR_EXPLORE, "explore [OPTIONS] -- COMMAND [::: COMMAND]...",
     "find failing runs, and shrink them",
     "Runs the commands under many seeds, and groups the failures by cause. For each cause it "
     "saves\n"
     "a trace, the output, and a plan with as few choices as it can find.\n\n"
     "  rdmasim explore --runs 200 --fault-classes recoverable -- ./server ::: ./client host1\n"},
    {FOR_MERGE, "merge   [OPTIONS] RESULT...", "combine the results of searches",
     "Combines the JSON results of several searches, such as those of a CI job's machines. Give\n"
     "each search another --first-seed.\n\n"
     "  rdmasim merge shard-*.json --json all.json --junit all.xml\n"},
    {FOR_REPLAY, "replay  [OPTIONS] TRACE... [-- COMMANDS]", "repeat a recorded run",
     "Repeats a recorded run in the simulator, and says whether the result is the same.\n\n"
     "  rdmasim replay --yes bug.trace\n"},
    {FOR_SHOW, "show    [OPTIONS] TRACE...", "print traces, one event per line",
     "Prints one event per line. The traces of several processes are merged, so that each cause\n"
     "comes before its effect.\n\n"
     "  rdmasim show --errors server.trace client.trace\n"},
    {FOR_DIFF, "diff    TRACE TRACE", "show where two runs first differ",
     "Shows the first event at which two runs differ.\n\n"
     "  rdmasim diff good.trace bad.trace\n"},
    {FOR_EXPORT, "export  TRACE... --format FORMAT -o FILE", "for Wireshark, Perfetto or a browser",
     "Converts traces to a packet capture, a Perfetto timeline or a web page.\n\n"
     "  rdmasim export bug.trace --format html -o bug.html\n"},
    {FOR_SCRUB, "scrub   TRACE... --out DIR", "hide addresses, host names and paths",
     "Writes compressed copies of traces, for sharing. Addresses, GUIDs, names of hosts and\n"
     "users, folders and the time of day are replaced, in the same way everywhere.\n\n"
     "  rdmasim scrub bug-*.trace --hide storage7 --out to-post\n"},
    {FOR_CHECK, "check   [OPTIONS] TRACE...", "report the findings in traces",
     "Runs the checks on the trace of a run, or on the traces of its processes.\n\n"
     "  rdmasim check server.trace client.trace\n"},
    {FOR_SSH, "ssh     HOST COMMAND...", "inside a run: start a command on a host",
     "Replaces ssh inside a simulated run, and ignores ssh's options. The command keeps the\n"
     "caller's standard streams, environment and working directory.\n\n"
     "  rdmasim run --hosts 2 -- rdmasim ssh host2 hostname\n"},
    {FOR_LAB, "lab     -- COMMAND", "run in a guest with Soft-RoCE",
     "Runs a command in a QEMU guest that has Soft-RoCE and this machine's files. Its device is\n"
     "rxe0, at 192.0.2.1. Every rdmasim run --backend rxe inside it uses that same guest.\n"},
    {FOR_DOCTOR, "doctor", "show what works on this machine",
     "Shows what works on this machine, and how to fix the rest.\n"},
    {0},
};

static void print_option(const char *name, const char *value, const char *help)
{
    printf("  --%s %-*s %s\n", name, OPTION_WIDTH - (int)strlen(name), value, help);
}

void print_help(enum subcommand subcommand)
{
    if (!subcommand)
        puts("rdmasim runs RDMA programs on a simulated fabric, where a seed always gives the same "
             "run.\n");
    for (const struct help_page *page = help_pages; page->subcommand; page++) {
        if (!subcommand)
            printf("  rdmasim %-46s %s\n", page->usage, page->summary);
        else if (page->subcommand == subcommand)
            printf("usage: rdmasim %s\n\n%s\n", page->usage, page->description);
    }
    if (!subcommand)
        puts("  rdmasim --version\n\n"
             "  rdmasim run -- rping -s -C 3 ::: rping -c -a host1 -C 3 -V\n\n"
             "Each subcommand takes --help. The exit status is 0 for a pass, 1 if the programs "
             "failed\n"
             "or hung, and 2 for a usage error or a failure of rdmasim itself.");
    options_list(subcommand, print_option);
    exit(EXIT_PASS);
}

int help_main(char **words)
{
    const char *names[COUNT(help_pages)] = {NULL};
    struct errbuf err;
    size_t index = 0;

    if (!*words)
        print_help(0);
    if (strcmp(*words, "--man") == 0)
        print_manual();
    for (size_t i = 0; help_pages[i].subcommand; i++)
        names[i] = xasprintf("%.*s", (int)strcspn(help_pages[i].usage, " "), help_pages[i].usage);
    if (!parse_name(*words, NAME_TABLE(names), "subcommand", &index, &err))
        die("%s", err.text);
    print_help(help_pages[index].subcommand);
}

static void print_row(const char *name, const char *help)
{
    printf("%-22s %s\n", name, help);
}

void list_faults(void)
{
    for (const struct fault_kind *kind = fault_kinds; kind < fault_kinds + FAULTS; kind++) {
        printf("%-22s %s [", kind->name, kind->help);
        for (int backend = 0; backend <= BACKEND_BARE; backend++)
            if (kind->backends & BIT(backend))
                printf("%s%s", backend ? ", " : "", backend_names[backend]);
        puts("]");
    }
    exit(EXIT_PASS);
}

void list_settings(void)
{
    settings_list(print_row);
    exit(EXIT_PASS);
}

void list_checks(void)
{
    for (const struct check_kind *kind = check_kinds; kind < check_kinds + CHECKS; kind++)
        printf("%-22s %-8s %s\n", kind->name, severity_names[kind->severity], kind->meaning);
    exit(EXIT_PASS);
}
