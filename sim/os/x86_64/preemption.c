#include "sim/os/x86_64/preemption.h"

#include <xxhash.h>

#include "shim/strategy/preemption.h"
#include "sim/core/choices.h"
#include "sim/core/code_points.h"
#include "sim/os/code_map.h"
#include "sim/os/x86_64/candidates.h"

/* One executable mapping. */
struct text {
    char *path, stem[MAX_STEM_LENGTH + 1];
    struct span span;
    uint64_t bias;       /* from an offset to its address */
    uint64_t key;        /* hashes its sites */
    uint64_t pool_bytes; /* of the code that it shares a sample with */
    struct code_file file;
};

struct survey {
    const struct process *process;
    uint64_t start, length;
    struct text *texts;
    size_t count;
    bool past_program; /* which has the lowest address of all code */
    uint64_t library_bytes;
};

struct selection {
    const struct run *run;
    const struct text *text;
    const struct forced_choice *forced; /* NULL: the seed selects */
};

bool preemption_is_wanted(const struct run *run)
{
    const struct forced_choices *forced = &run->config->choices;

    for (size_t i = 0; i < forced->count; i++)
        if (code_point_of(forced->rows[i].name.point))
            return true;
    return strategy_preempts(choices_strategy(run));
}

/* These have no race of the program's, and would take most of a small program's sample. */
static bool is_runtime(const char *name)
{
    static const char *const prefixes[] = {"libstdc++.", "libc++",   "libgcc_s.",   "libm.",
                                           "libm-",      "libtsan.", "libclang_rt", "libmlx4.",
                                           "libmlx5.",   "libefa.",  "libmana.",    "libhns."};

    for (size_t i = 0; i < COUNT(prefixes); i++)
        if (starts_with(name, prefixes[i]))
            return true;
    return is_system_library(name) || strstr(name, "-rdmav");
}

static bool note_text(const struct mapping *mapping, void *data)
{
    struct survey *survey = data;
    uint64_t bytes = mapping->end - mapping->start;

    if (!mapping->executable || mapping->writable || mapping->is_shared ||
        mapping->path[0] != '/' || is_runtime(basename(mapping->path)))
        return true;

    struct text text = {.span = {mapping->offset, mapping->offset + bytes},
                        .bias = mapping->start - mapping->offset,
                        .pool_bytes = survey->past_program ? 0 : bytes};

    survey->library_bytes += survey->past_program ? bytes : 0;
    survey->past_program = true;
    if (mapping->start - survey->start >= survey->length || text.span.end > UINT32_MAX)
        return true;
    text.path = xasprintf("%s", mapping->path);
    code_stem(text.path, text.stem);
    text.key = XXH3_64bits_withSeed(text.stem, strlen(text.stem), survey->process->host->number);
    APPEND(survey->texts, survey->count, text);
    return true;
}

static bool is_selected(uint64_t offset, bool is_locked, void *data)
{
    const struct selection *selection = data;
    const struct text *text = selection->text;

    if (offset < text->span.start || offset >= text->span.end)
        return false;
    if (selection->forced)
        return offset == code_point_of(selection->forced->name.point)->offset;
    return strategy_arms_instruction(choices_strategy(selection->run), hash64(text->key, offset),
                                     is_locked, text->pool_bytes);
}

static void publish(struct instruction_point *point, void *data)
{
    const struct selection *selection = data;
    const struct text *text = selection->text;
    struct shared *shared = selection->run->os->shared;

    if (shared->instruction_count >= MAX_INSTRUCTION_POINTS) {
        if (selection->forced)
            die("at most %d choices can be forced at the instructions of one process",
                MAX_INSTRUCTION_POINTS);
        return;
    }
    point->number = code_point_number(text->stem, (uint32_t)point->address);
    point->site = hash64(text->key, point->address);
    point->address += text->bias;
    point->seeded = !selection->forced;
    if (selection->forced)
        point->forced = selection->forced->name.ordinal ? 1 : FORCED_EVERY_TIME;
    shared->instructions[shared->instruction_count++] = *point;
}

static void select_forced(const struct host *host, const struct text *text)
{
    const struct forced_choices *forced = &host->run->config->choices;

    for (const struct forced_choice *row = forced->rows; row < forced->rows + forced->count;
         row++) {
        const struct code_point *point = code_point_of(row->name.point);
        struct selection selection = {host->run, text, row};

        if (point && row->name.host == host->number && strcmp(point->stem, text->stem) == 0)
            candidates_find(&text->file, code_function_at(&text->file, point->offset),
                            &(struct candidate_search){is_selected, publish, &selection});
    }
}

static void select_sample(const struct run *run, const struct text *text)
{
    struct selection selection = {run, text};

    for (size_t i = 0, count = code_function_count(&text->file); i < count; i++)
        if (strategy_samples_function(choices_strategy(run), hash64(text->key, i),
                                      text->pool_bytes))
            candidates_find(&text->file, code_function(&text->file, i),
                            &(struct candidate_search){is_selected, publish, &selection});
}

/* What is forced comes first, so that it finds room. */
void preemption_publish(struct process *process, uint64_t start, uint64_t length)
{
    const struct run *run = process->host->run;
    struct survey survey = {process, start, length};

    run->os->shared->instruction_count = 0;
    /* Some of it may have been unloaded. */
    if (length == UINT64_MAX)
        code_map_read(process, 0, UINT64_MAX);
    code_map_walk(process, note_text, &survey);
    for (struct text *text = survey.texts; text < survey.texts + survey.count; text++)
        if (code_open(&text->file, text->path))
            select_forced(process->host, text);
    for (struct text *text = survey.texts; text < survey.texts + survey.count; text++) {
        text->pool_bytes = text->pool_bytes ?: survey.library_bytes;
        if (text->file.bytes && strategy_preempts(choices_strategy(run)))
            select_sample(run, text);
        if (text->file.bytes)
            code_close(&text->file);
        free(text->path);
    }
    free(survey.texts);
}
