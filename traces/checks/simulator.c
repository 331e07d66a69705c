/*
 * What the simulator reports about the run itself. These findings need no model of the program,
 * and are made even when the checks are off.
 */
#include "traces/checks/model.h"

void on_unsupported(void)
{
    const char *what = model.event->text ?: "a call";
    uint64_t error = FIELDS(unsupported)->error;
    const char *error_name = error <= INT32_MAX ? strerrorname_np((int)error) : NULL;
    struct finding finding = draft(CHECK_UNSUPPORTED, model.here,
                                   "The simulator does not support %s; the program got %s", what,
                                   error_name ?: "an error");

    mark(&finding, "called", model.here);
    /* The simulator reports each distinct text once, and two of them may share a stack. */
    finding.key = model.here.event;
    report(&finding);
}

void on_stray_write(void)
{
    struct finding finding = draft(CHECK_STRAY_WRITE, model.here,
                                   "The program overwrote memory that belongs to rdmasim");

    report(&finding);
}

static const char *why_unfired(const struct rule_unfired_fields *unfired)
{
    switch (unfired->why) {
    case UNFIRED_NO_MATCH:
        return "nothing matched its selectors";
    case UNFIRED_TOO_LATE:
        return "the run ended before its time";
    case UNFIRED_NO_TARGET:
        return "at its time there was nothing for it to strike";
    case UNFIRED_NO_EFFECT:
        return phrase("it struck %" PRIu64 " requests, but none got as far as its effect",
                      unfired->matches);
    case UNFIRED_NOT_SELECTED:
        return phrase("its selectors matched %" PRIu64
                      " times, but it took none of those as far as its effect",
                      unfired->matches);
    default:
        return "the trace gives a reason that this release does not know";
    }
}

/* The finding has no event number or time, since it is about something that did not happen. */
void on_rule_unfired(void)
{
    const struct rule_unfired_fields *unfired = FIELDS(rule_unfired);
    struct finding finding =
        draft(CHECK_UNFIRED_RULE, (struct place){.host = model.here.host},
              "The rule '%s' never fired: %s", model.event->text ?: "", why_unfired(unfired));

    explain(&finding, "Add 'optional' if that may happen.");
    finding.key = unfired->rule;
    report(&finding);
}
