/* The command line: options, and the subcommands. */
#ifndef SIM_CLI_CLI_H
#define SIM_CLI_CLI_H

#include "sim/explore/explore.h"
#include "traces/export/export.h"
#include "traces/filter.h"
#include "traces/merge.h"

enum subcommand {
    FOR_RUN = 1,
    FOR_REPLAY = 2,
    FOR_SHOW = 4,
    FOR_PLAN = 8,
    FOR_LAB = 16,
    FOR_DOCTOR = 32,
    FOR_CHECK = 64,
    FOR_EXPLORE = 128,
    FOR_EXPORT = 256,
    FOR_DIFF = 512,
    FOR_SCRUB = 1024,
    FOR_SSH = 2048,
};

#define AT_FINDING UINT64_MAX

/* What the options have said so far. */
struct options {
    enum subcommand subcommand;
    struct run_config run;
    struct search search;
    char *profile;   /* NULL: not given */
    char **settings; /* applied once the profile and the hosts are known */
    size_t setting_count;
    uint64_t least_hosts;
    uint64_t *daemons;
    size_t daemon_count;
    struct filter filter;
    const struct exporter *exporter;
    char *output_path, *plan_path;
    uint64_t stop_at; /* an event's number, or AT_FINDING; 0: none */
    bool yes, json_lines, summary;
    unsigned plan_depth;
};

struct options default_options(enum subcommand subcommand);

/*
 * Reads options up to "--" or the end, and dies on a bad one. Other words are operands, which for
 * `run` begin the commands. Returns the words after "--" (or those commands), or NULL.
 */
char **read_options(struct options *options, char **words, char ***operands, size_t *operand_count);
bool take_plan_line(void *options, char *name, char *value, struct errbuf *err);
bool take_recorded_line(struct options *options, char *name, char *value, struct errbuf *err);

void options_list(enum subcommand subcommand,
                  void (*show)(const char *name, const char *value, const char *help));

/* help.c and manual.c. In `more`, a line that is set in is an example. */
extern const struct page {
    enum subcommand subcommand; /* 0 after the last */
    const char *usage, *summary, *more;
} pages[];

_Noreturn void print_manual(void);
_Noreturn void print_help(enum subcommand subcommand);
_Noreturn void list_faults(void);
_Noreturn void list_settings(void);
_Noreturn void list_checks(void);

/* run.c */
void add_commands(struct options *options, char **words);
void prepare_run(struct options *options); /* dies unless it is sound */
void open_outputs(struct run_config *wanted);
int start_run(struct options *options);
int open_output(const char *path, const char *option); /* -1 for no path. It is not emptied yet */
void empty_file(int fd);
bool same_file(int a, int b);

/* backends.c */
void check_backend(const struct options *options);
int rerun_in_guest(const struct run_config *wanted);

int run_main(char **words);
int explore_main(char **words);
int replay_main(char **words);
int show_main(char **words);
int export_main(char **words);
int diff_main(char **words);
int scrub_main(char **words);
int check_main(char **words);
int lab_main(char **words);
int doctor_main(char **words);
int ssh_main(char **words);
int help_main(char **words);

/* traces.c: these die on what is not a trace. */
struct trace_reader *open_trace(const char *path);
bool trace_is_of(const struct trace_reader *reader, enum backend backend);
char **read_paths(struct options *options, char **words, size_t *count);
void open_merged(struct merge *merge, char **paths, size_t count);
void close_merged(struct merge *merge); /* and says which were cut short */

void require_files(char **paths, size_t count, const char *reader);               /* and no pipes */
int open_beside(const struct merge *merge, const char *path, const char *option); /* an output */
void refuse_overwriting(const struct options *options, const struct merge *merge);
struct check_setup check_setup_for(const struct merge *merge);
void open_checks(const struct merge *merge, completion_reader *completed);

/* diff.c: false if there is none. Unless `exactly`, faults and timing make none. */
struct side_of_diff {
    const char *name;
    char **paths;
    size_t count;
};

bool print_difference(FILE *out, const struct side_of_diff sides[2], bool exactly);

/* trials.c */
void open_trials(struct options *options);
void take_trial(struct options *options, const struct trial *trial);

/* replay.c, replay_real.c and stops.c */
char **recorded_words(const char *path, const json_t *commands);
void get_consent(const struct options *options);
bool report_changed_programs(char **paths, size_t count);
int replay_real(struct options *options, char **paths, size_t count, char **commands);
void find_stop(struct options *options, char **paths);

/* likeness.c */
size_t likeness_learn(struct merge *merge); /* returns how many hosts there are */
bool likeness_names_a_host(size_t host);
char **likeness_commands(void);
void likeness_shape(struct options *options);
void likeness_forget(void);

#endif
