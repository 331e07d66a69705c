/*
 * The options. One table serves the command line, plan files, the plan in a trace, and the help.
 *
 * An option that affects the run's events is also kept as a line in `config.plan`, which goes into
 * traces and saved plans. The line uses the option's oldest name, so that any release can read it.
 */
#ifndef SIM_CLI_OPTIONS_H
#define SIM_CLI_OPTIONS_H

#include "sim/explore/explore.h"
#include "traces/export/export.h"
#include "traces/filter.h"

/* Where an option may be given: a bit for each subcommand, and one for a plan. */
enum subcommand {
    FOR_RUN = 1 << 0,
    FOR_REPLAY = 1 << 1,
    FOR_SHOW = 1 << 2,
    FOR_PLAN = 1 << 3,
    FOR_LAB = 1 << 4,
    FOR_DOCTOR = 1 << 5,
    FOR_CHECK = 1 << 6,
    FOR_EXPLORE = 1 << 7,
    FOR_EXPORT = 1 << 8,
    FOR_DIFF = 1 << 9,
    FOR_SCRUB = 1 << 10,
    FOR_SSH = 1 << 11,
    FOR_MERGE = 1 << 12,
};

/* For `stop_at`: the event of the first finding. */
#define STOP_AT_FINDING UINT64_MAX

struct options {
    enum subcommand subcommand;
    struct run_config config;
    struct search_config search;

    /* These go into `config` once the hosts are known; see complete_config(). */
    char *profile; /* NULL: not given */
    char **settings;
    size_t setting_count;
    char **likes; /* the values of --like */
    size_t like_count;
    uint64_t min_hosts;
    uint64_t *daemons; /* host numbers */
    size_t daemon_count;
    struct command *start_options; /* --after and --restart, by host */
    size_t start_option_count;

    char **hidden_names; /* for scrub */
    size_t hidden_name_count;
    struct filter filter;
    const struct export_format *exporter;
    char *output_path, *out_dir, *saved_plan_path, *junit_path;
    uint64_t stop_at; /* an event's number, or STOP_AT_FINDING; 0: none */
    bool yes, verify, json_lines, summary;
    unsigned plan_depth; /* how many plan files are being read, one within another */
};

struct options default_options(enum subcommand subcommand);

/*
 * Reads options up to "--" or the end, and dies on a bad one. Returns the words after "--", or
 * NULL. Other words are appended to `operands`; if that is NULL, the first of them ends the
 * options, and is returned with all that follow.
 */
char **read_options(struct options *options, char **words, char ***operands, size_t *operand_count);

/* Reads options and at least one path, and returns a new array of the paths. */
char **read_paths(struct options *options, char **words, size_t *count);

/* Both apply one line of a plan. A trace may come from anyone, so its lines may name no file. */
bool apply_plan_line(void *options, char *name, char *value, struct errbuf *err);
bool apply_trace_line(struct options *options, char *name, char *value, struct errbuf *err);

/* Calls `show` for each option that the subcommand's help lists. */
void options_list(enum subcommand subcommand,
                  void (*show)(const char *name, const char *value, const char *help));

#endif
