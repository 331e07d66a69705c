#include "sim/explore/judge.h"

#include <signal.h>

#include "traces/checks/kinds.h"

/* The innermost frame is often a shared helper, so its caller is compared too. */
enum { FRAMES_COMPARED = 2 };

/* How well a finding explains a failure. The order matters: a later one explains more. */
enum relevance {
    RELEVANCE_NONE,        /* it says nothing against the programs */
    RELEVANCE_STALL,       /* a hang or a timeout, which many causes lead to */
    RELEVANCE_SYMPTOM,     /* something went wrong here */
    RELEVANCE_MISHANDLING, /* it ties one of those two to the injected fault */
    RELEVANCE_CAUSE,       /* it names the mistake */
};

static bool has_kind(const json_t *finding, const char *kind)
{
    return strcmp(json_member_text(finding, "kind"), kind) == 0;
}

static bool is_error(const json_t *finding)
{
    return strcmp(json_member_text(finding, "severity"), "error") == 0;
}

static bool may_exit_with_error(const struct trial *trial)
{
    return trial->fault_class != FAULT_CLASS_TIMING &&
           trial->fault_class != FAULT_CLASS_RECOVERABLE && trial->rule_count;
}

static const json_t *host_result(const json_t *result, size_t host)
{
    return json_array_get(json_object_get(result, "hosts"), host - 1);
}

static bool some_host_crashed(const json_t *result)
{
    for (size_t host = 1; host_result(result, host); host++) {
        json_int_t signal =
            json_integer_value(json_object_get(host_result(result, host), "signal"));

        /* SIGKILL is what an injected fault sends, so it is no crash. */
        if (signal && signal != SIGKILL)
            return true;
    }
    /* A child of the command may have crashed, and the command have gone on. */
    return strcmp(json_member_text(result, "verdict"), "crash") == 0;
}

/* A server is right to wait forever for a client that exited before it connected. */
static bool may_wait_forever(const struct trial *trial, const json_t *result)
{
    return trial->unconnected_host &&
           json_is_integer(json_object_get(host_result(result, trial->unconnected_host), "exit"));
}

static enum relevance relevance_after_fault(const struct trial *trial, const json_t *result,
                                            const json_t *finding)
{
    if (has_kind(finding, "hang") || has_kind(finding, "timeout"))
        return may_wait_forever(trial, result) ? RELEVANCE_NONE : RELEVANCE_STALL;
    if (has_kind(finding, "mishandled-fault"))
        return may_wait_forever(trial, result) && !some_host_crashed(result)
                   ? RELEVANCE_NONE
                   : RELEVANCE_MISHANDLING;
    if (has_kind(finding, "sanitizer-report") || has_kind(finding, "failed-step"))
        return RELEVANCE_SYMPTOM;
    if (has_kind(finding, "crash"))
        return some_host_crashed(result) ? RELEVANCE_SYMPTOM : RELEVANCE_NONE;
    /* A promoted finding is an error only because the run failed, and here it was made to fail. */
    if (is_error(finding) && !json_is_true(json_object_get(finding, "promoted")))
        return RELEVANCE_CAUSE;
    return RELEVANCE_NONE;
}

static enum relevance relevance_of(const struct trial *trial, const json_t *result,
                                   const json_t *finding)
{
    if (may_exit_with_error(trial))
        return relevance_after_fault(trial, result, finding);
    if (json_is_true(json_object_get(finding, "cause")))
        return RELEVANCE_CAUSE;
    return is_error(finding) ? RELEVANCE_SYMPTOM : RELEVANCE_NONE;
}

const json_t *main_finding(const struct trial *trial, const json_t *result)
{
    const json_t *findings = json_object_get(result, "findings"), *best = NULL;
    enum relevance best_relevance = RELEVANCE_NONE;

    for (size_t i = 0; i < json_array_size(findings); i++) {
        const json_t *finding = json_array_get(findings, i);
        enum relevance relevance = relevance_of(trial, result, finding);

        if (relevance > best_relevance) {
            best = finding;
            best_relevance = relevance;
        }
    }
    return best;
}

const json_t *exit_finding(const json_t *result)
{
    const json_t *findings = json_object_get(result, "findings");

    for (size_t i = 0; i < json_array_size(findings); i++)
        if (has_kind(json_array_get(findings, i), "exit"))
            return json_array_get(findings, i);
    return NULL;
}

bool names_a_cause(const json_t *finding)
{
    for (enum check kind = 0; kind < CHECKS; kind++)
        if (has_kind(finding, check_kinds[kind].name))
            return !is_only_a_symptom(kind);
    return false;
}

char *failure_cause(const struct trial *trial, const json_t *result)
{
    const json_t *finding = main_finding(trial, result);
    const char *verdict = json_member_text(result, "verdict");
    const char *failed_step = json_member_text(result, "failed_step");

    if (strcmp(verdict, "pass") == 0 ||
        (may_exit_with_error(trial) && !finding && !some_host_crashed(result) && !*failed_step))
        return NULL;

    const json_t *stack = json_object_get(finding ?: exit_finding(result), "stack");
    char *cause = xasprintf("%s%s%s", finding ? json_member_text(finding, "kind") : verdict,
                            *failed_step ? " " : "", failed_step);

    /* These mistakes lie in the function that waits, whoever calls it. */
    bool in_wait = has_kind(finding, "missed-completion") || has_kind(finding, "cq-not-armed");

    for (size_t i = 0; i < MIN(json_array_size(stack), in_wait ? 1 : FRAMES_COMPARED); i++)
        str_appendf(&cause, ", %s", json_string_value(json_array_get(stack, i)) ?: "");
    return cause;
}
