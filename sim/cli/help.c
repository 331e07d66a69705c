/* Help, and the lists that come from the same tables as the parsers. */
#include <stdio.h>

#include "sim/cli/cli.h"
#include "traces/checks/kinds.h"

const struct page pages[] = {
    {FOR_RUN, "run     [OPTIONS] -- COMMAND [::: COMMAND]...", "run once",
     "Runs each command on a simulated host of its own: host1, host2, ...\n\n"
     "  rdmasim run -- rping -s -C 3 ::: rping -c -a host1 -C 3 -V\n"},
    {FOR_EXPLORE, "explore [OPTIONS] -- COMMAND [::: COMMAND]...",
     "find failing runs, and shrink them",
     "Tries many seeds, groups the failures by cause, and saves a small plan and a trace for "
     "each.\n\n"
     "  rdmasim explore --runs 200 --faults recoverable -- ./server ::: ./client host1\n"},
    {FOR_REPLAY, "replay  [OPTIONS] TRACE... [-- COMMANDS]", "repeat a recorded run",
     "Repeats a recorded run, and says whether it comes out the same.\n\n"
     "  rdmasim replay --yes bug.trace\n"},
    {FOR_SHOW, "show    [OPTIONS] TRACE...", "print traces, one line an event",
     "The traces of several processes are merged, with causes before their effects.\n\n"
     "  rdmasim show --errors server.trace client.trace\n"},
    {FOR_DIFF, "diff    TRACE TRACE", "where two runs part",
     "  rdmasim diff good.trace bad.trace\n"},
    {FOR_EXPORT, "export  TRACE... --format FORMAT -o FILE", "for Wireshark, Perfetto or a browser",
     "  rdmasim export bug.trace --format html -o bug.html\n"},
    {FOR_SCRUB, "scrub   TRACE... --out DIR", "hide addresses, host names and paths",
     "Writes packed copies, in which each address, name and folder is always replaced by the "
     "same.\n\n"
     "  rdmasim scrub bug-*.trace --hide storage7 --out to-post\n"},
    {FOR_CHECK, "check   [OPTIONS] TRACE...", "findings from traces alone",
     "Takes a run's trace, or the traces of its processes.\n\n"
     "  rdmasim check server.trace client.trace\n"},
    {FOR_SSH, "ssh     HOST COMMAND...", "within a run: a command on another host",
     "Stands in for ssh within a simulated run, and passes over ssh's options. The command keeps\n"
     "the caller's streams, environment and folder.\n\n"
     "  rdmasim run --hosts 2 -- rdmasim ssh host2 hostname\n"},
    {FOR_LAB, "lab     -- COMMAND", "run in a guest with Soft-RoCE",
     "Runs a command in a guest that has Soft-RoCE and this machine's files. Its device is rxe0,\n"
     "at 192.0.2.1, and every rdmasim run --backend rxe within it uses that one guest.\n"},
    {FOR_DOCTOR, "doctor", "what works on this machine",
     "Says what works on this machine, and how to mend the rest.\n"},
    {0},
};

static void print_option(const char *name, const char *value, const char *help)
{
    printf("  --%s %-*s %s\n", name, 22 - (int)strlen(name), value, help);
}

void print_help(enum subcommand subcommand)
{
    if (!subcommand)
        puts("rdmasim runs RDMA programs on a simulated fabric, where one seed always gives one "
             "run.\n");
    for (const struct page *page = pages; page->subcommand; page++) {
        if (!subcommand)
            printf("  rdmasim %-46s %s\n", page->usage, page->summary);
        else if (page->subcommand == subcommand)
            printf("usage: rdmasim %s\n\n%s\n", page->usage, page->more);
    }
    if (!subcommand)
        puts("  rdmasim --version\n\n"
             "  rdmasim run -- rping -s -C 3 ::: rping -c -a host1 -C 3 -V\n\n"
             "Each takes --help. Exit status: 0 a pass; 1 the programs failed or hung; 2 the call "
             "was\n"
             "wrong, or rdmasim could not do it.");
    options_list(subcommand, print_option);
    exit(EXIT_PASS);
}

int help_main(char **words)
{
    const char *names[COUNT(pages)] = {NULL};
    struct errbuf err;
    size_t index = 0;

    if (!*words)
        print_help(0);
    if (strcmp(*words, "--man") == 0)
        print_manual();
    for (size_t i = 0; pages[i].subcommand; i++)
        names[i] = xasprintf("%.*s", (int)strcspn(pages[i].usage, " "), pages[i].usage);
    if (!parse_name(*words, NAME_TABLE(names), "subcommand", &index, &err))
        die("%s", err.text);
    print_help(pages[index].subcommand);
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
