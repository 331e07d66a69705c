/*
 * The steps of a cluster test. One is under way at a time. It begins at once, and is done when its
 * condition holds; the driver then gets a reply, with all that the commands have printed meanwhile.
 *
 * Each step is journalled before it acts, and nothing that the driver does between steps reaches
 * the run. So the recorded steps give the same run again, with no driver.
 */
#include <inttypes.h>
#include <sys/stat.h>

#include "sim/cluster/state.h"
#include "sim/core/journal.h"
#include "sim/core/rules.h"
#include "sim/os/program.h"
#include "sim/os/workdirs.h"
#include "traces/print.h"

/* False, with the reason, for a step that is wrong. Nothing may have changed then. */
typedef bool step_handler(struct cluster *cluster, const json_t *step, struct errbuf *err);

static bool at_once(struct cluster *cluster)
{
    return true;
}

static bool get_number(const json_t *step, const char *key, uint64_t max, uint64_t *value,
                       struct errbuf *err)
{
    const json_t *member = json_object_get(step, key);

    *value = (uint64_t)json_integer_value(member);
    return (*value >= 1 && *value <= max) ||
           set_error(err, "'%s' must be a number from 1 to %" PRIu64, key, max);
}

static bool get_text(const json_t *step, const char *key, const char **text, struct errbuf *err)
{
    *text = json_string_value(json_object_get(step, key));
    return *text || set_error(err, "'%s' must be a string", key);
}

/* A new array that ends in NULL. */
static bool get_words(const json_t *step, const char *key, char ***words, struct errbuf *err)
{
    const json_t *array = json_object_get(step, key);

    *words = xzalloc((json_array_size(array) + 1) * sizeof(char *));
    for (size_t i = 0; i < json_array_size(array); i++) {
        const char *word = json_string_value(json_array_get(array, i));

        if (!word)
            return set_error(err, "'%s' must hold only strings", key);
        (*words)[i] = xasprintf("%s", word);
    }
    return !array || json_is_array(array) || set_error(err, "'%s' must be a list", key);
}

static bool get_host(const struct cluster *cluster, const json_t *step, struct host **host,
                     struct errbuf *err)
{
    uint64_t number;

    if (!get_number(step, "host", cluster->run->config->host_count, &number, err))
        return false;
    *host = run_host(cluster->run, (uint32_t)number);
    return true;
}

static bool get_execution(struct cluster *cluster, const json_t *step, struct errbuf *err)
{
    const json_t *number = json_object_get(step, "process");

    cluster->step.execution = execution_at(cluster->run, (uint64_t)json_integer_value(number));
    return cluster->step.execution || set_error(err, "'process' names none that was started");
}

/* Arms the timeout for the time under that key, or else for the default. */
static bool arm_timeout(struct cluster *cluster, const json_t *step, const char *key,
                        uint64_t span_ns, struct errbuf *err)
{
    const json_t *member = json_object_get(step, key);
    const char *text;

    if (member && !json_is_null(member) &&
        !(get_text(step, key, &text, err) && parse_time(text, &span_ns, err)))
        return false;
    cluster_set_timeout(cluster, time_after(now(cluster->run), span_ns));
    return true;
}

static bool is_directory(const char *path)
{
    struct stat status;

    return !stat(path, &status) && S_ISDIR(status.st_mode);
}

/* With a directory of its own, a relative path starts there, as in Python's subprocess. */
static char *find_program(const struct host *host, const char *name, const char *directory,
                          struct errbuf *err)
{
    char *base = NULL, *path = NULL;

    if (directory) {
        char *joined = xasprintf("%s/%s", directory[0] == '/' ? "" : workdir_of(host) ?: ".", directory);

        base = is_directory(joined) ? realpath(joined, NULL) : NULL;
        free(joined);
        if (!base) {
            set_error(err, "there is no directory %s", directory);
            return NULL;
        }
    }
    if (base && name[0] != '/' && strchr(name, '/'))
        name = path = xasprintf("%s/%s", base, name);

    char *found = program_find(name, err);

    free(base);
    free(path);
    if (found && program_check(found, found, err))
        return found;
    free(found);
    return NULL;
}

static bool has_started(struct cluster *cluster)
{
    return cluster->step.execution->ended ||
           cluster->ops->at_rest(cluster->backend, cluster->step.execution);
}

static bool step_start(struct cluster *cluster, const json_t *step, struct errbuf *err)
{
    const char *directory = json_string_value(json_object_get(step, "cwd"));
    bool waits = !json_is_false(json_object_get(step, "wait"));
    char **argv, **variables, *path;
    struct host *host;

    if (!get_host(cluster, step, &host, err) || !get_words(step, "command", &argv, err) ||
        !get_words(step, "env", &variables, err))
        return false;
    if (!argv[0])
        return set_error(err, "the command is empty");
    if (host->lost)
        return set_error(err, "host%u is lost; reboot it first", host->number);
    if (!(path = find_program(host, argv[0], directory, err)))
        return false;

    struct execution *execution = cluster->step.execution = execution_new(host, path, argv);

    execution->variables = variables;
    execution->directory = directory ? xasprintf("%s", directory) : NULL;
    execution->captures = true;
    host->ended = host->kill_injected = false;
    cluster->ops->launch(cluster->backend, execution);
    cluster->ops->begin_wait(cluster->backend, waits);
    json_object_set_new(cluster->step.reply, "process", json_integer(execution->number));
    cluster->step.is_done = waits ? has_started : at_once;
    return true;
}

static bool has_ended(struct cluster *cluster)
{
    struct execution *execution = cluster->step.execution;

    /* The driver now sees the exit status, so it is the driver's to judge. */
    execution->may_fail |= execution->ended;
    return execution->ended || cluster_timed_out(cluster);
}

static bool step_wait(struct cluster *cluster, const json_t *step, struct errbuf *err)
{
    cluster->step.is_done = has_ended;
    return get_execution(cluster, step, err) && arm_timeout(cluster, step, "timeout", NEVER, err);
}

static bool has_printed(struct cluster *cluster)
{
    const struct execution *execution = cluster->step.execution;

    return execution->output[0].length || execution->output[1].length || execution->ended ||
           cluster_timed_out(cluster);
}

static bool step_read(struct cluster *cluster, const json_t *step, struct errbuf *err)
{
    cluster->step.is_done = has_printed;
    return get_execution(cluster, step, err) && arm_timeout(cluster, step, "timeout", NEVER, err);
}

static bool has_slept(struct cluster *cluster)
{
    return cluster_timed_out(cluster);
}

static bool step_sleep(struct cluster *cluster, const json_t *step, struct errbuf *err)
{
    const char *time;

    cluster->step.is_done = has_slept;
    return get_text(step, "time", &time, err) && arm_timeout(cluster, step, "time", 0, err);
}

static bool send_signal(struct cluster *cluster, int signal, bool all, struct errbuf *err)
{
    cluster->disturbed = true;
    return cluster_signal(cluster, cluster->step.execution, signal, all, err);
}

static bool step_signal(struct cluster *cluster, const json_t *step, struct errbuf *err)
{
    uint64_t signal;

    cluster->step.is_done = at_once;
    return get_execution(cluster, step, err) &&
           get_number(step, "signal", NSIG - 1, &signal, err) &&
           send_signal(cluster, (int)signal, false, err);
}

/* Kills what is left when the time is up. */
static bool is_gone(struct cluster *cluster)
{
    struct execution *execution = cluster->step.execution;
    struct errbuf err;

    if (cluster_timed_out(cluster)) {
        cluster_set_timeout(cluster, NEVER);
        send_signal(cluster, SIGKILL, true, &err);
    }
    return execution->ended && !cluster->ops->has_processes(cluster->backend, execution);
}

static bool step_stop(struct cluster *cluster, const json_t *step, struct errbuf *err)
{
    cluster->step.is_done = is_gone;
    return get_execution(cluster, step, err) &&
           arm_timeout(cluster, step, "timeout", STOP_GRACE_NS, err) &&
           send_signal(cluster, SIGTERM, true, err);
}

static bool step_kill(struct cluster *cluster, const json_t *step, struct errbuf *err)
{
    cluster->step.is_done = is_gone;
    return get_execution(cluster, step, err) && send_signal(cluster, SIGKILL, true, err);
}

/* A fault on a host takes effect by a timer, so the step waits for one that is armed after it. */
static void await_effect(struct cluster *cluster)
{
    cluster->ops->rules_changed(cluster->backend);
    cluster_set_timeout(cluster, now(cluster->run));
    cluster->step.is_done = has_slept;
}

static bool step_fault(struct cluster *cluster, const json_t *step, struct errbuf *err)
{
    struct run *run = cluster->run;
    const struct rule *added;
    const char *text;
    struct rule rule;

    if (!get_text(step, "rule", &text, err) || !rule_parse(text, &rule, err) ||
        !rule_works_on(&rule, run->config->backend, err))
        return false;
    if (MAX(rule.host, rule.to) > run->config->host_count)
        return set_error(err, "the rule names a host after the last, host%u",
                         run->config->host_count);
    if (!cluster->ops->accepts_change(cluster->backend, &rule, err) ||
        !(added = rules_add(run, rule, err)))
        return false;
    cluster->disturbed = true;
    json_object_set_new(cluster->step.reply, "fault", json_integer(added - run->config->rules + 1));
    await_effect(cluster);
    return true;
}

static bool step_heal(struct cluster *cluster, const json_t *step, struct errbuf *err)
{
    const struct run_config *config = cluster->run->config;
    uint64_t number;

    if (!get_number(step, "fault", config->rule_count, &number, err) ||
        !cluster->ops->accepts_change(cluster->backend, &config->rules[number - 1], err) ||
        !rules_end(cluster->run, &config->rules[number - 1], err))
        return false;
    await_effect(cluster);
    return true;
}

static bool step_boot(struct cluster *cluster, const json_t *step, struct errbuf *err)
{
    struct host *host;

    if (!get_host(cluster, step, &host, err))
        return false;
    if (!host->lost)
        return set_error(err, "host%u is not lost", host->number);
    cluster_revive(cluster, host);
    await_effect(cluster);
    return true;
}

static bool step_fail(struct cluster *cluster, const json_t *step, struct errbuf *err)
{
    const char *location, *message = json_string_value(json_object_get(step, "message"));

    if (!get_text(step, "at", &location, err))
        return false;
    cluster->step.is_done = at_once;
    if (cluster->run->config->changed) {
        log_msg(
            "the test failed here in the recording. A replay only repeats its steps, so run the "
            "test itself to judge the changed program");
        return true;
    }
    journal(cluster->run, EVENT(step_failed, message ?: location));
    result_step_failed(cluster->run, location);
    return true;
}

static const struct {
    const char *name;
    step_handler *begin;
} step_kinds[] = {
    {"start", step_start},   {"wait", step_wait}, {"read", step_read}, {"sleep", step_sleep},
    {"signal", step_signal}, {"stop", step_stop}, {"kill", step_kill}, {"fault", step_fault},
    {"heal", step_heal},     {"boot", step_boot}, {"fail", step_fail},
};

static void begin(struct cluster *cluster, json_t *step)
{
    const char *name;
    struct errbuf err;
    size_t kind = 0;

    cluster->step = (struct active_step){.reply = json_object()};
    step_journal(cluster->run, ++cluster->step_count, step);
    cluster->ops->begin_wait(cluster->backend, false);
    if (get_text(step, "step", &name, &err) &&
        parse_name(name, NAME_TABLE(step_kinds), "kind of step", &kind, &err) &&
        step_kinds[kind].begin(cluster, step, &err))
        return;
    /* A driver may have caught the mistake and gone on, so a replay goes on too. */
    if (cluster->run->config->recorded)
        log_msg("step %" PRIu64 " was refused: %s", cluster->step_count, err.text);
    else if (!step_source_has_driver(cluster->source))
        die("--steps: step %" PRIu64 ": %s", cluster->step_count, err.text);
    json_object_set_new(cluster->step.reply, "error", json_escaped(err.text));
    cluster->step.is_done = at_once;
}

/* Output is any bytes, and JSON holds only text. So each byte becomes the character of that number.
 */
static json_t *take_output(struct captured *output)
{
    char *utf8 = xzalloc(2 * output->length), *end = utf8;

    for (size_t i = 0; i < output->length; i++) {
        uint8_t byte = (uint8_t)output->bytes[i];

        if (byte >= 0x80)
            *end++ = (char)(0xc0 | byte >> 6);
        *end++ = (char)(byte >= 0x80 ? 0x80 | (byte & 0x3f) : byte);
    }

    json_t *text = json_stringn(utf8, (size_t)(end - utf8));

    output->length = 0;
    free(utf8);
    return text;
}

/* The executions that have printed or ended since the last reply. */
static json_t *take_news(struct cluster *cluster)
{
    json_t *news = json_array();

    EACH_EXECUTION (it, cluster->run) {
        if (it->number > cluster->known_count)
            APPEND(cluster->end_reported, cluster->known_count, false);

        bool *end_reported = &cluster->end_reported[it->number - 1];

        if (!it->output[0].length && !it->output[1].length && it->ended == *end_reported)
            continue;
        *end_reported = it->ended;
        json_array_append_new(
            news,
            json_pack("{si sb so so so so}", "process", (int)it->number, "ended", it->ended, "exit",
                      it->exit_status >= 0 ? json_integer(it->exit_status) : json_null(), "signal",
                      it->exit_signal ? json_integer(it->exit_signal) : json_null(), "stdout",
                      take_output(&it->output[0]), "stderr", take_output(&it->output[1])));
    }
    return news;
}

static void reply(struct cluster *cluster, json_t *members, bool over)
{
    json_object_update_new(members, json_pack("{sI so sb so}", "time_ns",
                                              (json_int_t)now(cluster->run), "deadline_ns",
                                              cluster->timeout_ns > INT64_MAX
                                                  ? json_null()
                                                  : json_integer((json_int_t)cluster->timeout_ns),
                                              "over", over, "processes", take_news(cluster)));
    step_source_reply(cluster->source, members);
    json_decref(members);
}

bool steps_advance(struct cluster *cluster)
{
    for (json_t *step;;) {
        if (cluster->step.is_done) {
            cluster->ops->take_in_news(cluster->backend);
            if (!cluster->step.is_done(cluster))
                return true;
            reply(cluster, cluster->step.reply, false);
            cluster->step = (struct active_step){0};
            cluster_set_timeout(cluster, NEVER);
        }

        enum step_arrival arrival =
            step_source_next(cluster->source, !cluster->ops->real_time, &step);

        if (arrival != STEP_ARRIVED)
            return arrival == STEP_NOT_YET;
        begin(cluster, step);
        json_decref(step);
    }
}

void steps_judge_exits(struct cluster *cluster)
{
    EACH_EXECUTION (execution, cluster->run) {
        if (execution->exit_status <= 0 || execution->may_fail)
            continue;
        log_msg("no step waited for command %u, so its exit status counts", execution->number);
        result_host_ended(execution->host, execution->exit_status, 0);
    }
}

void steps_finish(struct cluster *cluster)
{
    if (!cluster->step_count)
        log_msg("there were no steps, so nothing ran");
    json_decref(cluster->step.reply);
    cluster->step = (struct active_step){0};
    reply(cluster, json_object(), true);
}
