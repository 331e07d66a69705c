/*
 * Decides from a run's JSON result whether the run failed, and why.
 *
 * Normally any verdict but "pass" is a failure. After a fault that breaks something, a program is
 * right to exit with an error, so only a hang, a crash or an error finding counts.
 */
#ifndef SIM_EXPLORE_JUDGE_H
#define SIM_EXPLORE_JUDGE_H

#include "sim/explore/trial.h"

/* The finding that best explains the failure, or NULL. */
const json_t *main_finding(const struct trial *trial, const json_t *result);

const json_t *exit_finding(const json_t *result); /* the first, or NULL */
bool names_a_cause(const json_t *finding);        /* which may be NULL */

/*
 * A new string that is equal for failures with the same cause, on whichever host: the main
 * finding's kind and innermost stack frames. NULL if the run did not fail.
 */
char *failure_cause(const struct trial *trial, const json_t *result);

/* A string member of a result or a finding; "" if there is none. */
static inline const char *json_member_text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "";
}

#endif
