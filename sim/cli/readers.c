#include "sim/cli/readers.h"

#include <stdio.h>

#include "shim/faults/plan.h"
#include "sim/sched/choices.h"
#include "traces/checks/findings.h"
#include "traces/scrub.h"

enum { MAX_PLAN_DEPTH = 8 };

bool set_seed(struct options *options, char *value, struct problem *problem)
{
    return read_number(value, 0, INT64_MAX, &options->run.seed, problem);
}

bool set_backend(struct options *options, char *value, struct problem *problem)
{
    const char *const names[] = {backend_names[BACKEND_SIM], backend_names[BACKEND_RXE],
                                 backend_names[BACKEND_DEVICE]};
    size_t index = 0;
    bool good = read_word(value, WORDS(names), "backend", &index, problem);

    options->run.backend = (enum backend)index;
    return good;
}

bool set_profile(struct options *options, char *value, struct problem *problem)
{
    options->profile = text_of("%s", value);
    return setup_from_profile(&(struct setup){0}, value, problem);
}

bool add_setting(struct options *options, char *value, struct problem *problem)
{
    APPEND(options->settings, options->setting_count, text_of("%s", value));
    return strchr(value, '=') || complain(problem, "'%.80s' is not [hostN.]KEY=VALUE", value);
}

bool add_fault(struct options *options, char *value, struct problem *problem)
{
    struct rule rule;

    if (options->run.rule_count == MAX_RULES)
        return complain(problem, "a run may have at most %d rules", MAX_RULES);
    if (!rule_parse(value, &rule, problem))
        return false;
    APPEND(options->run.rules, options->run.rule_count, rule);
    return true;
}

bool add_plan(struct options *options, char *value, struct problem *problem)
{
    if (++options->plan_depth > MAX_PLAN_DEPTH)
        return complain(problem, "plans name each other more than %d deep", MAX_PLAN_DEPTH);

    bool good = plan_read(value, take_plan_line, options, problem);

    options->plan_depth--;
    return good;
}

bool add_choice(struct options *options, char *value, struct problem *problem)
{
    char *answer = split_at(value, "=");
    struct choice_name name;
    uint64_t number;

    if (!answer)
        return complain(problem, "'%.80s' is not NAME=VALUE", value);
    answer = trim(answer);
    if (!choice_name_read(trim(value), &name, problem) ||
        !(strpbrk(answer, "sS") ? read_time(answer, &number, problem)
                                : read_number(answer, 0, INT64_MAX, &number, problem)))
        return false;
    pinned_add(&options->run.choices, name, number);
    return true;
}

bool add_daemon(struct options *options, char *value, struct problem *problem)
{
    uint64_t host;

    if (!read_host_number(value, &host, problem))
        return false;
    APPEND(options->daemons, options->daemon_count, host);
    return true;
}

bool set_hosts(struct options *options, char *value, struct problem *problem)
{
    return read_number(value, 1, MAX_HOSTS, &options->least_hosts, problem);
}

bool add_yield_point(struct options *options, char *value, struct problem *problem)
{
    char *plus = strrchr(value, '+');
    struct yield_point point = {0};

    if (!plus || plus == value)
        return complain(problem, "'%.80s' is not FILE+OFFSET, such as server+0x1a2f", value);
    *plus = '\0';
    if (!read_number(trim(plus + 1), 0, INT64_MAX, &point.offset, problem))
        return false;
    point.module = text_of("%s", basename(trim(value)));
    APPEND(options->run.yield_points, options->run.yield_point_count, point);
    return true;
}

bool set_preempt(struct options *options, char *value, struct problem *problem)
{
    return read_switch(value, &options->run.preempt, problem);
}

static bool read_limit(const char *value, uint64_t *limit_ns, struct problem *problem)
{
    return read_time(value, limit_ns, problem) &&
           (*limit_ns || complain(problem, "a limit cannot be 0"));
}

bool set_time_limit(struct options *options, char *value, struct problem *problem)
{
    return read_limit(value, &options->run.time_limit_ns, problem);
}

bool set_wall_limit(struct options *options, char *value, struct problem *problem)
{
    return read_limit(value, &options->run.wall_limit_ns, problem);
}

bool set_max_delay(struct options *options, char *value, struct problem *problem)
{
    return read_time(value, &options->run.max_delay_ns, problem);
}

bool set_checks(struct options *options, char *value, struct problem *problem)
{
    return read_switch(value, &options->run.checks, problem);
}

bool set_calm(struct options *options, char *value, struct problem *problem)
{
    return read_switch(value, &options->run.calm, problem);
}

bool set_poison(struct options *options, char *value, struct problem *problem)
{
    return read_switch(value, &options->run.poison, problem);
}

bool set_watch(struct options *options, char *value, struct problem *problem)
{
    static const struct {
        const char *name;
        uint64_t budget;
    } levels[] = {{"none", 0}, {"first", FIRST_WATCH_BUDGET}, {"all", UINT64_MAX}};
    size_t level = 0;
    bool good = read_word(value, WORDS(levels), "value", &level, problem);

    options->run.watch_budget = levels[level].budget;
    return good;
}

bool set_notes(struct options *options, char *value, struct problem *problem)
{
    return options->run.notes = true;
}

bool add_suppression(struct options *options, char *value, struct problem *problem)
{
    char *pattern = split_at(value, ":"), *name = trim(value);
    size_t kind = CHECKS;

    if (!pattern || !*(pattern = trim(pattern)))
        return complain(problem, "'%.80s' is not KIND:PATTERN", value);
    if (strcmp(name, "*") != 0 &&
        !read_word(name, WORDS(check_kinds), "kind of finding", &kind, problem))
        return false;
    findings_suppress(kind, pattern);
    return true;
}

static bool take_suppression(void *options, char *line, struct problem *problem)
{
    return take_plan_line(options, "suppress", line, problem);
}

bool add_suppressions(struct options *options, char *value, struct problem *problem)
{
    return lines_read(value, "list of suppressions", take_suppression, options, problem);
}

bool set_trace(struct options *options, char *value, struct problem *problem)
{
    options->run.trace_path = text_of("%s", value);
    return true;
}

bool set_json(struct options *options, char *value, struct problem *problem)
{
    options->run.json_path = text_of("%s", value);
    return true;
}

bool set_pcap(struct options *options, char *value, struct problem *problem)
{
    options->run.pcap_path = text_of("%s", value);
    return true;
}

bool set_runs(struct options *options, char *value, struct problem *problem)
{
    return read_number(value, 1, INT64_MAX / 2, &options->search.runs, problem);
}

bool set_first_seed(struct options *options, char *value, struct problem *problem)
{
    return read_number(value, 0, INT64_MAX / 2, &options->search.first_seed, problem);
}

bool set_search_time(struct options *options, char *value, struct problem *problem)
{
    char *with_unit = text_of("%s%s", value, value[strspn(value, "0123456789.")] ? "" : "s");
    bool good = read_limit(with_unit, &options->search.time_ns, problem);

    free(with_unit);
    return good;
}

bool set_jobs(struct options *options, char *value, struct problem *problem)
{
    return read_number(value, 1, 256, &options->search.jobs, problem);
}

bool add_troubles(struct options *options, char *value, struct problem *problem)
{
    static const char *const names[] = {[TROUBLE_RECOVERABLE] = "recoverable",
                                        [TROUBLE_FATAL] = "fatal",
                                        [TROUBLE_CALLS] = "calls",
                                        [TROUBLES] = "all"};
    size_t index = 0;

    for (char *word; (word = strsep(&value, ","));) {
        if (!read_word(trim(word), WORDS(names), "class of trouble", &index, problem))
            return false;
        options->search.troubles |= BIT(index) - (index == TROUBLES);
    }
    return true;
}

bool set_folder(struct options *options, char *value, struct problem *problem)
{
    options->search.folder = text_of("%s", value);
    return *value || complain(problem, "the name is empty");
}

bool set_yes(struct options *options, char *value, struct problem *problem)
{
    return options->yes = true;
}

bool set_json_lines(struct options *options, char *value, struct problem *problem)
{
    return options->json_lines = true;
}

bool show_faults(struct options *options, char *value, struct problem *problem)
{
    list_faults();
}

bool show_checks(struct options *options, char *value, struct problem *problem)
{
    list_checks();
}

bool show_settings(struct options *options, char *value, struct problem *problem)
{
    list_settings();
}

bool show_help(struct options *options, char *value, struct problem *problem)
{
    print_help(options->subcommand);
}

bool set_prefix(struct options *options, char *value, struct problem *problem)
{
    return options->run.prefix = true;
}

bool set_summary(struct options *options, char *value, struct problem *problem)
{
    return options->summary = true;
}

bool set_errors_only(struct options *options, char *value, struct problem *problem)
{
    return options->filter.errors_only = true;
}

bool add_shown_hosts(struct options *options, char *value, struct problem *problem)
{
    uint64_t host;

    for (char *word; (word = strsep(&value, ","));) {
        if (!read_host_number(trim(word), &host, problem))
            return false;
        APPEND(options->filter.hosts, options->filter.host_count, host);
    }
    return true;
}

bool set_shown_qp(struct options *options, char *value, struct problem *problem)
{
    options->filter.by_ordinal = strncasecmp(value, "0x", 2) != 0;
    return read_number(value, 1, UINT32_MAX, &options->filter.qp, problem);
}

bool add_shown_kinds(struct options *options, char *value, struct problem *problem)
{
    size_t kind = 0;

    for (char *word; (word = strsep(&value, ",")); options->filter.kinds[kind] = true)
        if (!read_word(trim(word), WORDS(event_rows), "kind of event", &kind, problem))
            return false;
    return options->filter.has_kinds = true;
}

bool set_shown_events(struct options *options, char *value, struct problem *problem)
{
    struct filter *filter = &options->filter;
    const char *last = split_at(value, "..") ?: value;

    return ((!*value && last != value) ||
            read_number(value, 1, INT64_MAX, &filter->first, problem)) &&
           (!*last || read_number(last, MAX(filter->first, 1), INT64_MAX, &filter->last, problem));
}

bool set_format(struct options *options, char *value, struct problem *problem)
{
    static const struct exporter *const exporters[] = {&pcap_exporter, &perfetto_exporter,
                                                       &html_exporter};
    const char *const names[] = {exporters[0]->name, exporters[1]->name, exporters[2]->name};
    size_t index = 0;
    bool good = read_word(value, WORDS(names), "format", &index, problem);

    options->exporter = exporters[index];
    return good;
}

bool set_output(struct options *options, char *value, struct problem *problem)
{
    options->output_path = text_of("%s", value);
    return true;
}

bool add_hidden(struct options *options, char *value, struct problem *problem)
{
    scrub_learn_name(value);
    return true;
}

bool set_saved_plan(struct options *options, char *value, struct problem *problem)
{
    options->plan_path = text_of("%s", value);
    return true;
}

bool set_debug_host(struct options *options, char *value, struct problem *problem)
{
    return read_host_number(value, &options->run.debug_host, problem);
}

bool set_stop(struct options *options, char *value, struct problem *problem)
{
    options->stop_at = AT_FINDING;
    return strcasecmp(value, "finding") == 0 ||
           read_number(value, 1, INT64_MAX, &options->stop_at, problem);
}
