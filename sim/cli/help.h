/* The help, the manual page and the --list options. All come from the tables that parsing uses. */
#ifndef SIM_CLI_HELP_H
#define SIM_CLI_HELP_H

#include "sim/cli/options.h"

extern const struct help_page {
    enum subcommand subcommand; /* 0 after the last page */
    const char *usage, *summary;
    const char *description; /* an indented line is an example */
} help_pages[];

/* These print to standard output, and exit. */
_Noreturn void print_help(enum subcommand subcommand); /* 0: the list of subcommands */
_Noreturn void print_manual(void);
_Noreturn void list_faults(void);
_Noreturn void list_settings(void);
_Noreturn void list_checks(void);

#endif
