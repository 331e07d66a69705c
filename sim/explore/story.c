/* A trial as the lines of a plan, and in words. */
#include <inttypes.h>
#include <string.h>

#include "sim/explore/explore.h"
#include "traces/print.h"
#include "traces/symbols.h"

enum { MOST_SENTENCES = 12 };

static char *value_text(enum choice kind, uint64_t value, const char *gap)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    size_t unit = 0;

    if (!choice_kinds[kind].is_time)
        return xasprintf("%" PRIu64, value);
    for (; unit + 1 < COUNT(units) && value % 1000 == 0; unit++)
        value /= 1000;
    return xasprintf("%" PRIu64 "%s%s", value, gap, units[unit]);
}

char **trial_lines(const struct trial *trial)
{
    char **lines = NULL, name[CHOICE_TEXT_BYTES];
    size_t count = 0;

    if (trial->seed)
        APPEND(lines, count, xasprintf("seed %" PRIu64, trial->seed));
    if (trial->seed && trial->calm)
        APPEND(lines, count, xasprintf("calm on"));
    if (*trial->rule)
        APPEND(lines, count, xasprintf("fault %s", trial->rule));
    for (char **line = trial->lines; line && *line; line++)
        APPEND(lines, count, xasprintf("%s", *line));
    for (const struct departure *it = trial->departures;
         it < trial->departures + trial->departure_count; it++) {
        char *value = value_text(it->name.kind, it->value, "");

        choice_name_write(it->name, name);
        APPEND(lines, count, xasprintf("choice %s=%s", name, value));
        free(value);
    }
    APPEND(lines, count, NULL);
    return lines;
}

struct sentence {
    char *text, *meanwhile;
    uint32_t host, thread;
    uint64_t until_ns;
};

static char *place_text(struct stacks *stacks, uint32_t stack)
{
    char *const *lines = stack_lines(stacks, stack);

    if (!lines[0])
        return xasprintf("%s", "");
    return xasprintf(" (%s%s%s)", lines[0], lines[1] ? ", from " : "", lines[1] ?: "");
}

static char *opening(struct choice_name name, const struct event *event, struct stacks *stacks)
{
    const struct choice_kind *kind = &choice_kinds[name.kind];
    const char *gap = strstr(kind->words, "%s");
    char *value = value_text(name.kind, AS(choice, event)->value, " "), *text = NULL;
    char *place = place_text(stacks, event->stack);

    str_appendf(&text, "host%u", name.host);
    if (kind->owner)
        str_appendf(&text, "'s %s %u", kind->owner == OF_QP ? "qp" : "thread", name.who);
    str_appendf(&text, " %.*s%s%s", (int)(gap - kind->words), kind->words, value, gap + 2);
    if (name.point)
        str_appendf(&text, " %s", point_name(name.point));
    if (name.ordinal)
        str_appendf(&text, " number %" PRIu64 "%s.", name.ordinal, place);
    else if (name.kind != CHOICE_START)
        str_appendf(&text, ", every time%s.", place);
    free(value);
    free(place);
    return text;
}

static bool is_news(const struct event *event)
{
    return event->kind == EVENT_ibv_post_send || event->kind == EVENT_ibv_poll_cq ||
           event->kind == EVENT_ibv_dereg_mr || event->kind == EVENT_ibv_destroy_qp ||
           event->kind == EVENT_rdma_connect || event->kind == EVENT_rdma_disconnect ||
           event->kind == EVENT_rdma_get_cm_event;
}

static void note_news(struct sentence *sentence, const struct event *event, struct stacks *stacks)
{
    if (sentence->meanwhile || event->time_ns >= sentence->until_ns ||
        event->thread == sentence->thread)
        return;

    char *place = place_text(stacks, event->stack);

    sentence->meanwhile =
        xasprintf(" Meanwhile %s of host%u got through %s%s.",
                  event->host == sentence->host && sentence->thread ? "another thread" : "a thread",
                  event->host, event_rows[event->kind].name, place);
    free(place);
}

json_t *story_of(const struct outcome *outcome)
{
    const struct trial *trial = &outcome->trial;
    struct trace_reader *reader = outcome_trace(outcome);
    struct sentence sentences[MOST_SENTENCES];
    struct forced_choices untold = {0};
    json_t *story = json_array();
    const struct event *event;
    size_t count = 0;

    for (size_t i = 0; i < trial->departure_count; i++)
        forced_add(&untold, trial->departures[i].name, 0);
    while (trace_read(reader, &event) == TRACE_EVENT) {
        struct choice_name name;
        struct errbuf err;
        struct forced_choice *row =
            event->kind == EVENT_choice && choice_name_read(event->text, &name, &err)
                ? forced_find(&untold, name)
                : NULL;

        if (row && !row->used && count < MOST_SENTENCES) {
            row->used = true;
            sentences[count++] = (struct sentence){
                opening(row->name, event, trace_stacks(reader)), NULL, event->host, event->thread,
                event->time_ns + (choice_kinds[name.kind].is_time ? AS(choice, event)->value : 0)};
        }
        for (size_t i = 0; i < count && is_news(event); i++)
            note_news(&sentences[i], event, trace_stacks(reader));
    }
    if (*trial->rule)
        json_array_append_new(story, json_sprintf("This was injected: %s.", trial->rule));
    for (struct sentence *sentence = sentences; sentence < sentences + count; sentence++) {
        str_appendf(&sentence->text, "%s", sentence->meanwhile ?: "");
        json_array_append_new(story, json_escaped(sentence->text));
        free(sentence->text);
        free(sentence->meanwhile);
    }
    if (trial->departure_count > count)
        json_array_append_new(story, json_sprintf("The plan has %zu more departures.",
                                                  trial->departure_count - count));
    if (!json_array_size(story))
        json_array_append_new(story, json_string("It needs no departure from the calm run."));
    free(untold.rows);
    map_clear(&untold.by_key);
    trace_reader_close(reader);
    return story;
}
