#include "sim/core/result.h"

#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

#include "sim/core/choices.h"
#include "sim/core/journal.h"
#include "sim/core/rules.h"
#include "traces/checks/checks.h"
#include "traces/print.h"

enum { EXIT_BY_SIGNAL = 128 }; /* plus the signal's number, as a shell has it */

enum { MAX_HOSTS_SHOWN = 3 }; /* with their last lines, so that a finding still fits the screen */

static const char *const verdict_names[] = {
#define X(id, name) name,
    VERDICTS(X)
#undef X
};

struct result {
    enum verdict verdict;
    bool stopped;
    int stop_signal;
    const char **reasons; /* why the run is not replayable */
    size_t reason_count;
    char *pass_note;
    char *failed_step; /* where in the test; or NULL */
};

struct result *result_new(void)
{
    return NEW(struct result);
}

void result_free(struct result *result)
{
    free(result->reasons);
    free(result->pass_note);
    free(result->failed_step);
    free(result);
}

void result_judge(struct run *run, enum verdict verdict)
{
    if (run->result->verdict != VERDICT_PASS)
        return;
    run->result->verdict = verdict;
    run->result->stopped |= verdict == VERDICT_CRASH && run->config->stops_at_crash;
    EACH_HOST (host, run)
        host->lines_at_failure = host->last_lines;
}

enum verdict result_verdict(const struct run *run)
{
    return run->result->verdict;
}

void result_host_ended(struct host *host, int status, int signal)
{
    bool injected = host->kill_injected && signal == SIGKILL;

    host->ended = true;
    host->exit_status = status;
    host->exit_signal = signal;
    if (signal)
        log_msg("host%u was killed by SIG%s", host->number, sigabbrev_np(signal) ?: "RT");
    else if (status)
        log_msg("host%u exited with status %d", host->number, status);
    journal_at(host, EVENT(host_ended, NULL, .exit = (uint64_t)MAX(status, 0),
                           .signal = (uint64_t)signal, .injected = injected));
    if ((signal || status) && !injected)
        result_judge(host->run, signal ? VERDICT_CRASH : VERDICT_FAIL);
}

void result_step_failed(struct run *run, const char *location)
{
    if (!run->result->failed_step)
        run->result->failed_step = xasprintf("%s", location);
    result_judge(run, VERDICT_FAIL);
}

void result_not_replayable(struct run *run, const char *why)
{
    struct result *result = run->result;

    for (size_t i = 0; i < result->reason_count; i++)
        if (strcmp(result->reasons[i], why) == 0)
            return;
    APPEND(result->reasons, result->reason_count, why);
}

void result_note_if_passed(struct run *run, char *line)
{
    assert(!run->result->pass_note);
    run->result->pass_note = line;
}

void result_stop(struct run *run, enum verdict verdict)
{
    result_judge(run, verdict);
    run->result->stopped = true;
}

void result_stop_on_signal(struct run *run, int signal)
{
    run->result->stop_signal = signal;
    result_not_replayable(run, "it was interrupted");
    result_stop(run, VERDICT_FAIL);
}

bool result_was_signalled(const struct run *run)
{
    return run->result->stop_signal;
}

bool result_stopped(const struct run *run)
{
    return run->result->stopped;
}

/* Finding source lines takes a good part of a short run, so a search skips it where it can. */
static bool needs_report(const struct run *run)
{
    return !run->config->only_failure_matters || run->result->verdict != VERDICT_PASS ||
           run->has_dma_race;
}

static json_t *result_json(const struct run *run, const char *digest)
{
    const struct run_config *config = run->config;
    json_t *hosts = json_array(), *faults = json_array();

    EACH_HOST (host, run)
        json_array_append_new(
            hosts,
            json_pack("{so so so}", "name", json_sprintf("host%u", host->number), "exit",
                      host->exit_status >= 0 ? json_integer(host->exit_status) : json_null(),
                      "signal", host->exit_signal ? json_integer(host->exit_signal) : json_null()));
    for (const struct rule *rule = config->rules; rule < config->rules + config->rule_count; rule++)
        json_array_append_new(faults, json_pack("{so sI}", "rule", json_escaped(rule->text),
                                                "fired", (json_int_t)rule_firings(run, rule)));

    json_t *json = json_pack(
        "{ss sI ss sb sI sI so so so}", "verdict", verdict_names[run->result->verdict], "seed",
        (json_int_t)config->seed, "digest", digest, "replayable", !run->result->reason_count,
        "virtual_ns", (json_int_t)(config->backend == BACKEND_SIM ? now(run) : 0), "wall_ns",
        (json_int_t)wall_ns(run), "hosts", hosts, "faults", faults, "findings",
        needs_report(run) ? checks_json(journal_checks(run)) : json_array());

    json_object_set_new(json, "ineffective_choices", choices_ineffective(run));
    if (run->result->failed_step)
        json_object_set_new(json, "failed_step", json_escaped(run->result->failed_step));
    return json;
}

static void print_ineffective_choices(const struct run *run)
{
    enum { MAX_NAMED = 5 }; /* a plan that was never shrunk may have hundreds */
    json_t *list = choices_ineffective(run), *entry;
    size_t index;

    json_array_foreach (list, index, entry)
        if (index < MAX_NAMED)
            log_msg("warning: %s", json_string_value(json_object_get(entry, "message")));
    if (json_array_size(list) > MAX_NAMED)
        log_msg("warning: so it is with %zu more forced choices",
                json_array_size(list) - MAX_NAMED);
    json_decref(list);
}

static void print_unused_yield_point(const struct yield_point *point)
{
    if (point->function)
        log_msg("--yield-at: no process had a loop in a function named %s", point->function);
    else if (point->source)
        log_msg("--yield-at: no process had a loop at %s:%" PRIu64 "; a line needs a build with -g",
                point->source, point->line);
    else if (point->loaded)
        log_msg("--yield-at: the offset is outside the code of %s", point->module);
    else
        log_msg("--yield-at: no process loaded a file named %s", point->module);
}

/* What the options asked for that did, or did not, come about. */
static void print_options_used(const struct run *run)
{
    const struct run_config *config = run->config;

    for (size_t i = 0; i < config->rule_count; i++) {
        uint64_t firings = rule_firings(run, &config->rules[i]);

        if (firings)
            log_msg("injected: %s (fired %" PRIu64 " time%s)", config->rules[i].text, firings,
                    firings == 1 ? "" : "s");
    }
    print_ineffective_choices(run);
    for (size_t i = 0; i < config->yield_point_count; i++)
        if (!config->yield_points[i].planted)
            print_unused_yield_point(&config->yield_points[i]);
}

/* SIGKILL and SIGTERM are how a fault, or the end of the run, stops a host. */
static bool has_failed(const struct host *host)
{
    return host->exit_status > 0 ||
           (host->exit_signal && host->exit_signal != SIGKILL && host->exit_signal != SIGTERM);
}

/* The hosts that failed come first. What the others printed afterwards is only an effect. */
static json_t *last_lines_of_run(const struct run *run)
{
    json_t *by_host = json_object();

    for (int failed = 1; failed >= 0; failed--) {
        EACH_HOST (host, run) {
            const struct last_lines *lines = failed ? &host->last_lines : &host->lines_at_failure;

            if (has_failed(host) != failed || !lines->length ||
                json_object_size(by_host) == MAX_HOSTS_SHOWN)
                continue;

            char *name = xasprintf("host%u", host->number);

            json_object_set_new(by_host, name, last_lines_json(lines));
            free(name);
        }
    }
    return by_host;
}

static void print_unexplained(const struct run *run)
{
    json_t *by_host = last_lines_of_run(run);

    log_msg("no finding explains this failure");
    last_lines_print(by_host);
    json_decref(by_host);
}

static void print_report(const struct run *run, const char *digest)
{
    const struct result *result = run->result;
    const struct checks *checks = journal_checks(run);
    const struct finding *cause = checks_cause(checks);
    bool failed = result->verdict != VERDICT_PASS;

    if (failed && !result->stop_signal && run->config->checks && !checks_explain_failure(checks))
        print_unexplained(run);
    if (failed && checks_watch_exhausted(checks) && !run->config->recorded &&
        (!cause || cause->rank < RANK_FAILURE))
        log_msg("only the first posted buffers were watched for early reads and writes; --watch "
                "all is slower, and gives the same run");
    checks_print(checks, stderr, failed || run->config->notes);
    print_options_used(run);
    if (!failed && result->pass_note)
        log_msg("%s", result->pass_note);
    for (size_t i = 0; i < result->reason_count; i++)
        log_msg("this run may not repeat, because %s", result->reasons[i]);
    log_msg("%s after %" PRIu64 ".%06" PRIu64 " s (seed %" PRIu64 ", digest %s)",
            result->stop_signal ? "interrupted" : verdict_names[result->verdict], now(run) / SECOND,
            now(run) % SECOND / MICROSECOND, run->config->seed, digest);
}

bool write_json(const json_t *json, int fd, const char *path)
{
    if (fd < 0 || (!json_dumpfd(json, fd, JSON_INDENT(2)) && write(fd, "\n", 1) == 1 && !close(fd)))
        return true;
    log_msg("cannot write the result to %s: %s", path, strerror(errno));
    return false;
}

int result_report(struct run *run)
{
    const struct result *result = run->result;
    char digest[DIGEST_TEXT_BYTES];

    if (!result->stop_signal)
        rules_report_unfired(run);
    checks_conclude(journal_checks(run));
    if (checks_have_error(journal_checks(run)))
        result_judge(run, VERDICT_FAIL);
    journal_digest(run, digest);
    if (needs_report(run))
        print_report(run, digest);

    json_t *json = result_json(run, digest);

    /* The trace gets the result too, but never the programs' output. */
    json_object_set_new(json, "last_lines",
                        result->verdict == VERDICT_PASS ? json_object() : last_lines_of_run(run));

    bool written = write_json(json, run->config->json_fd, run->config->json_path);

    json_object_del(json, "last_lines");

    bool closed = journal_close(run, json);

    json_decref(json);
    if (result->stop_signal)
        return EXIT_BY_SIGNAL + result->stop_signal;
    if (!written || !closed)
        return EXIT_TOOL_ERROR;
    return result->verdict == VERDICT_PASS ? EXIT_PASS : EXIT_PROGRAMS_FAILED;
}
