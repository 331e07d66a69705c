/* The manual page, in roff, from the same tables as the parsers and the help. */
#include <stdio.h>

#include "sim/cli/help.h"
#include "sim/fabric/profile.h"
#include "traces/checks/kinds.h"

/* The zero-width \& keeps roff from taking a leading dot for a request. */
static void put_line(const char *text, size_t length)
{
    fputs("\\&", stdout);
    for (size_t i = 0; i < length; i++) {
        if (text[i] == '-')
            fputs("\\-", stdout);
        else if (text[i] == '\'' || text[i] == '`')
            fputs(text[i] == '`' ? "" : "\\(aq", stdout);
        else
            putchar(text[i]);
    }
    putchar('\n');
}

static void put_text(const char *text)
{
    for (size_t length; *text; text += length + (text[length] == '\n')) {
        bool example = *text == ' ';

        if (!(length = strcspn(text, "\n"))) {
            puts(".PP");
            continue;
        }
        fputs(example ? ".EX\n" : "", stdout);
        put_line(text, length);
        fputs(example ? ".EE\n" : "", stdout);
    }
}

static void put_entry(const char *name, const char *help)
{
    fputs(".TP\n.B\n", stdout);
    put_text(name);
    put_text(help);
}

static void put_option(const char *name, const char *value, const char *help)
{
    char *words = xasprintf("--%s %s", name, value);

    put_entry(words, help);
    free(words);
}

static void put_section(const char *name, const char *text)
{
    printf(".SH %s\n", name);
    put_text(text);
}

static void put_variables(void)
{
    static const char *const variables[][2] = {
        {"RDMASIM_TRACE", "the file to record a process's calls in; %p stands for its pid"},
        {"RDMASIM_TRACE_LIMIT", "the largest size of a trace; it keeps the latest events and how "
                                "live objects were created"},
        {"RDMASIM_FAULT", "fault rules, separated by ;"},
        {"RDMASIM_PLAN", "a plan file with only fault and seed lines"},
        {"RDMASIM_SEED", "the seed for rules that use p="},
        {"RDMASIM_HOST", "this host's number, for rules that use host="},
    };

    put_section("ENVIRONMENT",
                "On a machine with a real device, LD_PRELOAD=librdmasim.so records "
                "calls and injects faults, without the rdmasim command. It reads these variables:");
    for (size_t i = 0; i < COUNT(variables); i++)
        put_entry(variables[i][0], variables[i][1]);
}

void print_manual(void)
{
    puts(".TH RDMASIM 1 \"\" \"rdmasim " RDMASIM_VERSION "\"\n.nh\n.ad l\n.SH NAME\n"
         "rdmasim \\- run RDMA programs on a simulated fabric, inject faults, and replay failures\n"
         ".SH SYNOPSIS\n.nf");
    for (const struct help_page *page = help_pages; page->subcommand; page++) {
        fputs("rdmasim ", stdout);
        put_text(page->usage);
    }
    puts(".fi");
    put_section("DESCRIPTION",
                "rdmasim runs unmodified, dynamically linked RDMA programs with no device and no "
                "root. A seed always gives the same run. A TIME needs a unit, as in 40us or 20s. "
                "An option's default is given in parentheses.");
    for (const struct help_page *page = help_pages; page->subcommand; page++) {
        printf(".SS %.*s\n", (int)strcspn(page->usage, " "), page->usage);
        put_text(page->description);
        options_list(page->subcommand, put_option);
    }
    put_section("FAULTS",
                "A rule is KIND [KEY=VALUE]..., with selectors such as host=N, qp=N, op=send, "
                "size=MIN..MAX, when=FIRST[..LAST][+STEP], p=0.01, at=TIME and for=TIME.");
    for (const struct fault_kind *kind = fault_kinds; kind < fault_kinds + FAULTS; kind++)
        put_entry(kind->name, kind->help);
    put_section("SETTINGS", "These are the keys of --set.");
    settings_list(put_entry);
    put_section("FINDINGS", "These are the kinds of finding, as reports and --suppress name them.");
    for (const struct check_kind *kind = check_kinds; kind < check_kinds + CHECKS; kind++)
        put_entry(kind->name, kind->meaning);
    put_variables();
    put_section("\"EXIT STATUS\"",
                "0 means a pass. 1 means that the programs failed or hung, or that a finding is an "
                "error. 2 means a usage error, or a failure of rdmasim itself.");
    put_section("\"SEE ALSO\"",
                "The whole manual is in share/doc/rdmasim, or in docs/ of the source.");
    exit(fflush(stdout) ? EXIT_TOOL_ERROR : EXIT_PASS);
}
