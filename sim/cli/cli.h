/* The command line: options, and the subcommands. */
#ifndef SIM_CLI_CLI_H
#define SIM_CLI_CLI_H

#include "sim/sched/run.h"

enum subcommand {
    FOR_RUN = 1,
    FOR_REPLAY = 2,
    FOR_SHOW = 4,
    FOR_PLAN = 8,
    FOR_LAB = 16,
    FOR_DOCTOR = 32
};

/* What the options have said so far. */
struct options {
    enum subcommand subcommand;
    struct run run;
    char *profile;   /* NULL: not given */
    char **settings; /* applied once the profile and the hosts are known */
    size_t setting_count;
    uint64_t *daemons;
    size_t daemon_count;
    bool yes, json_lines;
    unsigned plan_depth;
};

struct options default_options(enum subcommand subcommand);

/*
 * Reads options up to "--" or the end, and dies on a bad one. Other words are operands, which for
 * `run` begin the commands. Returns the words after "--" (or those commands), or NULL.
 */
char **read_options(struct options *options, char **words, char ***operands, size_t *operand_count);
bool take_plan_line(void *options, char *name, char *value, struct problem *problem);
bool take_recorded_line(struct options *options, char *name, char *value, struct problem *problem);

void print_options(enum subcommand subcommand);
_Noreturn void print_help(enum subcommand subcommand);
_Noreturn void list_faults(void);
_Noreturn void list_settings(void);

/* run.c */
void add_commands(struct options *options, char **words);
int start_run(struct options *options);

/* backends.c */
void check_backend(const struct options *options);
int rerun_in_guest(const struct run *wanted);

int run_main(char **words);
int replay_main(char **words);
int show_main(char **words);
int lab_main(char **words);
int doctor_main(char **words);

/* show.c: dies unless it is a trace. */
struct trace_reader *open_trace(const char *path);

#endif
