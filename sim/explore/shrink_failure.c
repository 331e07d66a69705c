#include "sim/explore/shrink_failure.h"

#include "sim/explore/judge.h"
#include "sim/explore/shrink.h"

struct candidate_runner {
    struct pool *pool;
    const char *cause;
    char *host; /* a cause may show on any host, but the example stays on its own */
};

static const char *host_of_failure(const struct outcome *outcome)
{
    return json_member_text(main_finding(&outcome->trial, outcome->result), "host");
}

static bool run_candidates(void *context, const struct trial *candidates, size_t count,
                           bool *reproduced)
{
    const struct candidate_runner *runner = context;
    struct outcome outcome;

    for (size_t i = 0; i < count && !pool_was_interrupted(runner->pool); i++)
        pool_start(runner->pool, &candidates[i], DETAIL_RESULT, i);
    while (pool_wait(runner->pool, &outcome)) {
        reproduced[outcome.tag] = outcome.cause && strcmp(outcome.cause, runner->cause) == 0 &&
                                  strcmp(host_of_failure(&outcome), runner->host) == 0;
        outcome_free(&outcome);
    }
    return !pool_was_interrupted(runner->pool);
}

/* Forces every non-default choice in the trace, except those that the user already forces. */
static void force_choices(struct trial *trial, const struct run_config *config,
                          struct trace_reader *reader)
{
    const struct event *event;
    struct errbuf err;

    trial_free(trial);
    trial->default_schedule = true;
    trial->strategy = (struct strategy){0};
    while (trace_read(reader, &event) == TRACE_EVENT) {
        struct choice_name name;

        if (event->kind == EVENT_choice && choice_name_read(event->text, &name, &err) &&
            !forced_find(&config->choices, name))
            APPEND(trial->choices, trial->choice_count,
                   (struct trial_choice){name, AS(choice, event)->value});
    }
}

struct trial shrink_failure(struct pool *pool, const struct run_config *config,
                            const struct trial *failing, const char *cause, uint64_t max_runs)
{
    struct trial trial = trial_copy(failing);
    struct outcome outcome = pool_run(pool, failing, DETAIL_TRACE);
    struct trace_reader *reader = outcome.result ? outcome_open_trace(&outcome) : NULL;

    if (!reader) {
        outcome_free(&outcome);
        return trial;
    }

    struct candidate_runner runner = {pool, cause, xasprintf("%s", host_of_failure(&outcome))};

    outcome_free(&outcome);
    /* Even without shrinking, a plan needs these: it cannot express all that the seed did. */
    force_choices(&trial, config, reader);
    trace_reader_close(reader);
    /* The whole run found nothing better than the crash, so what follows it need not run again. */
    trial.stops_at_crash = !run_has_steps(config) && starts_with(cause, "crash");
    if (max_runs)
        shrink(&trial, &(struct shrink_config){.run_candidates = run_candidates,
                                               .context = &runner,
                                               .jobs = pool_size(pool),
                                               .max_runs = max_runs,
                                               .max_delay_ns = config->max_delay_ns});
    free(runner.host);
    return trial;
}
