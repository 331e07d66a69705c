#include "sim/core/comparison.h"

#include <inttypes.h>

#include "sim/sched/task.h"
#include "traces/filter.h"

static char *parting; /* the first pair of events that differ */

static bool same(const struct event *a, const struct stacks *stacks, const struct event *recorded)
{
    /* Another binary has other addresses. */
    if (run->changed)
        return a->kind == recorded->kind && a->host == recorded->host &&
               a->thread == recorded->thread && event_essence(a) == event_essence(recorded);
    return a->kind == recorded->kind && a->time_ns == recorded->time_ns &&
           a->host == recorded->host && a->thread == recorded->thread &&
           stack_hash(stacks, a->stack) ==
               stack_hash(trace_stacks(run->recorded), recorded->stack) &&
           memcmp(a->fields, recorded->fields, recorded->count * sizeof(a->fields[0])) == 0 &&
           strncmp(a->text ? a->text : "", recorded->text ? recorded->text : "", EVENT_MAX_TEXT) ==
               0;
}

/* An event of NULL stands for the end of the replay. */
void comparison_step(const struct event *event, uint64_t number, struct stacks *stacks)
{
    const struct event *recorded = NULL;
    size_t length;

    if (parting)
        return;

    enum trace_status status;

    while ((status = trace_read(run->recorded, &recorded)) == TRACE_EVENT &&
           is_observation(recorded))
        recorded = NULL;

    if (status == TRACE_TRUNCATED || (recorded ? event && same(event, stacks, recorded) : !event))
        return;

    FILE *out = open_memstream(&parting, &length);

    if (!out)
        die("out of memory");
    fprintf(out, "at event %" PRIu64 "\n  recorded: ", number);
    if (recorded)
        event_print(out, trace_stacks(run->recorded), number, recorded);
    fputs(recorded ? "  replayed: " : "the end of the run\n  replayed: ", out);
    if (event)
        event_print(out, stacks, number, event);
    fputs(event ? "" : "the end of the run\n", out);
    fclose(out);
    parting[length - 1] = '\0';
}

static const char *text_in(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : "";
}

static void list_suspects(void)
{
    const json_t *header = trace_header(run->recorded);

    if (strtoull(text_in(header, "environment"), NULL, 16) != environment_hash())
        log_msg("the environment variables are not those of the recording");
    if (strcmp(text_in(header, "rdmasim"), RDMASIM_VERSION) != 0)
        log_msg("another version of rdmasim made the recording");
    if (json_is_false(json_object_get(trace_result(run->recorded), "replayable")))
        log_msg("the recording was marked as not replayable");
}

bool comparison_finish(const json_t *result, uint64_t event_count, struct stacks *stacks)
{
    const char *digest = text_in(result, "digest");
    const struct event *skipped;

    comparison_step(NULL, event_count + 1, stacks);
    while (trace_read(run->recorded, &skipped) == TRACE_EVENT)
        continue;

    const json_t *recorded = trace_result(run->recorded);

    if (!parting && !recorded) {
        log_msg(
            "the replay matched the recording for as far as that goes; it has no digest to check");
        return true;
    }
    if (run->changed) {
        log_msg("the changed program %s%s",
                parting ? "parted from the recording " : "did all that the recording shows",
                parting ?: "");
        return true;
    }
    if (strcmp(digest, text_in(recorded, "digest")) == 0) {
        log_msg("the replay matches the recording: digest %s", digest);
        return true;
    }
    log_msg("the replay parted from the recording %s",
            parting ? parting
                    : "in its system calls or thread order, though every event is the same");
    list_suspects();
    return false;
}
