#include "sim/os/x86_64/loops.h"

#include <inttypes.h>

#include "sim/os/code_map.h"
#include "sim/os/stacks.h"
#include "sim/os/x86_64/decode.h"
#include "sim/os/x86_64/scan.h"

/* A search for loops with no PAUSE costs some milliseconds for this much, and in every run. */
enum { MAX_SEARCHED_BYTES = 1 << 20 };

struct jump_search {
    uint64_t address;
    char *location; /* FILE+OFFSET */
};

static bool name_if_holding(const struct mapping *mapping, void *data)
{
    struct jump_search *search = data;
    uint64_t address = search->address;

    if (mapping->start <= address && address < mapping->end && mapping->path[0] == '/' &&
        !mapping->is_shared)
        search->location = xasprintf("%s+0x%" PRIx64, basename(mapping->path),
                                     address - mapping->start + mapping->offset);
    return mapping->end <= address;
}

char *loop_in_words(struct thread *thread, uint64_t jump)
{
    struct jump_search search = {jump};
    char *words = xasprintf("is in a loop that makes no call");

    mappings_walk(thread->process, name_if_holding, &search);
    if (search.location)
        str_appendf(&words, ", at %s",
                    site_of_address(thread->process, jump + 1) ?: search.location);
    str_appendf(&words, ". No other thread can run meanwhile; if it waits for one, add ");
    if (search.location)
        str_appendf(&words, "--yield-at %s, or ", search.location);
    str_appendf(&words, "--preempt on");
    free(search.location);
    return words;
}

static void add_by_offset(const struct code_file *file, struct span text, struct yield_point *point,
                          struct jump_list *list)
{
    struct instruction instruction;

    point->loaded = true;
    if (point->offset < text.start || point->offset >= text.end)
        return;
    if (!decode_at(file->bytes + point->offset, text.end - point->offset, point->offset,
                   &instruction) ||
        !jumps_back(&instruction))
        die("--yield-at: there is no backward jump at %s+0x%" PRIx64
            "; a new build has new offsets",
            point->module, point->offset);
    instruction.jump.kind = LOOP_ENDLESS;
    APPEND(list->items, list->count, instruction.jump);
    point->planted = true;
}

/* What the user names comes first, so that it finds room. */
static struct jump_list *scan(const struct run_config *config, const struct mapping *mapping,
                              bool is_program)
{
    const char *name = basename(mapping->path);
    struct jump_list *list = NEW(struct jump_list);
    struct code_file file;

    if ((is_system_library(name) && !config->yield_point_count) || !code_open(&file, mapping->path))
        return list;

    struct span text = {MIN(mapping->offset, file.size),
                        MIN(mapping->offset + mapping->end - mapping->start, file.size)};

    for (size_t i = 0; i < config->yield_point_count; i++) {
        struct yield_point *point = &config->yield_points[i];

        if (point->module && strcmp(name, point->module) == 0)
            add_by_offset(&file, text, point, list);
        else if (!point->module && !is_system_library(name))
            point->planted |= scan_for_named(&file, point, list);
    }
    if (!is_system_library(name))
        scan_for_pauses(&file, text, list);
    if (is_program && text.end - text.start <= MAX_SEARCHED_BYTES)
        scan_for_simple_loops(&file, text, list);
    code_close(&file);
    return list;
}

struct publication {
    const struct run *run;
    struct map *files;
    uint64_t start, end;
    bool past_program; /* which has the lowest address of all code */
};

static bool publish_mapping(const struct mapping *mapping, void *data)
{
    struct publication *publication = data;
    struct shared *shared = publication->run->os->shared;

    if (mapping->start >= publication->end)
        return false;
    if (!mapping->executable || mapping->writable || mapping->is_shared || mapping->path[0] != '/')
        return true;

    bool is_program = !publication->past_program;

    publication->past_program = true;
    if (mapping->end <= publication->start)
        return true;

    uint64_t key = hash64(mapping->inode, hash64(mapping->offset, mapping->end - mapping->start));
    struct jump_list *list = map_get(publication->files, key);

    if (!list)
        map_put(publication->files, key,
                list = scan(publication->run->config, mapping, is_program));
    for (size_t i = 0; i < list->count; i++) {
        struct loop_jump jump = list->items[i];

        if (jump.address - mapping->offset >= mapping->end - mapping->start ||
            (jump.kind == LOOP_UNKNOWN && shared->jump_count >= MAX_JUMPS / 2))
            continue;
        if (shared->jump_count >= MAX_JUMPS)
            die("--yield-at: a process can have at most %d such loops", MAX_JUMPS / 2);
        jump.address += mapping->start - mapping->offset;
        jump.target += mapping->start - mapping->offset;
        shared->jumps[shared->jump_count++] = jump;
    }
    return true;
}

void loops_publish_jumps(struct process *process, struct map *files, uint64_t start,
                         uint64_t length)
{
    process->host->run->os->shared->jump_count = 0;
    code_map_walk(
        process, publish_mapping,
        &(struct publication){process->host->run, files, start, time_after(start, length)});
}
