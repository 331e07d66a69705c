#include "sim/cli/option_parsers.h"
#include "sim/fabric/profile.h"

#include <stdio.h>

#include "sim/cli/help.h"
#include "sim/explore/reports.h"
#include "traces/base/files.h"
#include "traces/checks/findings.h"
#include "traces/rules/plan.h"
#include "traces/scrub.h"

enum {
    /* Stops a plan that includes itself. */
    MAX_PLAN_DEPTH = 8,
    /* Each job holds three descriptors, and the usual limit is 1024. */
    MAX_JOBS = 256,
};

/* Half of what JSON can hold, so that the first seed plus the number of runs still fits. */
#define MAX_SEARCH_COUNT (INT64_MAX / 2)

bool set_seed(struct options *options, char *value, struct errbuf *err)
{
    return parse_number(value, 0, INT64_MAX, &options->config.seed, err);
}

bool set_backend(struct options *options, char *value, struct errbuf *err)
{
    const char *const names[] = {backend_names[BACKEND_SIM], backend_names[BACKEND_RXE],
                                 backend_names[BACKEND_DEVICE]};
    size_t index = 0;
    bool good = parse_name(value, NAME_TABLE(names), "backend", &index, err);

    options->config.backend = (enum backend)index;
    return good;
}

bool set_profile(struct options *options, char *value, struct errbuf *err)
{
    options->profile = xasprintf("%s", value);
    return setup_from_profile(&(struct host_setup){0}, value, err);
}

bool add_setting(struct options *options, char *value, struct errbuf *err)
{
    APPEND(options->settings, options->setting_count, xasprintf("%s", value));
    return strchr(value, '=') || set_error(err, "'%.80s' is not [hostN.]KEY=VALUE", value);
}

bool add_fault(struct options *options, char *value, struct errbuf *err)
{
    struct rule rule;

    if (options->config.rule_count == MAX_RULES)
        return set_error(err, "a run may have at most %d rules", MAX_RULES);
    if (!rule_parse(value, &rule, err))
        return false;
    APPEND(options->config.rules, options->config.rule_count, rule);
    return true;
}

bool add_plan(struct options *options, char *value, struct errbuf *err)
{
    if (++options->plan_depth > MAX_PLAN_DEPTH)
        return set_error(err, "plans name each other more than %d deep", MAX_PLAN_DEPTH);

    protect_file(value, "the plan");

    bool good = plan_read(value, apply_plan_line, options, err);

    options->plan_depth--;
    return good;
}

bool add_choice(struct options *options, char *value, struct errbuf *err)
{
    char *text = split_at(value, "=");
    struct choice_name name;
    uint64_t number;

    if (!text)
        return set_error(err, "'%.80s' is not NAME=VALUE", value);
    text = trim(text);
    /* A value with a unit (ns, us, ms or s) is a time. */
    if (!choice_name_read(trim(value), &name, err) ||
        !(strpbrk(text, "sS") ? parse_time(text, &number, err)
                              : parse_number(text, 0, INT64_MAX, &number, err)))
        return false;
    forced_add(&options->config.choices, name, number);
    return true;
}

bool add_daemon(struct options *options, char *value, struct errbuf *err)
{
    uint64_t host;

    if (!parse_host(value, &host, err))
        return false;
    APPEND(options->daemons, options->daemon_count, host);
    return true;
}

bool set_hosts(struct options *options, char *value, struct errbuf *err)
{
    return parse_number(value, 1, MAX_HOSTS, &options->min_hosts, err);
}

bool add_yield_point(struct options *options, char *value, struct errbuf *err)
{
    char *plus = strrchr(value, '+');
    char *colon = strrchr(value, ':');
    struct yield_point point = {0};

    if (!*value || plus == value || colon == value)
        return set_error(err, "'%.80s' is not FUNCTION, SOURCE:LINE or FILE+OFFSET", value);
    if (colon && colon[-1] != ':') {
        *colon = '\0';
        if (!parse_number(trim(colon + 1), 1, INT32_MAX, &point.line, err))
            return false;
        point.source = xasprintf("%s", trim(value));
    } else if (plus) {
        *plus = '\0';
        if (!parse_number(trim(plus + 1), 0, INT64_MAX, &point.offset, err))
            return false;
        point.module = xasprintf("%s", basename(trim(value)));
    } else {
        point.function = xasprintf("%s", trim(value));
    }
    APPEND(options->config.yield_points, options->config.yield_point_count, point);
    return true;
}

bool set_preempt(struct options *options, char *value, struct errbuf *err)
{
    return parse_on_off(value, &options->config.preempt, err);
}

static bool read_limit(const char *value, uint64_t *limit_ns, struct errbuf *err)
{
    return parse_time(value, limit_ns, err) && (*limit_ns || set_error(err, "a limit cannot be 0"));
}

bool set_time_limit(struct options *options, char *value, struct errbuf *err)
{
    return read_limit(value, &options->config.time_limit_ns, err);
}

bool set_wall_limit(struct options *options, char *value, struct errbuf *err)
{
    return read_limit(value, &options->config.wall_limit_ns, err);
}

bool set_max_delay(struct options *options, char *value, struct errbuf *err)
{
    return parse_time(value, &options->config.max_delay_ns, err);
}

bool set_checks(struct options *options, char *value, struct errbuf *err)
{
    return parse_on_off(value, &options->config.checks, err);
}

bool set_default_schedule(struct options *options, char *value, struct errbuf *err)
{
    return parse_on_off(value, &options->config.default_schedule, err);
}

bool set_poison(struct options *options, char *value, struct errbuf *err)
{
    return parse_on_off(value, &options->config.poison, err);
}

bool set_watch(struct options *options, char *value, struct errbuf *err)
{
    static const struct {
        const char *name;
        uint64_t budget, race_budget;
    } levels[] = {{"none", 0, 0},
                  {"first", FIRST_WATCH_BUDGET, 0},
                  {"all", UINT64_MAX, 0},
                  {"races", 0, RACE_BUDGET}};
    size_t level = 0;
    bool good = parse_name(value, NAME_TABLE(levels), "value", &level, err);

    options->config.watch_budget = levels[level].budget;
    options->config.race_budget = levels[level].race_budget;
    return good;
}

bool set_notes(struct options *options, char *value, struct errbuf *err)
{
    options->config.notes = true;
    return true;
}

bool add_suppression(struct options *options, char *value, struct errbuf *err)
{
    char *pattern = split_at(value, ":"), *name = trim(value);
    size_t kind = CHECKS;

    if (!pattern || !*(pattern = trim(pattern)))
        return set_error(err, "'%.80s' is not KIND:PATTERN", value);
    if (strcmp(name, "*") != 0 &&
        !parse_name(name, NAME_TABLE(check_kinds), "kind of finding", &kind, err))
        return false;
    APPEND(options->config.suppressions, options->config.suppression_count,
           (struct suppression){kind, xasprintf("%s", pattern)});
    return true;
}

static bool add_suppression_line(void *options, char *line, struct errbuf *err)
{
    return apply_plan_line(options, "suppress", line, err);
}

bool add_suppressions(struct options *options, char *value, struct errbuf *err)
{
    protect_file(value, "the list of suppressions");
    return lines_read(value, "list of suppressions", add_suppression_line, options, err);
}

bool set_trace(struct options *options, char *value, struct errbuf *err)
{
    options->config.trace_path = xasprintf("%s", value);
    return true;
}

bool set_json(struct options *options, char *value, struct errbuf *err)
{
    options->config.json_path = xasprintf("%s", value);
    return true;
}

bool set_pcap(struct options *options, char *value, struct errbuf *err)
{
    options->config.pcap_path = xasprintf("%s", value);
    return true;
}

bool set_pcap_payload(struct options *options, char *value, struct errbuf *err)
{
    options->config.pcap_payload = true;
    return true;
}

bool set_runs(struct options *options, char *value, struct errbuf *err)
{
    return parse_number(value, 1, MAX_SEARCH_COUNT, &options->search.runs, err);
}

bool set_first_seed(struct options *options, char *value, struct errbuf *err)
{
    return parse_number(value, 0, MAX_SEARCH_COUNT, &options->search.first_seed, err);
}

bool set_search_time(struct options *options, char *value, struct errbuf *err)
{
    /* Unlike other times, a bare number is accepted, and means seconds. */
    char *with_unit = xasprintf("%s%s", value, value[strspn(value, "0123456789.")] ? "" : "s");
    bool good = read_limit(with_unit, &options->search.time_ns, err);

    free(with_unit);
    return good;
}

bool set_shrink_runs(struct options *options, char *value, struct errbuf *err)
{
    return parse_number(value, 0, MAX_SEARCH_COUNT, &options->search.shrink_runs, err);
}

bool set_max_failures(struct options *options, char *value, struct errbuf *err)
{
    return parse_number(value, 1, MAX_SEARCH_COUNT, &options->search.max_causes, err);
}

bool set_baseline(struct options *options, char *value, struct errbuf *err)
{
    protect_file(value, "the baseline");
    options->search.baseline = search_result_read(value);
    return true;
}

bool set_junit(struct options *options, char *value, struct errbuf *err)
{
    options->junit_path = xasprintf("%s", value);
    return true;
}

bool set_jobs(struct options *options, char *value, struct errbuf *err)
{
    return parse_number(value, 1, MAX_JOBS, &options->search.jobs, err);
}

bool add_fault_classes(struct options *options, char *value, struct errbuf *err)
{
    size_t index = 0;

    for (char *word; (word = strsep(&value, ","));) {
        if (!parse_name(trim(word), NAME_TABLE(fault_class_names), "fault class", &index, err))
            return false;
        options->search.fault_classes |=
            index == FAULT_CLASSES ? BIT(FAULT_CLASSES) - 1 : BIT(index);
    }
    return true;
}

bool set_aimed(struct options *options, char *value, struct errbuf *err)
{
    return parse_on_off(value, &options->search.aimed, err);
}

bool set_out_dir(struct options *options, char *value, struct errbuf *err)
{
    options->out_dir = xasprintf("%s", value);
    return *value || set_error(err, "the name is empty");
}

bool set_verify(struct options *options, char *value, struct errbuf *err)
{
    options->verify = true;
    return true;
}

bool set_yes(struct options *options, char *value, struct errbuf *err)
{
    options->yes = true;
    return true;
}

bool set_json_lines(struct options *options, char *value, struct errbuf *err)
{
    options->json_lines = true;
    return true;
}

bool show_faults(struct options *options, char *value, struct errbuf *err)
{
    list_faults();
}

bool show_checks(struct options *options, char *value, struct errbuf *err)
{
    list_checks();
}

bool show_settings(struct options *options, char *value, struct errbuf *err)
{
    list_settings();
}

bool show_help(struct options *options, char *value, struct errbuf *err)
{
    print_help(options->subcommand);
}

bool set_prefix(struct options *options, char *value, struct errbuf *err)
{
    options->config.prefix = true;
    return true;
}

bool set_summary(struct options *options, char *value, struct errbuf *err)
{
    options->summary = true;
    return true;
}

bool set_errors_only(struct options *options, char *value, struct errbuf *err)
{
    options->filter.errors_only = true;
    return true;
}

bool add_shown_hosts(struct options *options, char *value, struct errbuf *err)
{
    uint64_t host;

    for (char *word; (word = strsep(&value, ","));) {
        if (!parse_host(trim(word), &host, err))
            return false;
        APPEND(options->filter.hosts, options->filter.host_count, host);
    }
    return true;
}

bool set_shown_qp(struct options *options, char *value, struct errbuf *err)
{
    options->filter.by_ordinal = strncasecmp(value, "0x", 2) != 0;
    return parse_number(value, 1, UINT32_MAX, &options->filter.qp, err);
}

bool add_shown_kinds(struct options *options, char *value, struct errbuf *err)
{
    size_t kind = 0;

    for (char *word; (word = strsep(&value, ","));) {
        if (!parse_name(trim(word), NAME_TABLE(event_rows), "kind of event", &kind, err))
            return false;
        options->filter.kinds[kind] = true;
    }
    options->filter.has_kinds = true;
    return true;
}

bool set_shown_events(struct options *options, char *value, struct errbuf *err)
{
    struct filter *filter = &options->filter;
    const char *last = split_at(value, "..") ?: value;

    return ((!*value && last != value) || parse_number(value, 1, INT64_MAX, &filter->first, err)) &&
           (!*last || parse_number(last, MAX(filter->first, 1), INT64_MAX, &filter->last, err));
}

bool set_format(struct options *options, char *value, struct errbuf *err)
{
    static const struct export_format *const exporters[] = {&pcap_format, &perfetto_format,
                                                            &html_format};
    const char *const names[] = {exporters[0]->name, exporters[1]->name, exporters[2]->name};
    size_t index = 0;
    bool good = parse_name(value, NAME_TABLE(names), "format", &index, err);

    options->exporter = exporters[index];
    return good;
}

bool set_output(struct options *options, char *value, struct errbuf *err)
{
    options->output_path = xasprintf("%s", value);
    return true;
}

bool add_hidden(struct options *options, char *value, struct errbuf *err)
{
    APPEND(options->hidden_names, options->hidden_name_count, xasprintf("%s", value));
    return true;
}

bool set_saved_plan(struct options *options, char *value, struct errbuf *err)
{
    options->saved_plan_path = xasprintf("%s", value);
    return true;
}

bool set_debug_host(struct options *options, char *value, struct errbuf *err)
{
    return parse_host(value, &options->config.debug_host, err);
}

bool set_stop(struct options *options, char *value, struct errbuf *err)
{
    options->stop_at = STOP_AT_FINDING;
    return strcasecmp(value, "finding") == 0 ||
           parse_number(value, 1, INT64_MAX, &options->stop_at, err);
}
