#include "sim/explore/plan_file.h"

#include <xxhash.h>

#include "traces/base/files.h"
#include "traces/base/quote.h"
#include "traces/print.h"

/* Even if every byte is escaped, the line is within what a plan may have. */
enum { MAX_COMMENT_BYTES = 1000 };

/* Whether the reader of plans would cut it, trim it, or take quotes off it. */
static bool needs_escapes(const char *value)
{
    const char *end = value;

    for (size_t bytes; (bytes = printable_bytes(end));)
        end += bytes;
    return *end || end == value || end[-1] == ' ' || strchr(" '\"#$=", *value) ||
           strstr(value, " #");
}

static void put_option(FILE *out, const char *line)
{
    int name_bytes = (int)strcspn(line, " ");
    const char *value = line + name_bytes + 1;
    char *escaped = needs_escapes(value) ? escaped_word(value) : NULL;

    fprintf(out, "%.*s %s\n", name_bytes, line, escaped ?: value);
    free(escaped);
}

static void put_comment(FILE *out, const char *text)
{
    char *cut = xasprintf("# %.*s", MAX_COMMENT_BYTES, text);

    print_escaped(out, cut);
    fputc('\n', out);
    free(cut);
}

/* Of lines with the same key only the last has any effect. 0: every such line counts. */
static uint64_t key_of(const char *line)
{
    if (starts_with(line, "choice "))
        return XXH3_64bits(line, strcspn(line, "="));
    if (starts_with(line, "seed ") || starts_with(line, "calm ") || starts_with(line, "max-delay "))
        return XXH3_64bits(line, strcspn(line, " "));
    return 0;
}

/* A copy with a plan of its own, and no rules or choices, for trial_apply() to change. */
static struct run_config plan_of(const struct run_config *config)
{
    struct run_config copy = {0};

    for (size_t i = 0; i < config->plan_lines; i++)
        APPEND(copy.plan, copy.plan_lines, xasprintf("%s", config->plan[i]));
    return copy;
}

void plan_file_write(const struct trial *trial, const struct run_config *config,
                     const json_t *comments, const char *path)
{
    struct staged_file *file = staged_open(path, "the plan", 0666);
    FILE *out = staged_stream(file);
    struct run_config whole = plan_of(config);
    struct map last_by_key = {0};

    trial_apply(trial, &whole);
    for (size_t i = 0; i < json_array_size(comments); i++)
        put_comment(out, json_string_value(json_array_get(comments, i)) ?: "");
    for (size_t i = 0; i < whole.plan_lines; i++)
        map_put(&last_by_key, key_of(whole.plan[i]), &whole.plan[i]);
    for (size_t i = 0; i < whole.plan_lines; i++) {
        uint64_t key = key_of(whole.plan[i]);

        if (!key || map_get(&last_by_key, key) == &whole.plan[i])
            put_option(out, whole.plan[i]);
        free(whole.plan[i]);
    }
    staged_commit(file, close_output(out));
    map_clear(&last_by_key);
    map_clear(&whole.choices.by_key);
    free(whole.choices.rows);
    free(whole.rules);
    free(whole.plan);
}
