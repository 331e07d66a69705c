/* What each option does with its value, which it may take apart. options.c has their table. */
#ifndef SIM_CLI_READERS_H
#define SIM_CLI_READERS_H

#include "sim/cli/cli.h"

enum { FIRST_WATCH_BUDGET = 3000 };

typedef bool option_reader(struct options *options, char *value, struct errbuf *err);

option_reader set_seed, set_backend, set_profile, add_setting, add_fault, add_plan, add_choice,
    add_daemon, set_time_limit, set_wall_limit, set_max_delay, set_checks, set_calm, set_poison,
    set_watch, set_notes, add_suppression, add_suppressions, set_trace, set_json, set_pcap,
    set_runs, set_first_seed, set_search_time, set_jobs, add_troubles, set_folder, set_yes,
    set_json_lines, show_faults, show_checks, show_settings, show_help, set_prefix, set_summary,
    set_errors_only, add_shown_hosts, set_shown_qp, add_shown_kinds, set_shown_events, set_format,
    set_output, add_hidden, set_saved_plan, set_debug_host, set_stop, set_hosts, add_yield_point,
    set_preempt;

#endif
