/* `rdmasim explore`: from options to a search. */
#include <string.h>

#include "sim/cli/cli.h"

static struct options options;

/* Each trial has a seed of its own, so one that was given says where they begin. */
static void take_seed_out(void)
{
    struct run_config *wanted = &options.run;
    size_t kept = 0;

    for (size_t i = 0; i < wanted->plan_lines; i++)
        if (strncmp(wanted->plan[i], "seed ", 5) != 0 && strncmp(wanted->plan[i], "calm ", 5) != 0)
            wanted->plan[kept++] = wanted->plan[i];
    wanted->plan_lines = kept;
    if (options.search.first_seed == UINT64_MAX)
        options.search.first_seed = wanted->seed;
    wanted->seed = 0;
    wanted->calm = false;
}

int explore_main(char **words)
{
    options = default_options(FOR_EXPLORE);
    options.search = (struct search){
        .first_seed = UINT64_MAX, .time_ns = NEVER, .troubles = BIT(TROUBLE_TIMING)};
    options.run.wall_limit_ns = 60 * SECOND;
    options.run.watch_budget *= 20;
    add_commands(&options, read_options(&options, words, NULL, NULL) ?: (char *[]){NULL});
    if (options.run.backend != BACKEND_SIM)
        die("explore needs the simulator, since only there does a seed give one run");
    if (options.run.pcap_path)
        die("--pcap: explore saves traces, and `rdmasim export --format pcap` makes a capture of "
            "one");
    take_seed_out();
    open_trials(&options);
    if (options.search.folder)
        make_folder(options.search.folder);
    else
        options.search.folder = "rdmasim-failures";
    open_outputs(&options.run);
    return explore(&options.search);
}
