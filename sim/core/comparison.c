#include "sim/core/comparison.h"

#include <inttypes.h>

#include "sim/core/environment.h"
#include "traces/filter.h"
#include "traces/print.h"
#include "traces/symbols.h"

struct comparison {
    struct trace_reader *recorded;
    struct stacks *stacks; /* the replay's */
    bool other_programs, other_rdmasim, scrubbed;
    bool recordable[EVENT_KINDS]; /* the rdmasim that made the recording knew the kind */
    char *difference;             /* the first, in words */
};

static const char *text_in(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "";
}

char *comparison_build_id(const struct run_config *config)
{
    char *command = file_build_id("/proc/self/exe"), *preload = file_build_id(config->library);
    char *both = xasprintf("%s-%s", command ?: "", preload ?: "");

    free(command);
    free(preload);
    return both;
}

struct comparison *comparison_new(const struct run_config *config, struct stacks *stacks)
{
    struct comparison *comparison = NEW(struct comparison);
    const json_t *header = trace_header(config->recorded), *row;
    char *own_build = comparison_build_id(config);
    size_t index;

    *comparison = (struct comparison){.recorded = config->recorded,
                                      .stacks = stacks,
                                      .other_programs = config->changed,
                                      .scrubbed = json_is_true(json_object_get(header, "scrubbed")),
                                      .other_rdmasim =
                                          strcmp(text_in(header, "rdmasim_build"), own_build) != 0};
    json_array_foreach (json_object_get(header, "events"), index, row) {
        const char *name = json_string_value(json_array_get(row, 0)) ?: "";

        for (unsigned kind = 1; kind < EVENT_KINDS; kind++)
            comparison->recordable[kind] |= strcmp(name, event_rows[kind].name) == 0;
    }
    free(own_build);
    return comparison;
}

void comparison_free(struct comparison *comparison)
{
    if (comparison)
        free(comparison->difference);
    free(comparison);
}

static bool same(const struct comparison *comparison, const struct event *replayed,
                 const struct event *recorded)
{
    if (replayed->kind != recorded->kind || replayed->host != recorded->host ||
        replayed->thread != recorded->thread)
        return false;
    if (comparison->other_programs || comparison->other_rdmasim || comparison->scrubbed)
        return event_essence(replayed) == event_essence(recorded);
    return replayed->time_ns == recorded->time_ns &&
           stack_hash(comparison->stacks, replayed->stack) ==
               stack_hash(trace_stacks(comparison->recorded), recorded->stack) &&
           memcmp(replayed->fields, recorded->fields, recorded->count * sizeof(uint64_t)) == 0 &&
           strncmp(replayed->text ?: "", recorded->text ?: "", EVENT_MAX_TEXT) == 0;
}

static void print_side(FILE *out, const char *side, struct stacks *stacks, uint64_t number,
                       const struct event *event)
{
    fprintf(out, "  %s: ", side);
    if (event)
        event_print(out, stacks, number, event);
    else
        fputs("the end of the run\n", out);
}

/* An event of NULL stands for the end of the replay. */
void comparison_step(struct comparison *comparison, const struct event *event, uint64_t number)
{
    const struct event *recorded = NULL;
    enum trace_status status;
    size_t length;

    if (comparison->difference || (event && !comparison->recordable[event->kind]))
        return;
    while ((status = trace_read(comparison->recorded, &recorded)) == TRACE_EVENT &&
           is_observation(recorded))
        recorded = NULL;
    if (status == TRACE_TRUNCATED ||
        (recorded ? event && same(comparison, event, recorded) : !event))
        return;

    FILE *out = open_memstream(&comparison->difference, &length);

    if (!out)
        die("out of memory");
    fprintf(out, "at event %" PRIu64 "\n", number);
    print_side(out, "recorded", trace_stacks(comparison->recorded), number, recorded);
    print_side(out, "replayed", comparison->stacks, number, event);
    fclose(out);
    comparison->difference[length - 1] = '\0';
}

static void list_likely_reasons(const struct comparison *comparison)
{
    const json_t *header = trace_header(comparison->recorded);

    if (strtoull(text_in(header, "environment"), NULL, 16) != environment_hash())
        log_msg("the environment variables are not those of the recording");
    if (json_is_false(json_object_get(trace_result(comparison->recorded), "replayable")))
        log_msg("the recording was marked as not replayable");
}

static void name_other_rdmasim(const struct comparison *comparison)
{
    const char *version = text_in(trace_header(comparison->recorded), "rdmasim");
    int age = strverscmp(version, RDMASIM_VERSION);

    /* The version is the trace's text, so only what a version can hold is shown. */
    log_msg(
        "the trace is from %s rdmasim (%.*s), so it was replayed by its choices, and its digest "
        "was not checked",
        age < 0 ? "an older" : (age > 0 ? "a newer" : "an older or another build of"),
        (int)strspn(version, "0123456789."), version);
}

bool comparison_finish(struct comparison *comparison, const json_t *result, uint64_t event_count)
{
    const char *digest = text_in(result, "digest");
    const struct event *skipped;

    comparison_step(comparison, NULL, event_count + 1);
    while (trace_read(comparison->recorded, &skipped) == TRACE_EVENT)
        continue;

    const json_t *recorded = trace_result(comparison->recorded);
    const char *difference = comparison->difference;
    bool same_digest = strcmp(digest, text_in(recorded, "digest")) == 0;

    if (comparison->other_rdmasim && !same_digest)
        name_other_rdmasim(comparison);
    else if (comparison->scrubbed && !same_digest)
        log_msg("the trace is scrubbed, so it was replayed by its choices, and its digest was not "
                "checked");
    if (!difference && !recorded) {
        log_msg("the replay matched the recording for as far as that goes; it has no digest to "
                "check");
    } else if (comparison->other_programs ||
               ((comparison->other_rdmasim || comparison->scrubbed) && !same_digest)) {
        log_msg("the %s %s%s", comparison->other_programs ? "changed program" : "replay",
                difference ? "parted from the recording " : "did all that the recording shows",
                difference ?: "");
    } else if (same_digest) {
        log_msg("the replay matches the recording: digest %s", digest);
    } else {
        log_msg("the replay parted from the recording %s",
                difference
                    ?: "in its system calls or thread order, though every event is the same");
        list_likely_reasons(comparison);
        return false;
    }
    return true;
}
