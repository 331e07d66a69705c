#include "sim/core/last_lines.h"

#include "traces/base/base.h"
#include "traces/print.h"

/* So that the finding still fits on the first screen. */
enum { MAX_LINES_SHOWN = 3, MAX_LINE_BYTES = 300 };

void last_lines_add(struct last_lines *lines, const char *bytes, size_t length)
{
    size_t taken = MIN(length, LAST_LINES_BYTES);
    size_t kept = MIN(lines->length, LAST_LINES_BYTES - taken);

    lines->cut |= kept < lines->length || taken < length;
    memmove(lines->text, lines->text + lines->length - kept, kept);
    memcpy(lines->text + kept, bytes + length - taken, taken);
    lines->length = kept + taken;
}

/* As C, C++, glog, Rust, Go, Java and Python word it. */
static bool tells_of_assertion(const char *line)
{
    static const char *const words[] = {"assert", "what():", "check failed", "panic", "exception"};

    for (size_t i = 0; i < COUNT(words); i++)
        if (strcasestr(line, words[i]))
            return true;
    return false;
}

json_t *last_lines_json(const struct last_lines *lines)
{
    const char *at = lines->text, *end = at + lines->length;
    json_t *array = json_array(), *assertion = NULL;

    for (const char *stop; at < end; at = stop + 1) {
        stop = memchr(at, '\n', (size_t)(end - at)) ?: end;
        if (stop == at || (at == lines->text && lines->cut && stop + 1 < end))
            continue;

        char *line = xasprintf("%.*s", (int)MIN(stop - at, MAX_LINE_BYTES), at);

        json_array_append_new(array, json_escaped(line));
        free(line);
        if (json_array_size(array) <= MAX_LINES_SHOWN)
            continue;
        if (tells_of_assertion(json_string_value(json_array_get(array, 0)))) {
            json_decref(assertion);
            assertion = json_incref(json_array_get(array, 0));
        }
        json_array_remove(array, 0);
    }
    if (assertion)
        json_array_insert_new(array, 0, assertion);
    return array;
}

void last_lines_print(const json_t *by_host)
{
    const json_t *lines;
    const char *host;

    json_object_foreach ((json_t *)by_host, host, lines) {
        for (size_t i = 0; i < json_array_size(lines); i++) {
            fprintf(stderr, "  %s printed: ", host);
            print_escaped(stderr, json_string_value(json_array_get(lines, i)));
            fputc('\n', stderr);
        }
    }
}
