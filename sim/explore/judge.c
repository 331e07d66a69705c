/* Whether a run counts as a failure, and what makes two failures the same. */
#include <signal.h>
#include <string.h>

#include "sim/explore/explore.h"

enum { FRAMES_COMPARED = 2 };

static const char *text_in(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "";
}

static bool is(const json_t *finding, const char *kind)
{
    return strcmp(text_in(finding, "kind"), kind) == 0;
}

static bool may_fail_cleanly(const struct trial *trial)
{
    return trial->trouble >= TROUBLE_FATAL && *trial->rule;
}

static const json_t *host_in(const json_t *result, size_t number)
{
    return json_array_get(json_object_get(result, "hosts"), number - 1);
}

static bool has_crashed(const json_t *result)
{
    for (size_t host = 1; host_in(result, host); host++) {
        json_int_t signal = json_integer_value(json_object_get(host_in(result, host), "signal"));

        if (signal && signal != SIGKILL)
            return true;
    }
    return false;
}

/* A server may well wait for ever for a client that gave up before it came. */
static bool may_wait_for_ever(const struct trial *trial, const json_t *result)
{
    return trial->early_host &&
           json_is_integer(json_object_get(host_in(result, trial->early_host), "exit"));
}

/* The lower, the more it says. With 0, it says nothing against the programs. */
static int weight_under_trouble(const struct trial *trial, const json_t *result,
                                const json_t *finding)
{
    if (is(finding, "hang") || is(finding, "timeout"))
        return may_wait_for_ever(trial, result) ? 0 : 3;
    if (is(finding, "sanitizer-report"))
        return 2;
    if (is(finding, "crash"))
        return has_crashed(result) ? 2 : 0;
    return strcmp(text_in(finding, "severity"), "error") == 0 &&
           !json_is_true(json_object_get(finding, "promoted"));
}

const json_t *finding_at_fault(const struct trial *trial, const json_t *result)
{
    const json_t *findings = json_object_get(result, "findings"), *best = NULL;
    int best_weight = 0;

    for (size_t i = 0; i < json_array_size(findings); i++) {
        const json_t *finding = json_array_get(findings, i);
        int weight = may_fail_cleanly(trial) ? weight_under_trouble(trial, result, finding)
                     : json_is_true(json_object_get(finding, "cause"))    ? 1
                     : strcmp(text_in(finding, "severity"), "error") == 0 ? 2
                                                                          : 0;

        if (weight && (!best || weight < best_weight)) {
            best = finding;
            best_weight = weight;
        }
    }
    return best;
}

char *cause_of_failure(const struct trial *trial, const json_t *result)
{
    const json_t *finding = finding_at_fault(trial, result);
    char *cause = NULL;

    if (strcmp(text_in(result, "verdict"), "pass") == 0 ||
        (may_fail_cleanly(trial) && !finding && !has_crashed(result)))
        return NULL;
    str_appendf(&cause, "%s %s", text_in(finding, "kind"), text_in(finding, "host"));
    for (size_t i = 0; i < FRAMES_COMPARED; i++)
        str_appendf(&cause, ", %s",
                    json_string_value(json_array_get(json_object_get(finding, "stack"), i)) ?: "");
    if (!finding)
        str_appendf(&cause, "%s", text_in(result, "verdict"));
    return cause;
}
