/* Help, and the lists that come from the same tables as the parsers. */
#include <stdio.h>

#include "sim/cli/cli.h"

void print_help(enum subcommand subcommand)
{
    if (subcommand == FOR_RUN)
        puts("usage: rdmasim run [OPTIONS] -- COMMAND [::: COMMAND]...\n\n"
             "Runs each command on a simulated host of its own: host1, host2, ...\n\n"
             "  rdmasim run -- rping -s -C 3 ::: rping -c -a host1 -C 3 -V\n");
    else if (subcommand == FOR_REPLAY)
        puts("usage: rdmasim replay [OPTIONS] TRACE [-- COMMAND [::: COMMAND]...]\n\n"
             "Repeats a recorded run, and checks that it comes out with the same digest.\n");
    else if (subcommand == FOR_SHOW)
        puts("usage: rdmasim show [OPTIONS] TRACE...\n\nPrints a trace, one line an event.\n");
    else if (subcommand == FOR_LAB)
        puts("usage: rdmasim lab -- COMMAND\n\n"
             "Runs a command in a guest that has Soft-RoCE and this machine's files. Its device is "
             "rxe0,\n"
             "at 192.0.2.1, and every rdmasim run --backend rxe within it uses that one guest.\n");
    else if (subcommand == FOR_DOCTOR)
        puts("usage: rdmasim doctor\n\nSays what works on this machine, and how to mend the "
             "rest.\n");
    else
        puts("rdmasim runs RDMA programs on a simulated fabric, where one seed always gives one "
             "run.\n\n"
             "  rdmasim run    [OPTIONS] -- COMMAND [::: COMMAND]...   run once\n"
             "  rdmasim replay [OPTIONS] TRACE                         repeat a recorded run\n"
             "  rdmasim show   [OPTIONS] TRACE...                      print a trace\n"
             "  rdmasim lab    -- COMMAND                              run in a guest with "
             "Soft-RoCE\n"
             "  rdmasim doctor                                         what works on this machine\n"
             "  rdmasim --version\n\n"
             "Each takes --help. Exit status: 0 a pass; 1 the programs failed or hung; 2 the call "
             "was\n"
             "wrong, or rdmasim could not do it.");
    print_options(subcommand);
    exit(EXIT_PASS);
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
