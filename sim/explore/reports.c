#include "sim/explore/reports.h"

#include <ctype.h>

#include "sim/explore/judge.h"
#include "traces/base/quote.h"

static const char *const lists[] = {"failures", "known"};

char *failure_id(const char *cause)
{
    char *id = xzalloc(strlen(cause) + 1), *end = id;

    while (*cause) {
        if (starts_with(cause, "+0x"))
            cause += strlen("+0x") + strspn(cause + strlen("+0x"), "0123456789abcdef");
        else if (*cause == ':' && isdigit((unsigned char)cause[1]))
            cause += 1 + strspn(cause + 1, "0123456789");
        else
            *end++ = *cause++;
    }
    return id;
}

static json_int_t number_in(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

json_t *search_result_read(const char *path)
{
    FILE *file = fopen(path, "re");
    json_error_t error;

    if (!file)
        die("cannot read %s: %s", path, strerror(errno));
    if (file_starts_with(path, BYTE_ORDER_MARK))
        fseek(file, 3, SEEK_SET);

    json_t *result = json_loadf(file, 0, &error);

    fclose(file);
    if (!result)
        die("%s:%d: this is not JSON in UTF-8: %s", path, error.line, error.text);
    if (!json_is_array(json_object_get(result, "failures")))
        die("%s is not a result of `rdmasim explore --json`: it has no list of failures", path);
    for (size_t list = 0; list < COUNT(lists); list++) {
        const json_t *entries = json_object_get(result, lists[list]);

        for (size_t i = 0; i < json_array_size(entries); i++)
            if (!*json_member_text(json_array_get(entries, i), "id"))
                die("%s: a failure has no id, as before rdmasim 0.2.0; run that search again",
                    path);
    }
    return result;
}

/* Its index, or the array's size. */
static size_t find_id(const json_t *entries, const char *id)
{
    size_t i = 0;

    while (i < json_array_size(entries) &&
           strcmp(json_member_text(json_array_get(entries, i), "id"), id) != 0)
        i++;
    return i;
}

bool search_result_has(const json_t *result, const char *id)
{
    for (size_t list = 0; list < COUNT(lists); list++) {
        const json_t *entries = json_object_get(result, lists[list]);

        if (find_id(entries, id) < json_array_size(entries))
            return true;
    }
    return false;
}

static void merge_entry(json_t *entries, json_t *entry)
{
    size_t index = find_id(entries, json_member_text(entry, "id"));
    json_t *kept = json_array_get(entries, index);

    if (!kept) {
        json_array_append(entries, entry);
        return;
    }

    json_int_t count = number_in(kept, "count") + number_in(entry, "count");

    if (number_in(entry, "departures") < number_in(kept, "departures"))
        json_array_set(entries, index, kept = entry);
    json_object_set_new(kept, "count", json_integer(count));
}

static void merge_list(json_t *total, const json_t *result, const char *key)
{
    const json_t *entries = json_object_get(result, key);

    if (!json_object_get(total, key))
        json_object_set_new(total, key, json_array());
    for (size_t i = 0; i < json_array_size(entries); i++)
        merge_entry(json_object_get(total, key), json_array_get(entries, i));
}

void search_result_merge(json_t *total, const json_t *result)
{
    json_object_set_new(total, "runs",
                        json_integer(number_in(total, "runs") + number_in(result, "runs")));
    json_object_set_new(
        total, "dma_race_runs",
        json_integer(number_in(total, "dma_race_runs") + number_in(result, "dma_race_runs")));
    for (size_t list = 0; list < COUNT(lists); list++)
        merge_list(total, result, lists[list]);
    merge_list(total, result, "dma_races");
}

/* XML cannot hold most control characters at all, so they are written out as \xNN. */
static void put_xml(FILE *out, const char *text)
{
    for (size_t length; *text; text += MAX(length, 1)) {
        length = printable_bytes(text);
        if (strchr("<>&\"'\n", *text))
            fprintf(out, "&#%d;", *text);
        else if (length)
            fwrite(text, 1, length, out);
        else
            fprintf(out, "\\x%02x", (unsigned char)*text);
    }
}

static void put_line(FILE *out, const char *label, const char *text)
{
    put_xml(out, label);
    put_xml(out, text);
    fputc('\n', out);
}

static void put_failure(FILE *out, const json_t *failure, json_int_t runs)
{
    const json_t *story = json_object_get(failure, "story");
    const json_t *finding = json_array_get(json_object_get(failure, "findings"), 0);

    fputs("<failure type=\"", out);
    put_xml(out, json_member_text(failure, "verdict"));
    fprintf(out, "\" message=\"in %lld of %lld runs, first with seed %lld\">",
            number_in(failure, "count"), runs, number_in(failure, "first_seed"));
    for (size_t i = 0; i < json_array_size(story); i++)
        put_line(out, "", json_string_value(json_array_get(story, i)) ?: "");
    if (finding)
        put_line(out, "", json_member_text(finding, "message"));
    put_line(out, "plan: ", json_member_text(failure, "plan"));
    put_line(out, "trace: ", json_member_text(failure, "trace"));
    fputs("</failure>", out);
}

static void begin_case(FILE *out, const char *name)
{
    fputs("<testcase classname=\"rdmasim.explore\" name=\"", out);
    put_xml(out, name);
    fputs("\">", out);
}

/* A case for each cause, and one that passes if there is no new cause. */
void search_result_save_junit(const json_t *result, struct staged_file *file)
{
    FILE *out = staged_stream(file);
    const json_t *failures = json_object_get(result, "failures"),
                 *known = json_object_get(result, "known");
    size_t failed = json_array_size(failures), skipped = json_array_size(known);

    fprintf(out,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n<testsuite name=\"rdmasim "
            "explore\" tests=\"%zu\" failures=\"%zu\" errors=\"0\" skipped=\"%zu\">\n",
            MAX(failed, 1) + skipped, failed, skipped);
    if (!failed) {
        begin_case(out, "no new failure");
        fputs("</testcase>\n", out);
    }
    for (size_t i = 0; i < failed; i++) {
        begin_case(out, json_member_text(json_array_get(failures, i), "id"));
        put_failure(out, json_array_get(failures, i), number_in(result, "runs"));
        fputs("</testcase>\n", out);
    }
    for (size_t i = 0; i < skipped; i++) {
        begin_case(out, json_member_text(json_array_get(known, i), "id"));
        fputs("<skipped message=\"a known failure, from the baseline\"/></testcase>\n", out);
    }
    fputs("</testsuite>\n</testsuites>\n", out);
    staged_commit(file, close_output(out));
}
