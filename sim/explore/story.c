#include "sim/explore/story.h"

#include <inttypes.h>

#include "sim/core/last_lines.h"
#include "sim/explore/judge.h"
#include "sim/explore/operations.h"
#include "traces/print.h"
#include "traces/symbols.h"

/* More would not be read, and the plan has them all. */
enum { MAX_SENTENCES = 12 };

/* The first frame or two are often a wrapper around the verb, and its caller is what matters. */
enum { MAX_FRAMES_TOLD = 4 };

struct sentence {
    char *text;
    char *meanwhile; /* the first notable call of another thread during the delay, or NULL */
    uint32_t host, thread;
    uint64_t delay_ends_ns;
};

char *story_location(struct stacks *stacks, uint32_t stack)
{
    char *const *lines = stack_lines(stacks, stack);
    char *text = NULL;

    for (size_t i = 0; i < MAX_FRAMES_TOLD && lines[i]; i++)
        str_appendf(&text, "%s%s", i ? ", from " : " (", lines[i]);
    str_appendf(&text, "%s", text ? ")" : "");
    return text;
}

static char *choice_sentence(struct choice_name name, const struct event *event,
                             struct stacks *stacks)
{
    const struct choice_kind *kind = &choice_kinds[name.kind];
    const char *placeholder = strstr(kind->words, "%s");
    char *value = choice_value_text(name.kind, AS(choice, event)->value, " "), *text = NULL;
    char *location = story_location(stacks, event->stack);

    assert(placeholder);
    str_appendf(&text, "host%u", name.host);
    if (kind->owner != OF_HOST)
        str_appendf(&text, "'s %s %u", kind->owner == OF_QP ? "qp" : "thread", name.who);
    str_appendf(&text, " %.*s%s%s", (int)(placeholder - kind->words), kind->words, value,
                placeholder + strlen("%s"));
    if (name.point >= POINTS)
        str_appendf(&text, " the instruction at %s%s", point_name(name.point),
                    name.ordinal ? ", at visit" : "");
    else if (name.point)
        str_appendf(&text, " %s", point_name(name.point));
    if (name.kind == CHOICE_START)
        str_appendf(&text, ".");
    else if (name.ordinal)
        str_appendf(&text, " number %" PRIu64 "%s.", name.ordinal, location);
    else
        str_appendf(&text, ", every time%s.", location);
    free(value);
    free(location);
    return text;
}

/* The calls that usually are the other half of a race. */
static bool is_notable(const struct event *event)
{
    return event->kind == EVENT_ibv_post_send || event->kind == EVENT_ibv_poll_cq ||
           event->kind == EVENT_ibv_dereg_mr || event->kind == EVENT_ibv_destroy_qp ||
           event->kind == EVENT_rdma_connect || event->kind == EVENT_rdma_disconnect ||
           event->kind == EVENT_rdma_get_cm_event;
}

static void add_meanwhile(struct sentence *sentence, const struct event *event,
                          struct stacks *stacks)
{
    if (sentence->meanwhile || event->time_ns >= sentence->delay_ends_ns ||
        event->thread == sentence->thread)
        return;

    char *location = story_location(stacks, event->stack);

    sentence->meanwhile =
        xasprintf(" Meanwhile %s of host%u got through %s%s.",
                  event->host == sentence->host && sentence->thread ? "another thread" : "a thread",
                  event->host, event_rows[event->kind].name, location);
    free(location);
}

/* Makes a sentence for each of the trial's choices where it first occurs. Returns how many. */
static size_t read_sentences(const struct outcome *outcome,
                             struct sentence sentences[MAX_SENTENCES])
{
    struct trace_reader *reader = outcome_open_trace(outcome);
    struct stacks *stacks = trace_stacks(reader);
    struct forced_choices choices = {0};
    const struct event *event;
    bool *told = xzalloc(outcome->trial.choice_count * sizeof(bool));
    size_t count = 0;

    for (size_t i = 0; i < outcome->trial.choice_count; i++)
        forced_add(&choices, outcome->trial.choices[i].name, 0);
    while (trace_read(reader, &event) == TRACE_EVENT) {
        const struct forced_choice *choice = NULL;
        struct choice_name name;
        struct errbuf err;

        if (event->kind == EVENT_choice && choice_name_read(event->text, &name, &err))
            choice = forced_find(&choices, name);
        if (choice && !told[choice - choices.rows] && count < MAX_SENTENCES) {
            uint64_t delay_ns = choice_kinds[name.kind].is_time ? AS(choice, event)->value : 0;

            told[choice - choices.rows] = true;
            sentences[count++] =
                (struct sentence){.text = choice_sentence(choice->name, event, stacks),
                                  .host = event->host,
                                  .thread = event->thread,
                                  .delay_ends_ns = event->time_ns + delay_ns};
        }
        for (size_t i = 0; i < count && is_notable(event); i++)
            add_meanwhile(&sentences[i], event, stacks);
    }
    free(told);
    forced_clear(&choices);
    trace_reader_close(reader);
    return count;
}

json_t *story_of(const struct outcome *outcome, const struct run_config *config)
{
    const struct trial *trial = &outcome->trial;
    struct sentence sentences[MAX_SENTENCES];
    size_t count = read_sentences(outcome, sentences);
    json_t *story = json_array();

    for (size_t i = 0; i < trial->rule_count; i++)
        json_array_append_new(story, json_sprintf("This was injected: %s.", trial->rules[i].text));
    for (struct sentence *sentence = sentences; sentence < sentences + count; sentence++) {
        str_appendf(&sentence->text, "%s", sentence->meanwhile ?: "");
        json_array_append_new(story, json_escaped(sentence->text));
        free(sentence->text);
        free(sentence->meanwhile);
    }
    if (trial->choice_count > count)
        json_array_append_new(
            story, json_sprintf("The plan has %zu more choices.", trial->choice_count - count));
    if (trial->seed && !trial->default_schedule)
        json_array_append_new(story,
                              json_sprintf("It was not shrunk, so it has all the delays of seed "
                                           "%" PRIu64 ".",
                                           trial->seed));
    if (!json_array_size(story) && config->choices.count)
        json_array_append_new(story, json_string("It fails with only the choices that you gave."));
    else if (!json_array_size(story))
        json_array_append_new(story, json_string("It fails with the default schedule."));
    return story;
}

void story_add_failed_wr(json_t *story, struct pool *pool, const struct trial *failing)
{
    if (!failing->rule_count || pool_was_interrupted(pool))
        return;

    struct trial trial = *failing;

    trial.device_steps = true;

    struct outcome outcome = pool_run(pool, &trial, DETAIL_TRACE);
    struct operations *run = outcome.result ? operations_read(outcome_open_trace(&outcome)) : NULL;
    char *sentence = run ? operations_failed_wr(run) : NULL;

    if (sentence)
        json_array_insert_new(story, failing->rule_count, json_escaped(sentence));
    free(sentence);
    operations_free(run);
    outcome_free(&outcome);
}

static void print_indented(const char *text)
{
    char *copy = xasprintf("%s", text), *rest = copy;

    for (char *line; (line = strsep(&rest, "\n"));) {
        fputs("  ", stderr);
        print_escaped(stderr, line);
        fputc('\n', stderr);
    }
    free(copy);
}

/* `step` has a "what" and a "stack". */
static void print_step(const char *prefix, const json_t *step, const char *host)
{
    const json_t *stack = json_object_get(step, "stack");
    const char *thread = json_member_text(step, "thread_name"),
               *own = json_member_text(step, "host");
    char *line = xasprintf("%s%s", prefix, json_member_text(step, "what"));

    for (size_t i = 0; i < MIN(json_array_size(stack), MAX_FRAMES_TOLD); i++)
        str_appendf(&line, "%s%s", i ? ", from " : " at ",
                    json_string_value(json_array_get(stack, i)));
    if (*thread)
        str_appendf(&line, ", in thread %s", thread);
    if (strcmp(own, host) != 0)
        str_appendf(&line, ", on %s", own);
    print_indented(line);
    free(line);
}

void story_print_finding(const json_t *finding)
{
    const json_t *history = json_object_get(finding, "history");

    print_indented(json_member_text(finding, "message"));
    for (size_t i = 0; i < json_array_size(history); i++)
        print_step("", json_array_get(history, i), json_member_text(finding, "host"));
}

static void print_race(const json_t *race)
{
    const char *host = json_member_text(json_array_get(race, 0), "host");

    if (!json_array_size(race))
        return;
    fprintf(stderr, "  The race is %son %s. It fails in this order, and passes in the other:\n",
            json_is_true(json_object_get(json_array_get(race, 0), "exact")) ? "" : "near these, ",
            host);
    print_step("  1. ", json_array_get(race, 0), host);
    print_step("  2. ", json_array_get(race, 1), host);
}

void story_print(const json_t *entry, const json_t *finding)
{
    const json_t *story = json_object_get(entry, "story");
    const json_t *shown = finding ?: exit_finding(entry);
    bool explained = names_a_cause(finding);

    if (!explained) {
        print_indented("No finding explains this failure.");
        last_lines_print(json_object_get(entry, "last_lines"));
    }
    for (size_t i = 0; i < json_array_size(story); i++)
        print_indented(json_string_value(json_array_get(story, i)));
    if (shown)
        story_print_finding(shown);
    print_race(json_object_get(entry, "race"));
    if (explained)
        last_lines_print(json_object_get(entry, "last_lines"));
}
