/* The options, the same on the command line and in a plan. */
#include <stdio.h>

#include "shim/faults/plan.h"
#include "sim/cli/cli.h"
#include "sim/sched/choices.h"

enum { MAX_PLAN_DEPTH = 8 };

typedef bool option_reader(struct options *options, char *value, struct problem *problem);

static bool set_seed(struct options *options, char *value, struct problem *problem)
{
    return read_number(value, 0, INT64_MAX, &options->run.seed, problem);
}

static bool set_backend(struct options *options, char *value, struct problem *problem)
{
    const char *const names[] = {backend_names[BACKEND_SIM], backend_names[BACKEND_RXE],
                                 backend_names[BACKEND_DEVICE]};
    size_t index = 0;
    bool good = read_word(value, WORDS(names), "backend", &index, problem);

    options->run.backend = (enum backend)index;
    return good;
}

static bool set_profile(struct options *options, char *value, struct problem *problem)
{
    options->profile = text_of("%s", value);
    return setup_from_profile(&(struct setup){0}, value, problem);
}

static bool add_setting(struct options *options, char *value, struct problem *problem)
{
    APPEND(options->settings, options->setting_count, text_of("%s", value));
    return strchr(value, '=') || complain(problem, "'%.80s' is not [hostN.]KEY=VALUE", value);
}

static bool add_fault(struct options *options, char *value, struct problem *problem)
{
    struct rule rule;

    if (options->run.rule_count == MAX_RULES)
        return complain(problem, "a run may have at most %d rules", MAX_RULES);
    if (!rule_parse(value, &rule, problem))
        return false;
    APPEND(options->run.rules, options->run.rule_count, rule);
    return true;
}

static bool add_plan(struct options *options, char *value, struct problem *problem)
{
    if (++options->plan_depth > MAX_PLAN_DEPTH)
        return complain(problem, "plans name each other more than %d deep", MAX_PLAN_DEPTH);

    bool good = plan_read(value, take_plan_line, options, problem);

    options->plan_depth--;
    return good;
}

static bool add_choice(struct options *options, char *value, struct problem *problem)
{
    char *answer = split_at(value, "=");
    uint64_t number;

    if (!answer)
        return complain(problem, "'%.80s' is not NAME=VALUE", value);
    answer = trim(answer);
    return (strpbrk(answer, "sS") ? read_time(answer, &number, problem)
                                  : read_number(answer, 0, INT64_MAX, &number, problem)) &&
           choice_pin(&options->run.choices, trim(value), number, problem);
}

static bool add_daemon(struct options *options, char *value, struct problem *problem)
{
    uint64_t host;

    if (!read_host_number(value, &host, problem))
        return false;
    APPEND(options->daemons, options->daemon_count, host);
    return true;
}

static bool read_limit(const char *value, uint64_t *limit_ns, struct problem *problem)
{
    return read_time(value, limit_ns, problem) &&
           (*limit_ns || complain(problem, "a limit cannot be 0"));
}

static bool set_time_limit(struct options *options, char *value, struct problem *problem)
{
    return read_limit(value, &options->run.time_limit_ns, problem);
}

static bool set_wall_limit(struct options *options, char *value, struct problem *problem)
{
    return read_limit(value, &options->run.wall_limit_ns, problem);
}

static bool set_max_delay(struct options *options, char *value, struct problem *problem)
{
    return read_time(value, &options->run.max_delay_ns, problem);
}

static bool set_checks(struct options *options, char *value, struct problem *problem)
{
    static const char *const states[] = {"off", "on"};
    size_t state = 0;
    bool good = read_word(value, WORDS(states), "value", &state, problem);

    options->run.checks = state;
    return good;
}

static bool set_trace(struct options *options, char *value, struct problem *problem)
{
    options->run.trace_path = text_of("%s", value);
    return true;
}

static bool set_json(struct options *options, char *value, struct problem *problem)
{
    options->run.json_path = text_of("%s", value);
    return true;
}

static bool set_pcap(struct options *options, char *value, struct problem *problem)
{
    options->run.pcap_path = text_of("%s", value);
    return true;
}

static bool set_yes(struct options *options, char *value, struct problem *problem)
{
    return options->yes = true;
}

static bool set_json_lines(struct options *options, char *value, struct problem *problem)
{
    return options->json_lines = true;
}

static bool show_faults(struct options *options, char *value, struct problem *problem)
{
    list_faults();
}

static bool show_settings(struct options *options, char *value, struct problem *problem)
{
    list_settings();
}

static bool show_help(struct options *options, char *value, struct problem *problem)
{
    print_help(options->subcommand);
}

/* An option that shapes the run is kept in its trace, and so is not for replay. */
#define SHAPES (FOR_RUN | FOR_PLAN)
#define ANY_RUN (FOR_RUN | FOR_PLAN | FOR_REPLAY)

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
    {"choice", "NAME=VALUE", SHAPES, add_choice, "pin one free choice, as in host1.pause.3=40us"},
    {"daemon", "N", SHAPES, add_daemon, "stop host N's command when the others have ended"},
    {"max-delay", "TIME", SHAPES, set_max_delay, "the longest pause that a seed may make (100ms)"},
    {"time-limit", "TIME", SHAPES, set_time_limit, "stop after this much virtual time (24h)"},
    {"checks", "on|off", SHAPES, set_checks, "whether events are checked for findings (on)"},
    {"backend", "NAME", SHAPES, set_backend,
     "sim (default); rxe, for Soft-RoCE; or device, this machine's own"},
    {"wall-limit", "TIME", ANY_RUN, set_wall_limit,
     "stop after this much real time (10min; 60s on rxe and device)"},
    {"trace", "FILE", ANY_RUN, set_trace, "write the run's events, for show and replay"},
    {"json", "FILE", ANY_RUN, set_json, "write the result as JSON; - is standard output"},
    {"pcap", "FILE", ANY_RUN, set_pcap, "write the RoCE packets that arrive (--backend rxe)"},
    {"yes", NULL, FOR_REPLAY, set_yes, "run the trace's commands without asking"},
    {"json", NULL, FOR_SHOW, set_json_lines, "write JSON Lines"},
    {"list-faults", NULL, FOR_RUN, show_faults, "list the kinds of fault"},
    {"list-settings", NULL, FOR_RUN, show_settings, "list the keys of --set"},
    {"help", NULL, FOR_RUN | FOR_REPLAY | FOR_SHOW | FOR_LAB | FOR_DOCTOR, show_help, "show this"},
};

void print_options(enum subcommand subcommand)
{
    for (const struct option_row *row = rows; row < rows + COUNT(rows); row++)
        if (row->places & subcommand)
            printf("  --%s %-*s %s\n", row->name, 22 - (int)strlen(row->name), row->value ?: "",
                   row->help);
}

static const struct option_row *find_row(const char *name, enum subcommand place,
                                         struct problem *problem)
{
    const char *names[COUNT(rows)];
    char *spelled[COUNT(rows)], *given = text_of("%s%s", place == FOR_PLAN ? "" : "--", name);
    size_t index;

    for (size_t i = 0; i < COUNT(rows); i++) {
        spelled[i] = text_of("%s%s", place == FOR_PLAN ? "" : "--", rows[i].name);
        names[i] = rows[i].places & place ? spelled[i] : NULL;
    }

    bool found = read_word(given, WORDS(names), "option", &index, problem);

    for (size_t i = 0; i < COUNT(rows); i++) {
        if (!found && place == FOR_REPLAY && rows[i].places == SHAPES &&
            strcmp(given, spelled[i]) == 0)
            complain(problem, "replay takes %s from the trace; use run to try another", given);
        free(spelled[i]);
    }
    free(given);
    return found ? &rows[index] : NULL;
}

static bool apply(struct options *options, const struct option_row *row, char *value,
                  struct problem *problem)
{
    if (!row->value != !value)
        return complain(problem, value ? "--%s takes no value" : "--%s needs a value: %s",
                        row->name, row->value);
    if (row->places == SHAPES && row->read != add_plan)
        APPEND(options->run.plan, options->run.plan_lines, text_of("%s %s", row->name, value));
    return row->read(options, value, problem) ||
           (row->read != add_plan && complain_within(problem, "--%s", row->name));
}

bool take_plan_line(void *options, char *name, char *value, struct problem *problem)
{
    const struct option_row *row = find_row(name + strspn(name, "-"), FOR_PLAN, problem);

    return row && apply(options, row, value, problem);
}

bool take_recorded_line(struct options *options, char *name, char *value, struct problem *problem)
{
    const struct option_row *row = find_row(name, FOR_PLAN, problem);

    if (row && (row->places != SHAPES || row->read == add_plan))
        return complain(problem, "a trace may not give the option --%s", row->name);
    return row && apply(options, row, value, problem);
}

struct options default_options(enum subcommand subcommand)
{
    return (struct options){.subcommand = subcommand,

                            .run = {.max_delay_ns = 100 * MILLISECOND,
                                    .time_limit_ns = SECOND * 24 * 3600,

                                    .checks = true}};
}

char **read_options(struct options *options, char **words, char ***operands, size_t *operand_count)
{
    struct problem problem;

    for (; *words && strcmp(*words, "--") != 0; words++) {
        if ((*words)[0] != '-' && !operands)
            return words;
        if ((*words)[0] != '-') {
            APPEND(*operands, *operand_count, *words);
            continue;
        }

        char *name =
            text_of("%s", strcmp(*words, "-h") == 0 ? "help" : *words + strspn(*words, "-"));
        char *value = split_at(name, "=");
        const struct option_row *row = find_row(name, options->subcommand, &problem);
        char *next = row && row->value && !value && words[1] && strncmp(words[1], "--", 2) != 0
                         ? text_of("%s", *++words)
                         : NULL;

        if (!row || !apply(options, row, value ?: next, &problem))
            die("%s", problem.text);
        free(name);
        free(next);
    }
    return *words ? words + 1 : NULL;
}
