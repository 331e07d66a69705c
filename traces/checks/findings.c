#include "traces/checks/findings.h"

#include <fnmatch.h>
#include <stdarg.h>

#include "traces/symbols.h"

enum { MAX_OF_A_KIND = 50 };

const struct check_kind check_kinds[CHECKS] = {
#define X(id, name, severity, meaning, remedy) {name, SEVERITY_##severity, meaning, remedy},
    CHECK_KINDS(X)
#undef X
};

const char *const severity_names[SEVERITIES] = {"error", "warning", "note"};

static struct {
    struct finding **all, *cause;
    size_t count, of_kind[CHECKS][SEVERITIES];
    uint64_t left_out;
    struct map by_key;
} found;

static struct suppression {
    size_t kind; /* CHECKS: any */
    char *pattern;
} * suppressions;
static size_t suppression_count;

static char *formatted(const char *format, va_list arguments)
{
    char *text;

    if (vasprintf(&text, format, arguments) < 0)
        die("out of memory");
    return text;
}

struct finding draft(enum check kind, struct place at, const char *format, ...)
{
    struct finding finding = {.at = at, .since = at.event, .count = 1};
    va_list arguments;

    settle_kind(&finding, kind);
    va_start(arguments, format);
    finding.what = formatted(format, arguments);
    va_end(arguments);
    return finding;
}

void settle_kind(struct finding *finding, enum check kind)
{
    finding->kind = kind;
    finding->severity = check_kinds[kind].severity;
}

void explain(struct finding *finding, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);

    char *line = formatted(format, arguments);

    va_end(arguments);
    str_appendf(&finding->why, "\n%s", line);
    free(line);
}

void mark(struct finding *finding, const char *label, struct place place)
{
    if (place.stack && finding->mark_count < MAX_MARKS)
        finding->marks[finding->mark_count++] = (struct mark){label, place};
}

void discard(struct finding *finding)
{
    free(finding->what);
    free(finding->why);
}

static bool outweighs(const struct finding *a, const struct finding *b)
{
    return a->severity != b->severity ? a->severity < b->severity : a->suspicion > b->suspicion;
}

struct finding *report(struct finding *finding)
{
    const struct place *first = finding->mark_count ? &finding->marks[0].place : &finding->at;
    uint64_t key = hash64(finding->key ?: hash64(first->host, first->stack), finding->kind);
    struct finding *kept = map_get(&found.by_key, key);

    if (!kept && found.of_kind[finding->kind][finding->severity]++ < MAX_OF_A_KIND) {
        kept = memcpy(NEW(struct finding), finding, sizeof(*finding));
        APPEND(found.all, found.count, kept);
        map_put(&found.by_key, key, kept);
        return kept;
    }
    if (kept && outweighs(finding, kept)) {
        finding->count += kept->count;
        finding->flushed += kept->flushed;
        discard(kept);
        *kept = *finding;
        return kept;
    }
    if (kept)
        kept->count += finding->count;
    found.left_out += !kept;
    discard(finding);
    return kept;
}

void findings_suppress(size_t kind, const char *pattern)
{
    APPEND(suppressions, suppression_count, (struct suppression){kind, xasprintf("*%s*", pattern)});
}

static bool matches(const struct finding *finding, struct stacks *stacks, const char *pattern)
{
    for (const struct mark *at = finding->marks; at < finding->marks + finding->mark_count; at++) {
        const struct stack *stack = stack_at(stacks, at->place.stack);

        for (char *const *line = stack_lines(stacks, at->place.stack); *line; line++)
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

static bool tells_of_the_run(const struct finding *finding)
{
    return finding->kind > CHECK_INJECTED_FAULT;
}

static bool is_likelier(const struct finding *a, const struct finding *b)
{
    return a->suspicion != b->suspicion ? a->suspicion > b->suspicion : a->at.event < b->at.event;
}

/* An error is a cause by itself, unless something had plainly failed before it. */
static struct finding *find_cause(uint64_t failure_event, enum suspicion least)
{
    struct finding *error = NULL, *suspect = NULL;

    for (size_t i = 0; i < found.count; i++) {
        struct finding *finding = found.all[i];

        if (finding->suppressed || !finding->count || finding->since > failure_event)
            continue;
        if (finding->severity == SEVERITY_ERROR && !tells_of_the_run(finding) &&
            (!error || finding->at.event < error->at.event))
            error = finding;
        else if (finding->suspicion >= least && (!suspect || is_likelier(finding, suspect)))
            suspect = finding;
    }
    if (error && suspect && suspect->suspicion == SUSPECT_FAILURE &&
        suspect->at.event < error->at.event)
        return suspect;
    return error ?: suspect;
}

static int in_order(const void *left, const void *right)
{
    const struct finding *a = *(struct finding *const *)left, *b = *(struct finding *const *)right;

    if (a == found.cause || b == found.cause)
        return (b == found.cause) - (a == found.cause);
    if (a->severity != b->severity)
        return (int)a->severity - (int)b->severity;
    return (a->at.event > b->at.event) - (a->at.event < b->at.event) ?: (int)a->kind - (int)b->kind;
}

void findings_conclude(struct stacks *stacks, uint64_t failure_event, enum suspicion least)
{
    for (size_t i = 0; i < found.count; i++)
        for (const struct suppression *s = suppressions; s < suppressions + suppression_count; s++)
            if (s->kind == CHECKS || s->kind == found.all[i]->kind)
                found.all[i]->suppressed |= matches(found.all[i], stacks, s->pattern);
    if (failure_event)
        found.cause = find_cause(failure_event, least);
    else if (findings_have_error())
        found.cause = find_cause(UINT64_MAX, SUSPECT_FAILURE + 1);
    if (found.cause && found.cause->severity != SEVERITY_ERROR) {
        found.cause->severity = SEVERITY_ERROR;
        found.cause->promoted = true;
    }
    if (found.count)
        qsort(found.all, found.count, sizeof(void *), in_order);
}

bool findings_have_error(void)
{
    for (size_t i = 0; i < found.count; i++)
        if (found.all[i]->severity == SEVERITY_ERROR && !found.all[i]->suppressed)
            return true;
    return false;
}

const struct finding *findings_cause(void)
{
    return found.cause;
}

struct finding *const *findings_list(size_t *count, uint64_t *left_out)
{
    *count = found.count;
    *left_out = found.left_out;
    return found.all;
}

void findings_clear(void)
{
    for (size_t i = 0; i < found.count; i++) {
        discard(found.all[i]);
        free(found.all[i]);
    }
    free(found.all);
    map_clear(&found.by_key);
    memset(&found, 0, sizeof(found));
}
