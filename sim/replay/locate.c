#include "sim/replay/locate.h"

#include <ctype.h>
#include <glob.h>
#include <libgen.h>
#include <unistd.h>

#include "sim/os/program.h"
#include "sim/replay/trace_files.h"
#include "traces/scrub.h"
#include "traces/symbols.h"

/* Deep enough for a build folder, and shallow enough to be quick in a home folder. */
enum { MAX_DEPTH = 4 };

#define NAME_ENDS " \t\n=:,;'\"`()<>|&"

struct locator {
    char **trace_paths;
    size_t trace_count;
    struct stacks binaries; /* the modules of all the traces; read when first needed */
    bool has_read, scrubbed;
};

static void read_binaries(struct locator *locator)
{
    for (size_t i = 0; i < locator->trace_count && !locator->has_read; i++) {
        struct trace_reader *reader = open_trace(locator->trace_paths[i]);
        const struct stacks *stacks = trace_stacks(reader);
        const json_t *ids = json_object_get(trace_header(reader), "build_ids");

        for (const struct event *event; trace_read(reader, &event) == TRACE_EVENT;)
            continue;
        for (size_t j = 0; j < stacks->module_count; j++)
            stacks_add_module(&locator->binaries, "", stacks->modules[j].build_id);
        for (size_t j = 0; j < json_array_size(ids); j++)
            stacks_add_module(&locator->binaries, "", json_string_value(json_array_get(ids, j)));
        trace_reader_close(reader);
    }
    locator->has_read = true;
}

static bool was_recorded(struct locator *locator, const char *path)
{
    char *id = file_build_id(path);
    bool recorded = false;

    read_binaries(locator);
    for (size_t i = 0; id && i < locator->binaries.module_count; i++)
        recorded |= strcmp(id, locator->binaries.modules[i].build_id ?: "") == 0;
    free(id);
    return recorded;
}

static void append_literal(char **pattern, const char *text)
{
    for (; *text; text++)
        str_appendf(pattern, "%s%c", strchr("*?[\\", *text) ? "\\" : "", *text);
}

/* Depth 0 is the folder of the trace, and 1 the current one. */
static char *pattern_at(const struct locator *locator, size_t depth, const char *name)
{
    char *trace = xasprintf("%s", locator->trace_paths[0]), *pattern = NULL;

    append_literal(&pattern, depth ? "." : dirname(trace));
    for (size_t i = 1; i < depth; i++)
        str_appendf(&pattern, "/*");
    str_appendf(&pattern, "/");
    append_literal(&pattern, name);
    free(trace);
    return pattern;
}

/* The recorded binary of that name; or else the nearest file, if no other is as near; or NULL. */
static char *find_file(struct locator *locator, const char *name, bool is_program)
{
    char *nearest = NULL, *recorded = NULL;
    bool settled = false;

    for (size_t depth = 0; depth <= MAX_DEPTH && !recorded && (is_program || !settled); depth++) {
        char *pattern = pattern_at(locator, depth, name);
        glob_t found = {0};
        size_t count = 0;

        glob(pattern, GLOB_MARK, NULL, &found);
        for (size_t i = 0; i < found.gl_pathc && !recorded; i++) {
            const char *path = found.gl_pathv[i];

            if (path[strlen(path) - 1] == '/' || (is_program && access(path, X_OK)))
                continue;
            if (is_program && was_recorded(locator, path))
                recorded = xasprintf("%s", path);
            if (settled)
                continue;
            free(nearest);
            nearest = count++ ? NULL : xasprintf("%s", path);
        }
        settled |= count > 0;
        globfree(&found);
        free(pattern);
    }
    if (recorded)
        free(nearest);
    return recorded ?: nearest;
}

static char *locate_program(struct locator *locator, char *word)
{
    struct errbuf err;
    char *found = program_find(word, &err);
    const char *slash = strrchr(word, '/'), *name = slash ? slash + 1 : word;

    if (found && !access(found, F_OK)) {
        free(found);
        return word;
    }
    free(found);
    found = *name ? find_file(locator, name, true) ?: program_find(name, &err) : NULL;
    if (!found)
        return word;
    log_msg("%s is not here, so %s takes its place", word, found);
    free(word);
    return found;
}

/* The length of a "/folder1" or "folder1" that begins a path here, or 0. */
static size_t scrubbed_folder_bytes(const char *word, const char *at)
{
    const char *end = at + (*at == '/');
    bool begins = at == word || strchr(NAME_ENDS "@", at[-1]) || (at == word + 2 && *word == '-');

    if (!begins || !starts_with(end, SCRUBBED_FOLDER))
        return 0;
    end += strlen(SCRUBBED_FOLDER);
    if (!isdigit((unsigned char)*end))
        return 0;
    end += strspn(end, "0123456789");
    return strchr("/" NAME_ENDS, *end) ? (size_t)(end - at) : 0;
}

/* A file that is not found may be an output, so its folder becomes the current one. */
static char *locate_arguments(struct locator *locator, char *word)
{
    char *out = xasprintf("%s", "");

    for (const char *at = word; *at;) {
        size_t folder = scrubbed_folder_bytes(word, at);
        size_t length = folder && at[folder] == '/' ? strcspn(at + folder + 1, NAME_ENDS) : 0;
        char *name = length ? xasprintf("%.*s", (int)length, at + folder + 1) : NULL;
        char *found = name ? find_file(locator, name, false) : NULL;

        if (found)
            str_appendf(&out, "%s", found);
        else
            str_appendf(&out, "%c", folder ? '.' : *at);
        at += found ? folder + 1 + length : MAX(folder, 1);
        free(name);
        free(found);
    }
    free(word);
    return out;
}

void locate_files(char **words, char **trace_paths, size_t trace_count)
{
    struct locator locator = {trace_paths, trace_count};
    struct trace_reader *reader = open_trace(trace_paths[0]);
    bool is_program = true;

    locator.scrubbed = trace_is_scrubbed(reader);
    trace_reader_close(reader);
    for (char **word = words; *word; word++) {
        if (strcmp(*word, ":::") == 0) {
            is_program = true;
            continue;
        }

        /* The program follows `env` and its variables, unless that changes the folder. */
        bool is_prefix = is_program && (strcmp(*word, "env") == 0 || strchr(*word, '='));

        if (is_program && !is_prefix)
            *word = locate_program(&locator, *word);
        else if (locator.scrubbed && strcmp(*word, "env") != 0)
            *word = locate_arguments(&locator, *word);
        is_program = is_prefix && **word != '-';
    }
    stacks_free(&locator.binaries);
}
