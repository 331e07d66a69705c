#include "sim/cli/readers.h"

#include <stdio.h>

#include "sim/core/choices.h"
#include "traces/checks/findings.h"
#include "traces/rules/plan.h"
#include "traces/scrub.h"

enum { MAX_PLAN_DEPTH = 8 };

bool set_seed(struct options *options, char *value, struct errbuf *err)
{
    return parse_number(value, 0, INT64_MAX, &options->run.seed, err);
}

bool set_backend(struct options *options, char *value, struct errbuf *err)
{
    const char *const names[] = {backend_names[BACKEND_SIM], backend_names[BACKEND_RXE],
                                 backend_names[BACKEND_DEVICE]};
    size_t index = 0;
    bool good = parse_name(value, NAME_TABLE(names), "backend", &index, err);

    options->run.backend = (enum backend)index;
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

    if (options->run.rule_count == MAX_RULES)
        return set_error(err, "a run may have at most %d rules", MAX_RULES);
    if (!rule_parse(value, &rule, err))
        return false;
    APPEND(options->run.rules, options->run.rule_count, rule);
    return true;
}

bool add_plan(struct options *options, char *value, struct errbuf *err)
{
    if (++options->plan_depth > MAX_PLAN_DEPTH)
        return set_error(err, "plans name each other more than %d deep", MAX_PLAN_DEPTH);

    bool good = plan_read(value, take_plan_line, options, err);

    options->plan_depth--;
    return good;
}

bool add_choice(struct options *options, char *value, struct errbuf *err)
{
    char *answer = split_at(value, "=");
    struct choice_name name;
    uint64_t number;

    if (!answer)
        return set_error(err, "'%.80s' is not NAME=VALUE", value);
    answer = trim(answer);
    if (!choice_name_read(trim(value), &name, err) ||
        !(strpbrk(answer, "sS") ? parse_time(answer, &number, err)
                                : parse_number(answer, 0, INT64_MAX, &number, err)))
        return false;
    forced_add(&options->run.choices, name, number);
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
    return parse_number(value, 1, MAX_HOSTS, &options->least_hosts, err);
}

bool add_yield_point(struct options *options, char *value, struct errbuf *err)
{
    char *plus = strrchr(value, '+');
    struct yield_point point = {0};

    if (!plus || plus == value)
        return set_error(err, "'%.80s' is not FILE+OFFSET, such as server+0x1a2f", value);
    *plus = '\0';
    if (!parse_number(trim(plus + 1), 0, INT64_MAX, &point.offset, err))
        return false;
    point.module = xasprintf("%s", basename(trim(value)));
    APPEND(options->run.yield_points, options->run.yield_point_count, point);
    return true;
}

bool set_preempt(struct options *options, char *value, struct errbuf *err)
{
    return parse_on_off(value, &options->run.preempt, err);
}

static bool read_limit(const char *value, uint64_t *limit_ns, struct errbuf *err)
{
    return parse_time(value, limit_ns, err) && (*limit_ns || set_error(err, "a limit cannot be 0"));
}

bool set_time_limit(struct options *options, char *value, struct errbuf *err)
{
    return read_limit(value, &options->run.time_limit_ns, err);
}

bool set_wall_limit(struct options *options, char *value, struct errbuf *err)
{
    return read_limit(value, &options->run.wall_limit_ns, err);
}

bool set_max_delay(struct options *options, char *value, struct errbuf *err)
{
    return parse_time(value, &options->run.max_delay_ns, err);
}

bool set_checks(struct options *options, char *value, struct errbuf *err)
{
    return parse_on_off(value, &options->run.checks, err);
}

bool set_calm(struct options *options, char *value, struct errbuf *err)
{
    return parse_on_off(value, &options->run.calm, err);
}

bool set_poison(struct options *options, char *value, struct errbuf *err)
{
    return parse_on_off(value, &options->run.poison, err);
}

bool set_watch(struct options *options, char *value, struct errbuf *err)
{
    static const struct {
        const char *name;
        uint64_t budget;
    } levels[] = {{"none", 0}, {"first", FIRST_WATCH_BUDGET}, {"all", UINT64_MAX}};
    size_t level = 0;
    bool good = parse_name(value, NAME_TABLE(levels), "value", &level, err);

    options->run.watch_budget = levels[level].budget;
    return good;
}

bool set_notes(struct options *options, char *value, struct errbuf *err)
{
    return options->run.notes = true;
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
    findings_suppress(kind, pattern);
    return true;
}

static bool take_suppression(void *options, char *line, struct errbuf *err)
{
    return take_plan_line(options, "suppress", line, err);
}

bool add_suppressions(struct options *options, char *value, struct errbuf *err)
{
    return lines_read(value, "list of suppressions", take_suppression, options, err);
}

bool set_trace(struct options *options, char *value, struct errbuf *err)
{
    options->run.trace_path = xasprintf("%s", value);
    return true;
}

bool set_json(struct options *options, char *value, struct errbuf *err)
{
    options->run.json_path = xasprintf("%s", value);
    return true;
}

bool set_pcap(struct options *options, char *value, struct errbuf *err)
{
    options->run.pcap_path = xasprintf("%s", value);
    return true;
}

bool set_runs(struct options *options, char *value, struct errbuf *err)
{
    return parse_number(value, 1, INT64_MAX / 2, &options->search.runs, err);
}

bool set_first_seed(struct options *options, char *value, struct errbuf *err)
{
    return parse_number(value, 0, INT64_MAX / 2, &options->search.first_seed, err);
}

bool set_search_time(struct options *options, char *value, struct errbuf *err)
{
    char *with_unit = xasprintf("%s%s", value, value[strspn(value, "0123456789.")] ? "" : "s");
    bool good = read_limit(with_unit, &options->search.time_ns, err);

    free(with_unit);
    return good;
}

bool set_jobs(struct options *options, char *value, struct errbuf *err)
{
    return parse_number(value, 1, 256, &options->search.jobs, err);
}

bool add_troubles(struct options *options, char *value, struct errbuf *err)
{
    static const char *const names[] = {[TROUBLE_RECOVERABLE] = "recoverable",
                                        [TROUBLE_FATAL] = "fatal",
                                        [TROUBLE_CALLS] = "calls",
                                        [TROUBLES] = "all"};
    size_t index = 0;

    for (char *word; (word = strsep(&value, ","));) {
        if (!parse_name(trim(word), NAME_TABLE(names), "class of trouble", &index, err))
            return false;
        options->search.troubles |= BIT(index) - (index == TROUBLES);
    }
    return true;
}

bool set_folder(struct options *options, char *value, struct errbuf *err)
{
    options->search.folder = xasprintf("%s", value);
    return *value || set_error(err, "the name is empty");
}

bool set_yes(struct options *options, char *value, struct errbuf *err)
{
    return options->yes = true;
}

bool set_json_lines(struct options *options, char *value, struct errbuf *err)
{
    return options->json_lines = true;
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
    return options->run.prefix = true;
}

bool set_summary(struct options *options, char *value, struct errbuf *err)
{
    return options->summary = true;
}

bool set_errors_only(struct options *options, char *value, struct errbuf *err)
{
    return options->filter.errors_only = true;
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

    for (char *word; (word = strsep(&value, ",")); options->filter.kinds[kind] = true)
        if (!parse_name(trim(word), NAME_TABLE(event_rows), "kind of event", &kind, err))
            return false;
    return options->filter.has_kinds = true;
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
    static const struct exporter *const exporters[] = {&pcap_exporter, &perfetto_exporter,
                                                       &html_exporter};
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
    scrub_learn_name(value);
    return true;
}

bool set_saved_plan(struct options *options, char *value, struct errbuf *err)
{
    options->plan_path = xasprintf("%s", value);
    return true;
}

bool set_debug_host(struct options *options, char *value, struct errbuf *err)
{
    return parse_host(value, &options->run.debug_host, err);
}

bool set_stop(struct options *options, char *value, struct errbuf *err)
{
    options->stop_at = AT_FINDING;
    return strcasecmp(value, "finding") == 0 ||
           parse_number(value, 1, INT64_MAX, &options->stop_at, err);
}
