/* The options, the same on the command line and in a plan. */
#include <string.h>

#include "sim/cli/readers.h"

/* An option that shapes the run is kept in its trace, and so is not for replay. */
#define SHAPES (FOR_RUN | FOR_EXPLORE | FOR_PLAN)
#define FILTERS (FOR_SHOW | FOR_EXPORT)
#define ANY_RUN (SHAPES | FOR_REPLAY)

static const struct option_row {
    const char *name, *value; /* NULL: it takes none */
    unsigned places;
    option_reader *read;
    const char *help;
} rows[] = {
    {"seed", "N", SHAPES, set_seed,
     "0 (default) is the calm run; others vary timing and thread order"},
    {"fault", "RULE", SHAPES, add_fault, "inject a fault, as in 'timeout host=2 op=send when=5'"},
    {"profile", "NAME", SHAPES, set_profile, "the device: roce (default), rxe, ib or iwarp"},
    {"set", "[hostN.]KEY=VALUE", SHAPES, add_setting, "change a host's set-up, as in mtu=4096"},
    {"plan", "FILE", SHAPES, add_plan, "options from a file, one a line, without the dashes"},
    {"choice", "NAME=VALUE", SHAPES, add_choice,
     "pin one free choice, as in host1.qp1.fetch.3=40us"},
    {"calm", "on|off", SHAPES, set_calm,
     "the seed feeds randomness alone, and only pinned choices depart (off)"},
    {"hosts", "N", SHAPES, set_hosts,
     "at least so many; those without a command wait for rdmasim ssh"},
    {"daemon", "N", SHAPES, add_daemon, "stop host N's command when the others have ended"},
    {"max-delay", "TIME", SHAPES, set_max_delay, "the longest pause that a seed may make (100ms)"},
    {"time-limit", "TIME", SHAPES, set_time_limit, "stop after this much virtual time (24h)"},
    {"yield-at", "FILE+OFFSET", SHAPES, add_yield_point,
     "the loop that this jump closes only waits, so let others run"},
    {"preempt", "on|off", SHAPES, set_preempt,
     "interrupt loops that make no call; the run is then not replayable (off)"},
    {"checks", "on|off", SHAPES, set_checks, "whether events are checked for findings (on)"},
    {"poison", "on|off", SHAPES, set_poison,
     "fill posted buffers with junk, and zero acknowledged CM events (off)"},
    {"suppress", "KIND:PATTERN", SHAPES | FOR_CHECK, add_suppression,
     "leave out findings of a kind whose stacks match"},
    {"suppressions", "FILE", SHAPES | FOR_CHECK, add_suppressions,
     "the same from a file, one a line"},
    {"watch", "none|first|all", ANY_RUN, set_watch,
     "which posted buffers are watched for early reads and writes (first)"},
    {"notes", NULL, ANY_RUN | FOR_CHECK, set_notes, "show notes even if the run passes"},
    {"backend", "NAME", SHAPES, set_backend,
     "sim (default); rxe, for Soft-RoCE; or device, this machine's own"},
    {"wall-limit", "TIME", ANY_RUN, set_wall_limit,
     "stop after this much real time (10min; 60s on rxe and device)"},
    {"trace", "FILE", ANY_RUN, set_trace, "write the run's events, for show and replay"},
    {"json", "FILE", ANY_RUN | FOR_CHECK, set_json,
     "write the result as JSON; - is standard output"},
    {"pcap", "FILE", ANY_RUN, set_pcap, "write the packets, for Wireshark"},
    {"prefix", NULL, FOR_RUN | FOR_REPLAY | FOR_EXPLORE, set_prefix,
     "put [hostN] before each line of output, even with one host"},
    {"gdb", "HOST", FOR_REPLAY, set_debug_host, "attach gdb to that host's command"},
    {"stop-at", "N|finding", FOR_REPLAY, set_stop,
     "hold the program in gdb at that event, or at the first finding"},
    {"save-plan", "FILE", FOR_REPLAY, set_saved_plan, "write a plan that gives the replay's run"},
    {"format", "NAME", FOR_EXPORT, set_format, "pcap, perfetto or html"},
    {"output", "FILE", FOR_EXPORT, set_output, "or -o; - is standard output"},
    {"host", "N,...", FILTERS, add_shown_hosts, "only the events of these hosts"},
    {"qp", "N|0xN", FILTERS, set_shown_qp,
     "only those of a host's Nth QP, or of the QP with that number"},
    {"kind", "KIND,...", FILTERS, add_shown_kinds, "only these kinds, such as ibv_post_send"},
    {"errors", NULL, FILTERS, set_errors_only, "only failures, losses and faults"},
    {"events", "FIRST..LAST", FILTERS, set_shown_events,
     "only this range; either end may be left out"},
    {"summary", NULL, FOR_SHOW, set_summary, "each host's set-up, and counts in place of events"},
    {"hide", "WORD", FOR_SCRUB, add_hidden, "replace this too, such as a peer's name or a user's"},
    {"out", "DIR", FOR_SCRUB, set_folder, "where the copies go"},
    {"runs", "N", FOR_EXPLORE, set_runs, "how many runs (500, or as many as --faults calls needs)"},
    {"first-seed", "N", FOR_EXPLORE, set_first_seed,
     "the first run's seed; the others count on (0)"},
    {"time", "SECONDS", FOR_EXPLORE, set_search_time, "start no run after this much real time"},
    {"jobs", "N", FOR_EXPLORE, set_jobs, "how many runs at once (one for each core)"},
    {"faults", "CLASS,...", FOR_EXPLORE, add_troubles,
     "add trouble: recoverable, fatal, calls or all"},
    {"out", "DIR", FOR_EXPLORE, set_folder, "where failures are saved (rdmasim-failures)"},
    {"yes", NULL, FOR_REPLAY, set_yes, "run the trace's commands without asking"},
    {"json", NULL, FOR_SHOW, set_json_lines, "write JSON Lines"},
    {"list-faults", NULL, FOR_RUN, show_faults, "list the kinds of fault"},
    {"list-checks", NULL, FOR_RUN | FOR_CHECK, show_checks, "list the kinds of finding"},
    {"list-settings", NULL, FOR_RUN, show_settings, "list the keys of --set"},
    {"help", NULL, ~(unsigned)(FOR_PLAN | FOR_SSH), show_help, "show this"},
};

static bool shapes_run(const struct option_row *row)
{
    return (row->places & ANY_RUN) == SHAPES;
}

/* What such a file holds is kept in a trace, and not its name. */
static bool reads_file(const struct option_row *row)
{
    return row->read == add_plan || row->read == add_suppressions;
}

void options_list(enum subcommand subcommand,
                  void (*show)(const char *name, const char *value, const char *help))
{
    for (const struct option_row *row = rows; row < rows + COUNT(rows); row++)
        if (row->places & subcommand)
            show(row->name, row->value ?: "", row->help);
}

static const struct option_row *find_row(const char *name, enum subcommand place,
                                         struct errbuf *err)
{
    const char *names[COUNT(rows)];
    char *spelled[COUNT(rows)], *given = xasprintf("%s%s", place == FOR_PLAN ? "" : "--", name);
    size_t index;

    for (size_t i = 0; i < COUNT(rows); i++) {
        spelled[i] = xasprintf("%s%s", place == FOR_PLAN ? "" : "--", rows[i].name);
        names[i] = rows[i].places & place ? spelled[i] : NULL;
    }

    bool found = parse_name(given, NAME_TABLE(names), "option", &index, err);

    for (size_t i = 0; i < COUNT(rows); i++) {
        if (!found && place == FOR_REPLAY && shapes_run(&rows[i]) && strcmp(given, spelled[i]) == 0)
            set_error(err, "replay takes %s from the trace; use run to try another", given);
        free(spelled[i]);
    }
    free(given);
    return found ? &rows[index] : NULL;
}

static bool apply(struct options *options, const struct option_row *row, char *value,
                  struct errbuf *err)
{
    if (!row->value != !value)
        return set_error(err, value ? "--%s takes no value" : "--%s needs a value: %s", row->name,
                         row->value);
    if (shapes_run(row) && !reads_file(row))
        APPEND(options->run.plan, options->run.plan_lines, xasprintf("%s %s", row->name, value));
    return row->read(options, value, err) ||
           (!reads_file(row) && prefix_error(err, "--%s", row->name));
}

bool take_plan_line(void *options, char *name, char *value, struct errbuf *err)
{
    const struct option_row *row = find_row(name + strspn(name, "-"), FOR_PLAN, err);

    return row && apply(options, row, value, err);
}

bool take_recorded_line(struct options *options, char *name, char *value, struct errbuf *err)
{
    const struct option_row *row = find_row(name, FOR_PLAN, err);

    if (row && (!shapes_run(row) || reads_file(row)))
        return set_error(err, "a trace may not give the option --%s", row->name);
    return row && apply(options, row, value, err);
}

struct options default_options(enum subcommand subcommand)
{
    return (struct options){.subcommand = subcommand,

                            .run = {.max_delay_ns = 100 * MILLISECOND,
                                    .time_limit_ns = SECOND * 24 * 3600,

                                    .watch_budget = FIRST_WATCH_BUDGET,
                                    .checks = true,
                                    .pcap_fd = -1}};
}

char **read_options(struct options *options, char **words, char ***operands, size_t *operand_count)
{
    struct errbuf err;

    for (; *words && strcmp(*words, "--") != 0; words++) {
        if ((*words)[0] != '-' && !operands)
            return words;
        if ((*words)[0] != '-') {
            APPEND(*operands, *operand_count, *words);
            continue;
        }

        char *name = xasprintf("%s", strcmp(*words, "-h") == 0   ? "help"
                                     : strcmp(*words, "-o") == 0 ? "output"
                                                                 : *words + strspn(*words, "-"));
        char *value = split_at(name, "=");
        const struct option_row *row = find_row(name, options->subcommand, &err);
        char *next = row && row->value && !value && words[1] && strncmp(words[1], "--", 2) != 0
                         ? xasprintf("%s", *++words)
                         : NULL;

        if (!row || !apply(options, row, value ?: next, &err))
            die("%s", err.text);
        free(name);
        free(next);
    }
    return *words ? words + 1 : NULL;
}
