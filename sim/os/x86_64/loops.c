#include "sim/os/x86_64/loops.h"

#include <inttypes.h>

#include "sim/core/journal.h"
#include "sim/os/memory.h"
#include "sim/os/x86_64/decode.h"

struct search {
    struct process *process;
    struct back_edge edge;
    char *place;
};

static bool name_if_holding(const struct mapping *mapping, void *data)
{
    struct search *search = data;
    uint64_t address = search->edge.address;

    if (mapping->start <= address && address < mapping->end && mapping->path[0] == '/' &&
        !mapping->is_shared)
        search->place = xasprintf("%s+0x%" PRIx64, basename(mapping->path),
                                  address - mapping->start + mapping->offset);
    return mapping->end <= address;
}

char *loop_in_words(struct thread *thread, uint64_t jump)
{
    struct search search = {thread->process, {.address = jump}};
    char *words = xasprintf("is in a loop that makes no call");

    mappings_walk(thread->process, name_if_holding, &search);
    if (search.place)
        str_appendf(&words, ", at %s", journal_site(thread->process, jump + 1) ?: search.place);
    str_appendf(&words, ". No other thread can run meanwhile; if it waits for one, add ");
    if (search.place)
        str_appendf(&words, "--yield-at %s, or ", search.place);
    str_appendf(&words, "--preempt on");
    free(search.place);
    return words;
}

static bool find_unplanted(const struct mapping *mapping, void *data)
{
    struct search *search = data;

    for (size_t i = 0; mapping->executable && i < run->yield_point_count; i++) {
        struct yield_point *point = &run->yield_points[i];
        uint64_t address = mapping->start + point->offset - mapping->offset;
        uint8_t code[LONGEST_INSTRUCTION] = {0};
        struct instruction instruction;

        if (strcmp(basename(mapping->path), point->module) != 0)
            continue;
        point->loaded = true;
        if (point->offset - mapping->offset >= mapping->end - mapping->start)
            continue;
        peek(search->process, address, code, MIN(sizeof(code), mapping->end - address));
        if (code[0] == BREAKPOINT && point->planted)
            continue;
        if (!decode(code, sizeof(code), (gregset_t){[REG_RIP] = (greg_t)address}, 0,
                    &instruction) ||
            !instruction.edge.address)
            die("--yield-at: there is no backward jump at %s+0x%" PRIx64
                "; a new build has new offsets",
                point->module, point->offset);
        search->edge = instruction.edge;
        search->edge.declared = point->planted = true;
        return false;
    }
    return true;
}

void loops_give_yield_point(struct thread *thread)
{
    struct search search = {thread->process};

    mappings_walk(thread->process, find_unplanted, &search);
    thread->reply.back_edge = search.edge;
    thread_continue(thread);
}
