/* Scrubs the header, the events and the result of a trace, each text as what it is. */
#include "traces/print.h"
#include "traces/scrub_state.h"

/* Bounds the memory for a step whose parts never end. */
enum { MAX_STEP_BYTES = 1 << 24 };

enum text_role {
    TEXT_UNKNOWN, /* nothing says what it may hold, so none of it is kept */
    TEXT_OWN,     /* one of rdmasim's own names */
    TEXT_VERSION,
    TEXT_VALUE,
    TEXT_PROSE,
    TEXT_PATH,
    TEXT_FOLDER,
    TEXT_ARGUMENT,
    TEXT_VARIABLE,
    TEXT_STEP,
};

/* A call's text is a device, a GID or an address, and needs no row. */
static const enum text_role roles[EVENT_KINDS] = {
    [EVENT_call_begun] = TEXT_OWN,    [EVENT_blocked] = TEXT_OWN,
    [EVENT_choice] = TEXT_OWN,        [EVENT_fault] = TEXT_OWN,
    [EVENT_packet] = TEXT_OWN,        [EVENT_build_id] = TEXT_OWN,
    [EVENT_rule_unfired] = TEXT_OWN,  [EVENT_library] = TEXT_VERSION,
    [EVENT_kernel] = TEXT_VERSION,    [EVENT_firmware] = TEXT_VERSION,
    [EVENT_machine] = TEXT_VALUE,     [EVENT_device] = TEXT_VALUE,
    [EVENT_gid] = TEXT_VALUE,         [EVENT_unseen] = TEXT_PROSE,
    [EVENT_packet_lost] = TEXT_PROSE, [EVENT_retry] = TEXT_PROSE,
    [EVENT_work_failed] = TEXT_PROSE, [EVENT_qp_failed] = TEXT_PROSE,
    [EVENT_waiting] = TEXT_PROSE,     [EVENT_stalled] = TEXT_PROSE,
    [EVENT_unsupported] = TEXT_PROSE, [EVENT_thread_name] = TEXT_PROSE,
    [EVENT_step_failed] = TEXT_PROSE, [EVENT_process_exec] = TEXT_PATH,
    [EVENT_module] = TEXT_PATH,       [EVENT_folder] = TEXT_FOLDER,
    [EVENT_argument] = TEXT_ARGUMENT, [EVENT_variable] = TEXT_VARIABLE,
    [EVENT_step] = TEXT_STEP,         [EVENT_device_step] = TEXT_OWN,
};

/* One reading of one trace. */
struct pass {
    struct scrubber *scrubber;
    struct trace_writer *writer; /* NULL while it only learns */
    char *last_word;             /* of the command that is being read */
    char *step;                  /* its parts so far */
};

static bool is_listed(const char *name, size_t length, const char *list)
{
    char *wanted = xasprintf(" %.*s ", (int)length, name);
    bool listed = strstr(list, wanted);

    free(wanted);
    return listed;
}

/* The word before says whether this one is a script or a user. */
static char *scrub_word(struct pass *pass, const char *word)
{
    const char *last = pass->last_word ?: "";
    bool is_script =
        *last == '-' && strlen(last) <= strlen("-exc") && last[strlen(last) - 1] == 'c';

    if (is_listed(last, strlen(last), " --user --username --login "))
        scrubber_hide_user(pass->scrubber, word);
    free(pass->last_word);
    pass->last_word = xasprintf("%s", word);
    return scrubber_text(pass->scrubber, word, is_script ? SCRUB_PROSE : SCRUB_WORD);
}

static char *scrub_folder(struct pass *pass, const char *path)
{
    char *inside = xasprintf("%s/", path),
         *text = scrubber_text(pass->scrubber, inside, SCRUB_WORD);

    text[strlen(text) - 1] = '\0';
    free(inside);
    return text;
}

/* Keeps the first `kept` bytes, which name an option or a variable. */
static char *scrub_after(struct pass *pass, const char *text, size_t kept, enum scrub_style style)
{
    char *value = scrubber_text(pass->scrubber, text + kept, style);
    char *whole = xasprintf("%.*s%s", (int)kept, text, value);

    free(value);
    return whole;
}

static char *scrub_variable(struct pass *pass, const char *setting)
{
    free(scrubber_text(pass->scrubber, setting, SCRUB_VALUE)); /* for what USER= tells */
    return scrub_after(pass, setting, strchr(setting, '=') ? strcspn(setting, "=") + 1 : 0,
                       SCRUB_WORD);
}

/* The simulator and the lab call their hosts host1 and so on, and a replay needs those names. */
static void learn_machine(struct scrubber *scrubber, const char *full_name)
{
    char *name = xasprintf("%.*s", (int)strcspn(full_name, "."), full_name);
    const char *domain = strchr(full_name, '.');
    bool is_ours =
        starts_with(name, "host") && name[4] && !name[4 + strspn(name + 4, "0123456789")];

    if (!is_ours && strcmp(name, "localhost") != 0)
        scrubber_hide_name(scrubber, name);
    if (domain && strchr(domain + 1, '.'))
        scrubber_hide_name(scrubber, domain + 1);
    free(name);
}

/* Most options take only rdmasim's own words, which a replay must still be able to read. */
static char *scrub_plan_line(struct pass *pass, const char *line)
{
    size_t name = strcspn(line, " ");

    if (is_listed(line, name,
                  " seed calm choice fault profile backend hosts daemon max-delay time-limit "
                  "preempt checks poison "))
        return xasprintf("%s", line);
    if (starts_with(line, "set ") && strstr(line, "name="))
        learn_machine(pass->scrubber, strchr(line, '=') + 1);
    if (is_listed(line, name, " set suppress "))
        name = strcspn(line, starts_with(line, "set ") ? "=" : ":");
    return scrub_after(pass, line, name, starts_with(line, "set ") ? SCRUB_VALUE : SCRUB_WORD);
}

/* `key` is that of the nearest object around the text. */
static char *scrub_member(struct pass *pass, const char *key, const char *text)
{
    size_t length = strlen(key);

    if (is_listed(key, length,
                  " rdmasim rdmasim_build build_ids backend environment digest verdict kind "
                  "severity host rule step fault signal time at "))
        return xasprintf("%s", text);
    if (is_listed(key, length, " commands command "))
        return scrub_word(pass, text);
    if (strcmp(key, "plan") == 0)
        return scrub_plan_line(pass, text);
    if (strcmp(key, "env") == 0)
        return scrub_variable(pass, text);
    if (strcmp(key, "cwd") == 0)
        return scrub_folder(pass, text);
    return scrubber_text(pass->scrubber, text,
                         strcmp(key, "kernel") == 0 ? SCRUB_NAMES : SCRUB_PROSE);
}

// NOLINTNEXTLINE(misc-no-recursion): the parser limits the depth
static json_t *scrub_json(struct pass *pass, const char *key, const json_t *json)
{
    /* Text that is not UTF-8 is a list of bytes there: see json_exact(). */
    bool is_bytes =
        json_is_integer(json_array_get(json, 0)) && is_listed(key, strlen(key), " commands plan ");
    json_t *copy, *value;
    const char *name;
    size_t index;

    if (json_is_string(json) || is_bytes) {
        char *original = json_bytes(json), *text = scrub_member(pass, key, original ?: "");

        copy = json_exact(text);
        free(original);
        free(text);
        return copy;
    }
    copy = json_copy((json_t *)json);
    json_array_foreach (json, index, value)
        json_array_set_new(copy, index, scrub_json(pass, key, value));
    json_object_foreach ((json_t *)json, name, value)
        json_object_set_new(copy, name, scrub_json(pass, name, value));
    return copy;
}

/* NULL: the text stays as it is. */
static char *scrub_event_text(struct pass *pass, const struct event *event)
{
    struct scrubber *scrubber = pass->scrubber;
    const char *text = event->text;

    switch (event->kind < CALL_KINDS ? TEXT_PROSE : roles[event->kind]) {
    case TEXT_OWN:
        return NULL;
    case TEXT_VERSION:
        return scrubber_text(scrubber, text, SCRUB_NAMES);
    case TEXT_VALUE:
        return scrubber_text(scrubber, text, SCRUB_VALUE);
    case TEXT_PROSE:
        return scrubber_text(scrubber, text, SCRUB_PROSE);
    case TEXT_PATH:
        return scrubber_text(scrubber, text, SCRUB_WORD);
    case TEXT_FOLDER:
        return scrub_folder(pass, text);
    case TEXT_ARGUMENT:
        return scrub_word(pass, text);
    case TEXT_VARIABLE:
        return scrub_variable(pass, text);
    default:
        return xasprintf("hidden%u", scrub_number(&scrubber->texts, text, strlen(text)));
    }
}

/* The clocks keep their distances, by which traces are merged. */
static void scrub_clock(struct pass *pass, struct event *event)
{
    uint64_t *earliest_ns = &pass->scrubber->earliest_ns;

    *earliest_ns = MIN(*earliest_ns, event->as_clock.realtime_ns);
    event->as_clock.realtime_ns -= *earliest_ns;
}

static void put_event(const struct pass *pass, const struct event *event)
{
    if (pass->writer)
        trace_write(pass->writer, event);
}

/* A step is JSON in several parts, and a name may lie across two of them. */
static void scrub_step(struct pass *pass, struct event part)
{
    str_appendf(&pass->step, "%s", part.text ?: "");
    if (part.as_step.more && strlen(pass->step) < MAX_STEP_BYTES)
        return;

    json_t *original = json_loads(pass->step, 0, NULL), *copy = scrub_json(pass, "", original);
    char *text = json_dumps(copy, JSON_COMPACT | JSON_ENSURE_ASCII);

    for (part.text = text; part.text;
         part.text = part.as_step.more ? part.text + EVENT_MAX_TEXT : NULL) {
        part.as_step.more = strnlen(part.text, EVENT_MAX_TEXT + 1) > EVENT_MAX_TEXT;
        put_event(pass, &part);
    }
    json_decref(original);
    json_decref(copy);
    free(text);
    free(pass->step);
    pass->step = NULL;
}

static void scrub_event(struct pass *pass, struct event event)
{
    if (roles[event.kind] == TEXT_STEP) {
        scrub_step(pass, event);
        return;
    }
    if (event.kind == EVENT_machine && event.text)
        learn_machine(pass->scrubber, event.text);
    if (event.kind == EVENT_clock)
        scrub_clock(pass, &event);

    char *text = event.text ? scrub_event_text(pass, &event) : NULL;

    event.text = text ?: event.text;
    put_event(pass, &event);
    free(text);
}

static json_t *scrub_header(struct pass *pass, const struct trace_reader *reader)
{
    json_t *original = json_copy((json_t *)trace_header(reader));

    json_object_del(original, "events"); /* a writer adds its own */

    json_t *header = scrub_json(pass, "", original);

    json_object_set_new(header, "scrubbed", json_true());
    json_decref(original);
    return header;
}

/* Returns the copy's result. A compressed trace must have one, even if the original had none. */
static json_t *scrub_events(struct pass *pass, struct trace_reader *reader,
                            enum trace_status *status)
{
    const struct event *event;

    while ((*status = trace_read_any(reader, &event)) == TRACE_EVENT)
        scrub_event(pass, *event);

    json_t *result = scrub_json(pass, "", trace_result(reader)) ?: json_object();

    if (*status != TRACE_END)
        json_object_set_new(result, "cut_short", json_true());
    free(pass->last_word);
    free(pass->step);
    return result;
}

enum trace_status scrubber_learn(struct scrubber *scrubber, struct trace_reader *reader)
{
    struct pass pass = {scrubber};
    enum trace_status status;

    json_decref(scrub_header(&pass, reader));
    json_decref(scrub_events(&pass, reader, &status));
    return status;
}

int scrubber_copy(struct scrubber *scrubber, struct trace_reader *reader, int fd)
{
    struct pass pass = {scrubber};
    json_t *header = scrub_header(&pass, reader);
    enum trace_status status;

    if (!(pass.writer = trace_writer_open(fd, header)))
        die("out of memory");

    json_t *result = scrub_events(&pass, reader, &status);
    int error = trace_writer_close(pass.writer, result);

    json_decref(header);
    json_decref(result);
    return error;
}

bool trace_is_scrubbed(const struct trace_reader *reader)
{
    return json_is_true(json_object_get(trace_header(reader), "scrubbed"));
}

bool trace_was_cut_short(const struct trace_reader *reader)
{
    return json_is_true(json_object_get(trace_result(reader), "cut_short"));
}
