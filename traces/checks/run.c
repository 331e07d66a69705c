#include "traces/checks/run.h"

#include <signal.h>

#include "traces/checks/cause.h"
#include "traces/checks/misuse.h"
#include "traces/checks/phrases.h"
#include "traces/checks/recording.h"

/* A program with more sends than this under way is simply busy, and they are no clue. */
enum { MAX_TELLING_SENDS = 4 };

/* A program that aborts in its clean-up has often not waited for a send. */
static void add_unpolled_sends(struct checks *checks, struct finding *finding)
{
    uint64_t count = 0;

    EACH_OBJECT (checks, qp, qp, OBJ_QP)
        count += qp->base.process == checks->process ? qp->sends.signalled : 0;
    EACH_OBJECT (checks, qp, qp, OBJ_QP) {
        if (qp->base.process != checks->process || count > MAX_TELLING_SENDS)
            continue;
        EACH_WR (wr, &qp->sends) {
            if (!wr->signalled)
                continue;
            finding_explain(finding, "It had not yet polled the completion of its %s on %s.",
                            wr_text(wr), qp_text(qp));
            finding_relate(finding, "posted", wr->posted);
        }
    }
}

static void report_crash(struct checks *checks, uint64_t signal, const char *detail)
{
    if (checks->process->sanitizer_reported)
        return;

    struct finding finding =
        finding_draft(CHECK_CRASH, checks->here, "The process got SIG%s%s",
                      sigabbrev_np((int)(signal % (NSIG - 1))) ?: "RT", detail);

    finding_relate(&finding, "crashed", checks->here);
    if (signal == SIGABRT)
        add_unpolled_sends(checks, &finding);
    finding.rank = RANK_SYMPTOM;
    checks->process->crashed = true;
    check_last_cq_event(checks);
    note_death(checks, finding_report(checks, &finding));
}

void on_crash(struct checks *checks)
{
    const struct crash_fields *crash = AS(crash, checks->event);
    bool has_address = crash->signal == SIGSEGV || crash->signal == SIGBUS;

    report_crash(checks, crash->signal,
                 has_address ? phrase(" for the address 0x%" PRIx64, crash->addr) : "");
}

void on_child_crashed(struct checks *checks)
{
    if (!checks->process->crashed)
        report_crash(checks, AS(child_crashed, checks->event)->signal, "");
    note_failure(checks, checks->host);
}

void on_step_failed(struct checks *checks)
{
    const char *text = checks->event->text ?: "";
    int first_line = (int)strcspn(text, "\n");
    struct finding finding = finding_draft(CHECK_FAILED_STEP, checks->here,
                                           "A step of the test failed, at %.*s", first_line, text);

    if (text[first_line])
        finding_explain(&finding, "%s", text + first_line + 1);
    finding.rank = RANK_SYMPTOM;
    finding_report(checks, &finding);
    note_failure(checks, NULL);
}

/* A fault that killed the host or cut it off explains nothing that happens to it from here on. */
void on_host_restarted(struct checks *checks)
{
    checks->host->on_path = (struct model_fault){0};
    if (checks->path_fault_host == checks->host)
        checks->path_fault_host = NULL;
    checks->host->fate.told = (struct event_location){0};
}

void on_sanitizer_report(struct checks *checks)
{
    struct finding finding =
        finding_draft(CHECK_SANITIZER_REPORT, checks->here,
                      "A sanitizer stopped the process; its report is in the output");

    finding_relate(&finding, "stopped", checks->here);
    finding.rank = RANK_SYMPTOM;
    finding_report(checks, &finding);
    checks->process->sanitizer_reported = true;
    note_death(checks, NULL);
    note_failure(checks, checks->host);
}

/*
 * Only remembered, for the case that the host fails: shells and their children often exit with a
 * status other than 0.
 */
void on_exit_called(struct checks *checks)
{
    checks->host->last_exit =
        checks->process->objects.count ? checks->here : checks->host->last_exit;
    check_last_cq_event(checks);
    note_death(checks, NULL);
}

/* Only in a simulation is it certain that no more events of the process follow. */
void on_process_exit(struct checks *checks)
{
    if (!checks->config.all_hosts)
        on_recorded_exit(checks);
    on_process_end(checks);
    note_process_exit(checks);
    if (checks->config.simulated && checks->process->number)
        model_retire_process(checks);
}

void on_host_ended(struct checks *checks)
{
    const struct host_ended_fields *ended = AS(host_ended, checks->event);

    if (!checks->config.simulated)
        end_host_processes(checks);
    if (ended->injected || (!ended->exit && !ended->signal))
        return;
    note_failure(checks, checks->host);
    if (!checks->host->last_exit.event || !ended->exit)
        return;

    struct finding finding = finding_draft(CHECK_EXIT, checks->host->last_exit,
                                           "The command exited with status %" PRIu64, ended->exit);

    finding_relate(&finding, "exited", checks->host->last_exit);
    finding_report(checks, &finding);
}

void on_unsupported(struct checks *checks)
{
    const char *what = checks->event->text ?: "a call";
    uint64_t error = AS(unsupported, checks->event)->error;
    const char *error_name = error <= INT32_MAX ? strerrorname_np((int)error) : NULL;
    struct finding finding = finding_draft(CHECK_UNSUPPORTED, checks->here,
                                           "The simulator does not support %s; the program got %s",
                                           what, error ? error_name ?: "an error" : "no error");

    finding_relate(&finding, "called", checks->here);
    /* The simulator reports each distinct text once, and two of them may share a stack. */
    finding.key = checks->here.event;
    finding_report(checks, &finding);
}

void on_stray_write(struct checks *checks)
{
    struct finding finding = finding_draft(CHECK_STRAY_WRITE, checks->here,
                                           "The program overwrote memory that belongs to rdmasim");

    finding_report(checks, &finding);
}

static const char *why_unfired(char *text, const struct rule_unfired_fields *unfired)
{
    switch (unfired->why) {
    case UNFIRED_NO_MATCH:
        return "nothing matched its selectors";
    case UNFIRED_TOO_LATE:
        return "the run ended before its time";
    case UNFIRED_NO_TARGET:
        return "at its time there was nothing for it to act on";
    case UNFIRED_NO_EFFECT:
        return format_text(text,
                           "it matched %" PRIu64 " requests, but none got as far as its effect",
                           unfired->matches);
    case UNFIRED_NOT_SELECTED:
        return format_text(text,
                           "its selectors matched %" PRIu64
                           " times, but it took none of those as far as its effect",
                           unfired->matches);
    default:
        return "the trace gives a reason that this release does not know";
    }
}

/* The finding has no event number or time, since it is about something that did not happen. */
void on_rule_unfired(struct checks *checks)
{
    const struct rule_unfired_fields *unfired = AS(rule_unfired, checks->event);
    struct finding finding =
        finding_draft(CHECK_UNFIRED_RULE, (struct event_location){.host = checks->here.host},
                      "The rule '%s' never fired: %s", checks->event->text ?: "",
                      why_unfired(TEXT_BUFFER, unfired));

    finding_explain(&finding, "Add 'optional' if that may happen.");
    finding.key = unfired->rule;
    finding_report(checks, &finding);
}
