#include "sim/sched/result.h"

#include <inttypes.h>
#include <unistd.h>

#include "sim/sched/choices.h"
#include "sim/sched/journal.h"
#include "sim/sched/rules.h"

/* Past this many of one severity, only a count is kept. */
enum { MAX_FINDINGS = 50 };

static const char *const verdict_names[] = {"pass", "fail", "crash", "hang", "timeout"};
static const char *const severity_names[] = {"error", "warning", "note"};

static enum verdict verdict;
static bool stopped;
static int stop_signal;
static const char *unreplayable;
static struct finding *findings;
static size_t finding_count, seen[COUNT(severity_names)];

static void judge(enum verdict new)
{
    if (verdict == VERDICT_PASS)
        verdict = new;
}

void result_host_ended(struct host *host, int status, int signal)
{
    host->ended = true;
    host->exit_status = status;
    host->exit_signal = signal;
    if (signal)
        say("host%u was killed by SIG%s", host->number, sigabbrev_np(signal) ?: "RT");
    else if (status)
        say("host%u exited with status %d", host->number, status);
    if ((signal || status) && !(host->doomed && signal == SIGKILL))
        judge(signal ? VERDICT_CRASH : VERDICT_FAIL);
}

void result_add_finding(const struct finding *finding)
{
    struct finding kept = *finding;

    if (seen[finding->severity]++ >= MAX_FINDINGS)
        return;
    kept.message = text_of("%s", finding->message);
    APPEND(findings, finding_count, kept);
}

void result_not_replayable(const char *why)
{
    if (!unreplayable)
        unreplayable = why;
}

void result_stop(enum verdict new)
{
    judge(new);
    stopped = true;
}

void result_stop_on_signal(int signal)
{
    stop_signal = signal;
    result_not_replayable("it was interrupted");
    result_stop(VERDICT_FAIL);
}

bool result_stopped(void)
{
    return stopped;
}

static void print_finding(const struct finding *finding)
{
    char site[SITE_TEXT_BYTES];

    fprintf(stderr, "rdmasim: %s: %s", severity_names[finding->severity], finding->kind);
    if (finding->host)
        fprintf(stderr, " on host%u", finding->host);
    for (const char *line = finding->message; *line; line += *line == '\n') {
        int length = (int)strcspn(line, "\n");

        fprintf(stderr, "\n  %.*s", length, line);
        line += length;
    }
    if (finding->site)
        fprintf(stderr, "\n  at %s", site_text(journal_modules(), finding->site, site));
    fputc('\n', stderr);
}

static json_t *findings_json(void)
{
    json_t *array = json_array();
    char site[SITE_TEXT_BYTES];

    for (const struct finding *finding = findings; finding < findings + finding_count; finding++) {
        json_t *stack = json_array();

        if (finding->site)
            json_array_append_new(stack,
                                  json_escaped(site_text(journal_modules(), finding->site, site)));
        json_array_append_new(
            array, json_pack("{ss ss so so so}", "kind", finding->kind, "severity",
                             severity_names[finding->severity], "host",
                             finding->host ? json_sprintf("host%u", finding->host) : json_null(),
                             "message", json_escaped(finding->message), "stack", stack));
    }
    return array;
}

static json_t *result_json(const char *digest)
{
    json_t *host_list = json_array(), *fault_list = json_array();

    for (const struct host *host = hosts; host < hosts + run->host_count; host++)
        json_array_append_new(
            host_list,
            json_pack("{so so so}", "name", json_sprintf("host%u", host->number), "exit",
                      host->exit_status >= 0 ? json_integer(host->exit_status) : json_null(),
                      "signal", host->exit_signal ? json_integer(host->exit_signal) : json_null()));
    for (size_t i = 0; i < run->rule_count; i++)
        json_array_append_new(fault_list,
                              json_pack("{so sI}", "rule", json_escaped(run->rules[i].text),
                                        "fired", (json_int_t)rule_firings(i)));
    return json_pack("{ss sI ss sb sI sI so so so}", "verdict", verdict_names[verdict], "seed",
                     (json_int_t)run->seed, "digest", digest, "replayable", !unreplayable,
                     "virtual_ns", (json_int_t)(run->backend == BACKEND_SIM ? now() : 0), "wall_ns",
                     (json_int_t)wall_ns(), "hosts", host_list, "faults", fault_list, "findings",
                     findings_json());
}

static void print_report(const char *digest)
{
    for (size_t i = 0; i < finding_count; i++)
        if (findings[i].severity != SEVERITY_NOTE || verdict != VERDICT_PASS)
            print_finding(&findings[i]);
    for (size_t i = 0; i < COUNT(seen); i++)
        if (seen[i] > MAX_FINDINGS && (i != SEVERITY_NOTE || verdict != VERDICT_PASS))
            say("%zu more findings of severity %s are left out", seen[i] - MAX_FINDINGS,
                severity_names[i]);
    for (size_t i = 0; i < run->rule_count; i++)
        if (rule_firings(i))
            say("injected: %s (fired %" PRIu64 " time%s)", run->rules[i].text, rule_firings(i),
                rule_firings(i) == 1 ? "" : "s");
    if (choices_unused() && !run->recorded)
        say("%zu of the pinned choices never came up", choices_unused());
    if (unreplayable)
        say("this run may not repeat, because %s", unreplayable);
    say("%s after %" PRIu64 ".%06" PRIu64 " s (seed %" PRIu64 ", digest %s)",
        stop_signal ? "interrupted" : verdict_names[verdict], now() / SECOND,
        now() % SECOND / MICROSECOND, run->seed, digest);
}

static bool write_json(const json_t *result)
{
    if (run->json_fd < 0 || (!json_dumpfd(result, run->json_fd, JSON_INDENT(2)) &&
                             write(run->json_fd, "\n", 1) == 1 && !close(run->json_fd)))
        return true;
    say("cannot write the result to %s: %s", run->json_path, strerror(errno));
    return false;
}

int result_report(void)
{
    char digest[DIGEST_TEXT_BYTES];

    if (!stop_signal)
        rules_report_unfired();
    if (seen[SEVERITY_ERROR])
        judge(VERDICT_FAIL);
    journal_digest(digest);
    print_report(digest);

    json_t *result = result_json(digest);
    bool written = write_json(result), closed = journal_close(result);

    json_decref(result);
    if (stop_signal)
        return 128 + stop_signal;
    if (!written || !closed)
        return EXIT_CANNOT;
    return verdict == VERDICT_PASS ? EXIT_PASS : EXIT_PROGRAMS_FAILED;
}
