#include "sim/core/result.h"

#include <inttypes.h>
#include <unistd.h>

#include "sim/core/choices.h"
#include "sim/core/journal.h"
#include "sim/core/rules.h"
#include "sim/os/scratch.h"

static const char *const verdict_names[] = {"pass", "fail", "crash", "hang", "timeout"};

static enum verdict verdict;
static bool stopped;
static int stop_signal;
static const char **reasons; /* why it is not replayable */
static size_t reason_count;

void result_judge(enum verdict new)
{
    if (verdict == VERDICT_PASS)
        verdict = new;
}

void result_host_ended(struct host *host, int status, int signal)
{
    bool injected = host->doomed && signal == SIGKILL;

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
        result_judge(signal ? VERDICT_CRASH : VERDICT_FAIL);
}

void result_not_replayable(const char *why)
{
    for (size_t i = 0; i < reason_count; i++)
        if (strcmp(reasons[i], why) == 0)
            return;
    APPEND(reasons, reason_count, why);
}

void result_stop(enum verdict new)
{
    result_judge(new);
    stopped = true;
}

void result_stop_on_signal(int signal)
{
    stop_signal = signal;
    result_not_replayable("it was interrupted");
    result_stop(VERDICT_FAIL);
}

bool result_was_signalled(void)
{
    return stop_signal;
}

bool result_stopped(void)
{
    return stopped;
}

/* Finding source lines takes a good part of a short run. */
static bool is_passed_over(void)
{
    return run->only_failure_matters && verdict == VERDICT_PASS;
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
                     (json_int_t)run->seed, "digest", digest, "replayable", !reason_count,
                     "virtual_ns", (json_int_t)(run->backend == BACKEND_SIM ? now() : 0), "wall_ns",
                     (json_int_t)wall_ns(), "hosts", host_list, "faults", fault_list, "findings",
                     is_passed_over() ? json_array() : findings_json(journal_stacks()));
}

static void print_report(const char *digest)
{
    findings_print(stderr, journal_stacks(), verdict != VERDICT_PASS || run->notes);
    if (verdict != VERDICT_PASS && checks_watch_was_cut() && !run->recorded &&
        (!findings_cause() || findings_cause()->suspicion < SUSPECT_FAILURE))
        log_msg(
            "only the first posted buffers were watched for early reads and writes; --watch all is "
            "slower, and gives the same run");
    for (size_t i = 0; i < run->rule_count; i++)
        if (rule_firings(i))
            log_msg("injected: %s (fired %" PRIu64 " time%s)", run->rules[i].text, rule_firings(i),
                    rule_firings(i) == 1 ? "" : "s");
    if (verdict == VERDICT_PASS)
        scratch_report_leftovers();
    if (choices_unused() && !run->recorded)
        log_msg("%zu of the pinned choices never came up", choices_unused());
    for (size_t i = 0; i < run->yield_point_count; i++)
        if (!run->yield_points[i].planted)
            log_msg(run->yield_points[i].loaded ? "--yield-at: the offset is outside the code of %s"
                                                : "--yield-at: no process loaded a file named %s",
                    run->yield_points[i].module);
    for (size_t i = 0; i < reason_count; i++)
        log_msg("this run may not repeat, because %s", reasons[i]);
    log_msg("%s after %" PRIu64 ".%06" PRIu64 " s (seed %" PRIu64 ", digest %s)",
            stop_signal ? "interrupted" : verdict_names[verdict], now() / SECOND,
            now() % SECOND / MICROSECOND, run->seed, digest);
}

bool write_json(const json_t *json, int fd, const char *path)
{
    if (fd < 0 || (!json_dumpfd(json, fd, JSON_INDENT(2)) && write(fd, "\n", 1) == 1 && !close(fd)))
        return true;
    log_msg("cannot write the result to %s: %s", path, strerror(errno));
    return false;
}

int result_report(void)
{
    char digest[DIGEST_TEXT_BYTES];

    if (!stop_signal)
        rules_report_unfired();
    checks_finish();
    if (findings_have_error())
        result_judge(VERDICT_FAIL);
    journal_digest(digest);
    if (!is_passed_over())
        print_report(digest);

    json_t *result = result_json(digest);
    bool written = write_json(result, run->json_fd, run->json_path), closed = journal_close(result);

    json_decref(result);
    if (stop_signal)
        return 128 + stop_signal;
    if (!written || !closed)
        return EXIT_TOOL_ERROR;
    return verdict == VERDICT_PASS ? EXIT_PASS : EXIT_PROGRAMS_FAILED;
}
