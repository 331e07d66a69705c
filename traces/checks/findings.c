#include <ctype.h>
#include <fnmatch.h>
#include <stdarg.h>

#include "traces/checks/processes.h"
#include "traces/symbols.h"

/* Distinct findings that are kept of each kind and severity. The rest are only counted. */
enum { MAX_OF_A_KIND = 50 };

/* The innermost frame is often a shared helper, so its caller is compared too. */
enum { FRAMES_COMPARED = 2 };

const struct check_kind check_kinds[CHECKS] = {
#define X(id, name, severity, meaning, remedy) {name, SEVERITY_##severity, meaning, remedy},
    CHECK_KINDS(X)
#undef X
};

const char *const severity_names[SEVERITIES] = {"error", "warning", "note"};

static char *formatted(const char *format, va_list arguments)
{
    char *text;

    if (vasprintf(&text, format, arguments) < 0)
        die("out of memory");
    return text;
}

struct finding finding_draft(enum check kind, struct event_location at, const char *format, ...)
{
    struct finding finding = {.at = at, .since = at.event, .count = 1};
    va_list arguments;

    finding_set_kind(&finding, kind);
    va_start(arguments, format);
    finding.what = formatted(format, arguments);
    va_end(arguments);
    return finding;
}

void finding_set_kind(struct finding *finding, enum check kind)
{
    assert(kind < CHECKS);
    finding->kind = kind;
    finding->severity = check_kinds[kind].severity;
}

void finding_explain(struct finding *finding, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);

    char *line = formatted(format, arguments);

    va_end(arguments);
    str_appendf(&finding->why, "\n%s", line);
    free(line);
}

void finding_relate(struct finding *finding, const char *label, struct event_location at)
{
    if (at.stack && finding->related_count < MAX_RELATED)
        finding->related[finding->related_count++] = (struct related_location){label, at};
}

void finding_discard(struct finding *finding)
{
    free(finding->what);
    free(finding->why);
}

static bool outweighs(const struct finding *a, const struct finding *b)
{
    return a->severity != b->severity ? a->severity < b->severity : a->rank > b->rank;
}

struct finding *finding_report(struct checks *checks, struct finding *finding)
{
    struct findings *found = &checks->findings;
    const struct event_location *first =
        finding->related_count ? &finding->related[0].at : &finding->at;
    uint64_t key = hash64(finding->key ?: hash64(first->host, first->stack), finding->kind);
    struct finding *kept = map_get(&found->by_key, key);

    finding->latest = checks->here.event;
    if (!finding->process && checks->process)
        finding->process = checks->process->number;
    if (!kept && found->of_kind[finding->kind][finding->severity]++ < MAX_OF_A_KIND) {
        kept = memcpy(NEW(struct finding), finding, sizeof(*finding));
        APPEND(found->all, found->count, kept);
        map_put(&found->by_key, key, kept);
        return kept;
    }
    if (kept && outweighs(finding, kept)) {
        finding->count += kept->count;
        finding->flushed += kept->flushed;
        finding->lost_ns += kept->lost_ns;
        finding_discard(kept);
        *kept = *finding;
        return kept;
    }
    if (kept) {
        kept->count += finding->count;
        kept->lost_ns += finding->lost_ns;
        kept->latest = finding->latest;
        kept->process = finding->process;
    }
    found->left_out += !kept;
    finding_discard(finding);
    return kept;
}

/* A pattern that matches the empty text matches every finding, even one without a stack. */
static bool stacks_match(const struct finding *finding, struct stacks *stacks, const char *pattern)
{
    for (const struct related_location *related = finding->related;
         related < finding->related + finding->related_count; related++) {
        const struct stack *stack = stack_at(stacks, related->at.stack);

        for (char *const *line = stack_lines(stacks, related->at.stack); *line; line++)
            if (!fnmatch(pattern, *line, 0))
                return true;
        for (uint32_t i = 0; stack && i < stack->count; i++) {
            const struct module *module = module_of(stacks, stack->frames[i]);

            if (module && !fnmatch(pattern, basename(module->path), 0))
                return true;
        }
    }
    return !fnmatch(pattern, "", 0);
}

static bool is_suppressed(const struct finding *finding, const struct checks_config *config)
{
    bool suppressed = false;

    for (size_t i = 0; i < config->suppression_count && !suppressed; i++) {
        const struct suppression *suppression = &config->suppressions[i];

        if (suppression->kind != CHECKS && suppression->kind != finding->kind)
            continue;

        char *anywhere = xasprintf("*%s*", suppression->pattern);

        suppressed = stacks_match(finding, config->stacks, anywhere);
        free(anywhere);
    }
    return suppressed;
}

void findings_suppress(struct findings *found, const struct checks_config *config)
{
    for (size_t i = 0; i < found->count; i++)
        found->all[i]->suppressed = is_suppressed(found->all[i], config);
}

_Static_assert(CHECK_INJECTED_FAULT == CHECK_DEADLOCK + 1 &&
                   CHECK_MISHANDLED_FAULT == CHECK_INJECTED_FAULT + 1,
               "in kinds.h, the kinds about the run come last, and injected-fault leads them");

/* A crash, a hang and the like say that the run failed, and not why. */
static bool is_about_the_run(const struct finding *finding)
{
    return finding->kind > CHECK_INJECTED_FAULT;
}

static bool is_likelier(const struct finding *a, const struct finding *b)
{
    return a->rank != b->rank ? a->rank > b->rank : a->at.event < b->at.event;
}

/*
 * An error is a cause by itself, unless something had plainly failed before it. An injected fault
 * does not count as such: the error is then the program's mishandling of it.
 */
static struct finding *find_cause(const struct findings *found, uint64_t failure_event,
                                  enum cause_rank least)
{
    struct finding *error = NULL, *suspect = NULL;

    for (size_t i = 0; i < found->count; i++) {
        struct finding *finding = found->all[i];

        if (finding->suppressed || !finding->count || finding->since > failure_event)
            continue;
        if (finding->severity == SEVERITY_ERROR && !is_about_the_run(finding) &&
            (!error || finding->at.event < error->at.event))
            error = finding;
        else if (finding->rank >= least && (!suspect || is_likelier(finding, suspect)))
            suspect = finding;
    }
    if (error && suspect && suspect->rank == RANK_FAILURE &&
        suspect->kind != CHECK_INJECTED_FAULT && suspect->at.event < error->at.event)
        return suspect;
    return error ?: suspect;
}

static int in_order(const void *left, const void *right, void *cause)
{
    const struct finding *a = *(struct finding *const *)left, *b = *(struct finding *const *)right;

    if (a == cause || b == cause)
        return (b == cause) - (a == cause);
    if (a->severity != b->severity)
        return (int)a->severity - (int)b->severity;
    return (a->at.event > b->at.event) - (a->at.event < b->at.event) ?: (int)a->kind - (int)b->kind;
}

static bool has_error(const struct findings *found)
{
    for (size_t i = 0; i < found->count; i++)
        if (found->all[i]->severity == SEVERITY_ERROR && !found->all[i]->suppressed)
            return true;
    return false;
}

void findings_conclude(struct findings *found, uint64_t failure_event, enum cause_rank least)
{
    if (failure_event)
        found->cause = find_cause(found, failure_event, least);
    else if (has_error(found))
        found->cause = find_cause(found, UINT64_MAX, RANKS);
    if (found->cause && found->cause->severity != SEVERITY_ERROR) {
        found->cause->severity = SEVERITY_ERROR;
        found->cause->promoted = true;
    }
    if (found->count)
        qsort_r(found->all, found->count, sizeof(void *), in_order, found->cause);
}

/* Numbers are those of QPs, addresses and sizes, which differ from host to host. */
static bool same_but_for_numbers(const char *a, const char *b)
{
    static const char digits[] = "0123456789abcdefx";

    while (*a && *b) {
        if (isdigit((unsigned char)*a) && isdigit((unsigned char)*b)) {
            a += strspn(a, digits);
            b += strspn(b, digits);
        } else if (*a++ != *b++) {
            return false;
        }
    }
    return *a == *b;
}

static bool is_same_mistake(struct stacks *stacks, const struct finding *a, const struct finding *b)
{
    if (a->kind != b->kind || a->at.host == b->at.host || !a->related_count || !b->related_count ||
        a->kind == CHECK_INJECTED_FAULT || !same_but_for_numbers(a->what, b->what) ||
        (is_about_the_run(a) && a->kind != CHECK_CRASH && strcmp(a->what, b->what) != 0))
        return false;

    char *const *left = stack_lines(stacks, a->related->at.stack);
    char *const *right = stack_lines(stacks, b->related->at.stack);

    for (size_t i = 0; i < FRAMES_COMPARED && (left[i] || right[i]); i++)
        if (!left[i] || !right[i] || strcmp(left[i], right[i]) != 0)
            return false;
    return true;
}

void findings_pair_hosts(struct findings *found, struct stacks *stacks)
{
    for (size_t i = 0; i < found->count; i++) {
        struct finding *later = found->all[i];

        for (size_t j = 0; j < i && !later->same_as && !later->suppressed && later->count; j++) {
            const struct finding *first = found->all[j];

            if (!first->same_as && !first->suppressed && first->count &&
                is_same_mistake(stacks, first, later))
                later->same_as = first;
        }
    }
}

void findings_free(struct findings *found)
{
    for (size_t i = 0; i < found->count; i++) {
        finding_discard(found->all[i]);
        free(found->all[i]);
    }
    free(found->all);
    map_clear(&found->by_key);
}

bool checks_have_error(const struct checks *checks)
{
    return has_error(&checks->findings);
}

bool checks_explain_failure(const struct checks *checks)
{
    for (size_t i = 0; i < checks->findings.count; i++) {
        const struct finding *finding = checks->findings.all[i];

        if (finding->severity == SEVERITY_ERROR && !finding->suppressed &&
            !is_only_a_symptom(finding->kind))
            return true;
    }
    return false;
}

const struct finding *checks_cause(const struct checks *checks)
{
    return checks->findings.cause;
}

struct finding *const *checks_findings(const struct checks *checks, size_t *count)
{
    *count = checks->findings.count;
    return checks->findings.all;
}
