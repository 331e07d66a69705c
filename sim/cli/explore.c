/* `rdmasim explore`: sets up a search from the options. */
#include "sim/cli/cli.h"
#include "sim/cli/outputs.h"
#include "sim/cli/run_setup.h"
#include "sim/cluster/step_source.h"
#include "sim/explore/save.h"
#include "sim/explore/shrink.h"

/* Shorter than for one run, since a program that spins forever costs this much for each seed. */
#define EXPLORE_WALL_LIMIT_NS (60 * SECOND)
#define SEED_NOT_GIVEN UINT64_MAX

/* Only the one saved run of each failure watches buffers, so it can afford to watch more. */
enum { WATCH_BUDGET_FACTOR = 20 };

/* Each run has a seed of its own, so a seed from --seed or a plan only says where they start. */
static void move_seed_to_search(struct run_config *config, struct search_config *search)
{
    size_t kept = 0;

    for (size_t i = 0; i < config->plan_lines; i++) {
        if (starts_with(config->plan[i], "seed ") || starts_with(config->plan[i], "calm "))
            free(config->plan[i]);
        else
            config->plan[kept++] = config->plan[i];
    }
    config->plan_lines = kept;
    if (search->first_seed == SEED_NOT_GIVEN)
        search->first_seed = config->seed;
    config->seed = 0;
    config->default_schedule = false;
}

int explore_main(char **words)
{
    struct options options = default_options(FOR_EXPLORE);
    struct run_config *config = &options.config;

    options.search = (struct search_config){.first_seed = SEED_NOT_GIVEN,
                                            .time_ns = NEVER,
                                            .aimed = true,
                                            .shrink_runs = DEFAULT_SHRINK_RUNS,
                                            .fault_classes = BIT(FAULT_CLASS_TIMING)};
    config->wall_limit_ns = EXPLORE_WALL_LIMIT_NS;
    config->watch_budget *= WATCH_BUDGET_FACTOR;
    add_commands(config, read_options(&options, words, NULL, NULL) ?: (char *[]){NULL});
    if (config->backend != BACKEND_SIM)
        die("explore needs the simulator, since only there does a seed give one run");
    if (config->pcap_path)
        die("--pcap: explore saves traces, and `rdmasim export --format pcap` makes a capture of "
            "one");
    if (config->steps_path && !is_repeatable_source(config->steps_path))
        die("--steps: every run needs them, so they must be in a regular file or come from a "
            "socket");
    move_seed_to_search(config, &options.search);
    complete_config(&options);
    /* A directory that the user named is checked now, and not after a long search. */
    if (options.out_dir)
        make_out_dir(options.out_dir);
    options.search.out_dir = options.out_dir ?: "rdmasim-failures";
    if (options.junit_path && config->json_path &&
        same_output(options.junit_path, config->json_path))
        die("--junit and --json name the same file");
    if (options.junit_path)
        options.search.junit = stage_report(options.junit_path, "--junit", 0666);
    open_outputs(config);
    exit(explore(config, &options.search));
}
