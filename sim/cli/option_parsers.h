/*
 * One function for each option in the table of options.c. It may change its value in place, and
 * must copy what it keeps. It returns false, with the reason, if the value is bad.
 */
#ifndef SIM_CLI_OPTION_PARSERS_H
#define SIM_CLI_OPTION_PARSERS_H

#include "sim/cli/options.h"

/* How many buffers --watch first covers. Watching is slow, and most misuse shows early. */
enum { FIRST_WATCH_BUDGET = 3000 };

/* Of --watch races: the traps of each process. They take about a second. */
enum { RACE_BUDGET = 40000 };

typedef bool option_parser(struct options *options, char *value, struct errbuf *err);

/* What is run. */
option_parser set_seed, set_backend, set_profile, add_setting, add_fault, add_plan, add_choice,
    add_daemon, set_hosts, add_yield_point, set_preempt, set_time_limit, set_wall_limit,
    set_max_delay, set_default_schedule, set_poison;

/* What is checked, and where the results go. */
option_parser set_checks, set_watch, set_notes, add_suppression, add_suppressions, set_trace,
    set_json, set_pcap, set_pcap_payload, set_prefix, set_out_dir, set_verify, set_aimed;

/* explore and replay. */
option_parser set_runs, set_first_seed, set_search_time, set_shrink_runs, set_max_failures,
    set_baseline, set_junit, set_jobs, add_fault_classes, set_yes, set_saved_plan, set_debug_host,
    set_stop;

/* show, export and scrub. */
option_parser set_json_lines, set_summary, set_errors_only, add_shown_hosts, set_shown_qp,
    add_shown_kinds, set_shown_events, set_format, set_output, add_hidden;

/* These print and exit. */
option_parser show_faults, show_checks, show_settings, show_help;

#endif
