/* TRANSITIONAL: see transitional.h. */
#include "traces/checks/state.h"

static struct checks *instance;
static struct suppression *suppressions;
static size_t suppression_count;
static completion_reader *completed;

static void call_reader(const struct completed *wr, void *reader)
{
    (*(completion_reader **)reader)(wr);
}

/* Results may be asked for when no checks are open, and there are then no findings. */
static const struct checks *results(void)
{
    static const struct checks none;

    return instance ?: &none;
}

void checks_open(struct check_setup setup)
{
    completed = setup.completed;
    instance = checks_new((struct checks_config){.enabled = setup.on,
                                                 .simulated = setup.simulated,
                                                 .all_hosts = setup.whole,
                                                 .stacks = setup.stacks,
                                                 .on_wr_done = completed ? call_reader : NULL,
                                                 .data = &completed});
}

void checks_read(const struct event *event, uint64_t number)
{
    checks_add_event(instance, event, number);
}

bool checks_finish(void)
{
    if (!instance)
        return false;
    instance->config.suppressions = suppressions;
    instance->config.suppression_count = suppression_count;
    return checks_conclude(instance);
}

void checks_list_unfinished(completion_reader *each)
{
    checks_each_unfinished(instance, call_reader, &each);
}

void checks_close(void)
{
    if (instance)
        checks_free(instance);
    instance = NULL;
}

uint32_t checks_stack_of_post(uint32_t host, uint32_t qpn, bool receive, uint64_t index)
{
    return checks_post_stack(instance, host, qpn, receive, index);
}

bool checks_watch_was_cut(void)
{
    return checks_watch_exhausted(results());
}

void findings_suppress(size_t kind, const char *pattern)
{
    APPEND(suppressions, suppression_count, (struct suppression){kind, xasprintf("%s", pattern)});
}

bool findings_have_error(void)
{
    return checks_have_error(results());
}

const struct finding *findings_cause(void)
{
    return checks_cause(results());
}

void findings_print(FILE *out, struct stacks *stacks, bool with_notes)
{
    checks_print(results(), out, with_notes);
}

json_t *findings_json(struct stacks *stacks)
{
    return checks_json(results());
}

struct finding *const *findings_list(size_t *count, uint64_t *left_out)
{
    *left_out = results()->findings.left_out;
    return checks_findings(results(), count);
}

struct finding *report(struct finding *finding)
{
    return finding_report(instance, finding);
}
