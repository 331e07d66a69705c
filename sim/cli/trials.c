/* From the options to the runs that a search, or the steering of a replay, tries. */
#include "sim/cli/cli.h"

static struct options *given;

void take_trial(struct options *options, const struct trial *trial)
{
    struct errbuf err;

    for (char **line = trial_lines(trial); *line; line++)
        if (!take_plan_line(options, *line, split_at(*line, " "), &err))
            die("%s", err.text);
}

static int carry_out(const struct trial *trial, struct trial_files files)
{
    struct run_config *wanted = &given->run;

    take_trial(given, trial);
    for (size_t i = 0; i < wanted->rule_count; i++)
        wanted->rules[i].given |= BIT(KEY_OPTIONAL);
    wanted->recoverable = trial->trouble == TROUBLE_RECOVERABLE;
    wanted->calm_until_ns = trial->calm_until_ns;
    wanted->watch_budget = files.watches ? wanted->watch_budget : 0;
    wanted->json_fd = files.json_fd;
    wanted->trace_fd = files.trace_fd;
    wanted->only_failure_matters = !files.watches;
    wanted->pcap_fd = -1;
    wanted->debug_host = 0;
    return simulate(wanted);
}

void open_trials(struct options *options)
{
    given = options;
    prepare_run(options);
    options->search.run = &options->run;
    options->search.carry_out = carry_out;
    pool_open(&options->search);
}
