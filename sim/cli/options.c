#include "sim/cli/options.h"

#include "sim/cli/host_options.h"
#include "sim/cli/like/like.h"
#include "sim/cli/option_parsers.h"

/* An option that defines the run is kept in its trace, so replay does not take it. */
#define DEFINES_RUN (FOR_RUN | FOR_EXPLORE | FOR_PLAN)
#define ANY_RUN (DEFINES_RUN | FOR_REPLAY)
#define FILTERS (FOR_SHOW | FOR_EXPORT)

/* Long enough for any race, and short enough that programs' own timeouts do not expire. */
#define DEFAULT_MAX_DELAY_NS (100 * MILLISECOND)
/* Idle virtual time costs almost nothing, so this only has to end runs that never would. */
#define DEFAULT_TIME_LIMIT_NS (SECOND * 24 * 3600)

static const struct option_row {
    const char *name;
    const char *value; /* its placeholder in the help; NULL: the option takes none */
    unsigned scopes;   /* bits of enum subcommand */
    option_parser *parse;
    const char *help;
    const char *old_name;     /* a released name, which keeps working */
    const char *explore_help; /* where it means something else to explore */
    unsigned unlisted;        /* these read it, since plans hold it, but refuse or override it */
} rows[] = {
    {"seed", "N", DEFINES_RUN, set_seed,
     "0 (default) gives the default schedule; others vary timing and thread order",
     .explore_help = "the same as --first-seed"},
    {"fault", "RULE", DEFINES_RUN, add_fault,
     "inject a fault, as in 'timeout host=2 op=send when=5'",
     .explore_help = "inject a fault into every run, as in 'timeout host=2 op=send when=5'"},
    {"profile", "NAME", DEFINES_RUN, set_profile,
     "the kind of device: roce (default), connectx, rxe, ib or iwarp"},
    {"set", "[hostN.]KEY=VALUE", DEFINES_RUN, add_setting,
     "change a setting, as in mtu=4096; or that of one port, as in host1.device2.port1.mtu=4096"},
    {"like", "[hostN=]FILE", DEFINES_RUN, add_like,
     "set hosts up from the output of ibv_devinfo -v, show_gids or ibstat, or from a trace"},
    {"plan", "FILE", DEFINES_RUN, add_plan,
     "read options from a file, one per line, without the dashes"},
    {"choice", "NAME=VALUE", DEFINES_RUN, add_choice,
     "force one choice, as in host1.qp1.fetch.3=40us"},
    {"default-schedule", "on|off", DEFINES_RUN, set_default_schedule,
     "use the seed only for random data and p=; only --choice adds delays (off)",
     .old_name = "calm", .unlisted = FOR_EXPLORE},
    {"hosts", "N", DEFINES_RUN, set_hosts,
     "have at least N hosts; those with no command wait for rdmasim ssh"},
    {"daemon", "N", DEFINES_RUN, add_daemon, "stop host N's command when the others have ended"},
    {"after", "HOST=HOST[:PATTERN]", DEFINES_RUN, add_after,
     "start a command when an earlier one has ended, or has printed a matching line"},
    {"same-host", "HOST=HOST", DEFINES_RUN, add_same_host,
     "run a command on an earlier host, beside that one's own command"},
    {"restart", "HOST=TIME", DEFINES_RUN, add_restart,
     "start a host's command again, so long after a fault has killed or lost it"},
    {"steps", "FILE", FOR_RUN | FOR_EXPLORE, set_steps,
     "take the steps of a cluster test from a file, a socket or -, in place of commands"},
    {"workdir", "[hostN=|each=]DIR", DEFINES_RUN, add_workdir,
     "work in a fresh copy of DIR, or of 'empty': one for all hosts, for hostN, or for each"},
    {"setenv", "[hostN.]NAME=VALUE", DEFINES_RUN, add_variable,
     "set an environment variable on one host or on all"},
    {"child-crash", "fail|ignore", DEFINES_RUN, set_child_crash,
     "what a crash of a command's child process does to the run (fail)"},
    {"max-delay", "TIME", DEFINES_RUN, set_max_delay, "the longest injected delay (100ms)"},
    {"time-limit", "TIME", DEFINES_RUN, set_time_limit,
     "stop a run after this much virtual time (24h)"},
    {"yield-at", "WHERE", DEFINES_RUN, add_yield_point,
     "let other threads run in the loops at FUNCTION, SOURCE:LINE or FILE+OFFSET"},
    {"preempt", "on|off", DEFINES_RUN, set_preempt,
     "interrupt loops that make no call; the run then cannot be replayed (off)"},
    {"checks", "on|off", DEFINES_RUN, set_checks, "check the events and report findings (on)"},
    {"poison", "on|off", DEFINES_RUN, set_poison,
     "fill posted buffers with junk, and zero acknowledged CM events (off)"},
    {"suppress", "KIND:PATTERN", DEFINES_RUN | FOR_CHECK, add_suppression,
     "hide the findings of this kind whose stack matches the pattern"},
    {"suppressions", "FILE", DEFINES_RUN | FOR_CHECK, add_suppressions,
     "read suppressions from a file, one per line"},
    {"watch", "none|first|all|races", ANY_RUN, set_watch,
     "which posted buffers to watch for access before their completion, or look for dma-race "
     "instead (first)",
     .explore_help = "which posted buffers to watch in saved runs (20 times as many as first)"},
    {"notes", NULL, ANY_RUN | FOR_CHECK, set_notes, "show notes even if the run passes",
     .explore_help = "show notes in the saved logs, even of a run that passes"},
    {"backend", "NAME", DEFINES_RUN, set_backend,
     "sim (default), rxe (Soft-RoCE) or device (this machine's RDMA device)",
     .unlisted = FOR_EXPLORE},
    {"wall-limit", "TIME", ANY_RUN, set_wall_limit,
     "stop after this much real time (10min; 60s on rxe and device)",
     .explore_help = "stop each run after this much real time (60s)"},
    {"trace", "FILE", ANY_RUN, set_trace, "write the run's events, for show and replay",
     .explore_help = "also write the first failure's trace here"},
    {"json", "FILE", ANY_RUN | FOR_CHECK | FOR_MERGE, set_json,
     "write the result as JSON; - is standard output"},
    {"pcap", "FILE", ANY_RUN, set_pcap, "write the packets, for Wireshark",
     .unlisted = FOR_EXPLORE},
    {"pcap-payload", NULL, FOR_RUN | FOR_REPLAY, set_pcap_payload,
     "with --pcap: write the packets' data, and not zeros"},
    {"prefix", NULL, FOR_RUN | FOR_REPLAY | FOR_EXPLORE, set_prefix,
     "put [hostN] before each line of output, even with one host"},
    {"verify", NULL, FOR_RUN, set_verify,
     "run twice, and name the first event in which the two runs differ"},
    {"gdb", "HOST", FOR_REPLAY, set_debug_host, "attach gdb to that host's command"},
    {"stop-at", "N|finding", FOR_REPLAY, set_stop,
     "stop the program in gdb at event N, or at the first finding"},
    {"save-plan", "FILE", FOR_REPLAY, set_saved_plan, "write a plan that repeats the replayed run"},
    {"format", "NAME", FOR_EXPORT, set_format, "pcap, perfetto or html"},
    {"output", "FILE", FOR_EXPORT, set_output, "the file to write (also -o); - is standard output"},
    {"host", "N,...", FILTERS, add_shown_hosts, "only the events of these hosts"},
    {"qp", "N|0xN", FILTERS, set_shown_qp,
     "only the events of a host's Nth QP, or of the QP with number 0xN"},
    {"kind", "KIND,...", FILTERS, add_shown_kinds,
     "only these kinds of event, such as ibv_post_send"},
    {"errors", NULL, FILTERS, set_errors_only, "only failures, lost packets and injected faults"},
    {"events", "FIRST..LAST", FILTERS, set_shown_events,
     "only this range of events; either end may be left out"},
    {"summary", NULL, FOR_SHOW, set_summary, "print each host's settings, and counts of events"},
    {"hide", "WORD", FOR_SCRUB, add_hidden,
     "also replace this word, such as a peer or a user name"},
    {"out", "DIR", FOR_SCRUB, set_out_dir, "where to write the copies"},
    {"runs", "N", FOR_EXPLORE, set_runs,
     "how many runs (500, or more if --fault-classes calls needs them)"},
    {"runs", "N", FOR_REPLAY, set_runs,
     "how many seeds to try for the failure of a real recording (200)"},
    {"first-seed", "N", FOR_EXPLORE, set_first_seed,
     "the seed of the first run; later runs count up from it (0)"},
    {"search-time", "SECONDS", FOR_EXPLORE, set_search_time,
     "try no new seed after this much real time", .old_name = "time"},
    {"shrink-runs", "N", FOR_EXPLORE, set_shrink_runs,
     "the most runs for shrinking one failing seed; 0 turns shrinking off (600)"},
    {"max-failures", "N", FOR_EXPLORE, set_max_failures,
     "stop searching after N causes of failure"},
    {"baseline", "FILE", FOR_EXPLORE, set_baseline,
     "the --json of an earlier search, whose failures are known and do not count"},
    {"junit", "FILE", FOR_EXPLORE | FOR_MERGE, set_junit, "write the result as JUnit XML"},
    {"jobs", "N", FOR_EXPLORE, set_jobs, "how many runs at once (one for each core)"},
    {"fault-classes", "CLASS,...", FOR_EXPLORE, add_fault_classes,
     "also search over faults: recoverable, transient, fatal, calls or all", .old_name = "faults"},
    {"aim", "on|off", FOR_EXPLORE, set_aimed,
     "let later runs branch from those that showed something new; off tries only seeds (on)"},
    {"out", "DIR", FOR_EXPLORE, set_out_dir, "where to save failures (rdmasim-failures)"},
    {"yes", NULL, FOR_REPLAY, set_yes, "run the trace's commands without asking"},
    {"json", NULL, FOR_SHOW, set_json_lines, "write JSON Lines"},
    {"list-faults", NULL, FOR_RUN, show_faults, "list the kinds of fault"},
    {"list-checks", NULL, FOR_RUN | FOR_CHECK, show_checks, "list the kinds of finding"},
    {"list-settings", NULL, FOR_RUN, show_settings, "list the keys of --set"},
    {"help", NULL, ~(unsigned)(FOR_PLAN | FOR_SSH), show_help, "show this help"},
};

/* An option as it was given. Messages use the name that the user typed. */
struct given_option {
    const struct option_row *row;
    const char *name;
};

static bool defines_run(const struct option_row *row)
{
    return (row->scopes & ANY_RUN) == DEFINES_RUN;
}

/* The plan keeps the contents of such a file, and not its name. */
static bool reads_file(const struct option_row *row)
{
    return row->parse == add_plan || row->parse == add_suppressions || row->parse == add_like;
}

void options_list(enum subcommand subcommand,
                  void (*show)(const char *name, const char *value, const char *help))
{
    for (const struct option_row *row = rows; row < rows + COUNT(rows); row++) {
        if (!(row->scopes & ~row->unlisted & subcommand))
            continue;
        show(row->name, row->value ?: "",
             subcommand == FOR_EXPLORE && row->explore_help ? row->explore_help : row->help);
        if (row->old_name) {
            char *help = xasprintf("an older name for --%s", row->name);

            show(row->old_name, row->value ?: "", help);
            free(help);
        }
    }
}

/* Numbers all names: first each row's own, and then each row's old one, which may be NULL. */
static struct given_option nth_option(size_t index)
{
    const struct option_row *row = &rows[index % COUNT(rows)];

    return (struct given_option){row, index < COUNT(rows) ? row->name : row->old_name};
}

static bool find_option(const char *name, enum subcommand scope, struct given_option *option,
                        struct errbuf *err)
{
    const char *dashes = scope == FOR_PLAN ? "" : "--";
    char *names[2 * COUNT(rows)] = {NULL}, *given = xasprintf("%s%s", dashes, name);
    bool comes_from_trace = false;
    size_t index = 0;

    for (size_t i = 0; i < COUNT(names); i++) {
        struct given_option candidate = nth_option(i);

        if (!candidate.name)
            continue;
        if (candidate.row->scopes & scope)
            names[i] = xasprintf("%s%s", dashes, candidate.name);
        if (scope == FOR_REPLAY && defines_run(candidate.row) && strcmp(name, candidate.name) == 0)
            comes_from_trace = true;
    }

    bool found = parse_name(given, NAME_TABLE(names), "option", &index, err);

    if (!found && comes_from_trace)
        set_error(err, "replay takes %s from the trace; use run to try another", given);
    for (size_t i = 0; i < COUNT(names); i++)
        free(names[i]);
    free(given);
    *option = nth_option(found ? index : 0);
    return found;
}

static bool apply_option(struct options *options, struct given_option option, char *value,
                         struct errbuf *err)
{
    const struct option_row *row = option.row;

    if (value && !row->value)
        return set_error(err, "--%s takes no value", option.name);
    if (!value && row->value)
        return set_error(err, "--%s needs a value: %s", option.name, row->value);
    /* An error in a file already names the file and the line. */
    if (reads_file(row))
        return row->parse(options, value, err);
    if (defines_run(row)) {
        assert(value);
        APPEND(options->config.plan, options->config.plan_lines,
               xasprintf("%s %s", row->old_name ?: row->name, value));
    }
    return row->parse(options, value, err) || prefix_error(err, "--%s", option.name);
}

bool apply_plan_line(void *options, char *name, char *value, struct errbuf *err)
{
    struct given_option option;

    return find_option(name + strspn(name, "-"), FOR_PLAN, &option, err) &&
           apply_option(options, option, value, err);
}

bool apply_trace_line(struct options *options, char *name, char *value, struct errbuf *err)
{
    struct given_option option;

    if (!find_option(name, FOR_PLAN, &option, err))
        return false;
    if (!defines_run(option.row) || reads_file(option.row))
        return set_error(err, "a trace may not give the option --%s", option.name);
    return apply_option(options, option, value, err);
}

struct options default_options(enum subcommand subcommand)
{
    return (struct options){.subcommand = subcommand,
                            .config = {.max_delay_ns = DEFAULT_MAX_DELAY_NS,
                                       .time_limit_ns = DEFAULT_TIME_LIMIT_NS,
                                       .watch_budget = FIRST_WATCH_BUDGET,
                                       .checks = true,
                                       .pcap_fd = -1}};
}

static const char *long_name(const char *word)
{
    if (strcmp(word, "-h") == 0)
        return "help";
    if (strcmp(word, "-o") == 0)
        return "output";
    return word + strspn(word, "-");
}

/* Reads --NAME, --NAME=VALUE or --NAME VALUE. Returns how many words that took. */
static size_t read_option(struct options *options, char **words)
{
    char *name = xasprintf("%s", long_name(words[0])), *value = split_at(name, "="), *next = NULL;
    struct given_option option;
    struct errbuf err;
    size_t taken = 1;

    if (!find_option(name, options->subcommand, &option, &err))
        die("%s", err.text);
    if (option.row->value && !value && words[1] && !starts_with(words[1], "--"))
        value = next = xasprintf("%s", words[taken++]);
    if (!apply_option(options, option, value, &err))
        die("%s", err.text);
    free(name);
    free(next);
    return taken;
}

char **read_options(struct options *options, char **words, char ***operands, size_t *operand_count)
{
    while (*words && strcmp(*words, "--") != 0) {
        if ((*words)[0] == '-')
            words += read_option(options, words);
        else if (operands)
            APPEND(*operands, *operand_count, *words++);
        else
            return words;
    }
    return *words ? words + 1 : NULL;
}

char **read_paths(struct options *options, char **words, size_t *count)
{
    char **paths = NULL;

    *count = 0;
    for (char **rest = read_options(options, words, &paths, count); rest && *rest; rest++)
        APPEND(paths, *count, *rest);
    if (!*count)
        die("give a trace; see --help");
    return paths;
}
