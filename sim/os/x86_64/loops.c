#include "sim/os/x86_64/loops.h"

#include <inttypes.h>

#include "sim/os/memory.h"
#include "sim/os/stacks.h"
#include "sim/os/x86_64/decode.h"

struct jump_search {
    struct process *process;
    struct back_edge edge;
    char *location; /* FILE+OFFSET */
};

static bool name_if_holding(const struct mapping *mapping, void *data)
{
    struct jump_search *search = data;
    uint64_t address = search->edge.address;

    if (mapping->start <= address && address < mapping->end && mapping->path[0] == '/' &&
        !mapping->is_shared)
        search->location = xasprintf("%s+0x%" PRIx64, basename(mapping->path),
                                     address - mapping->start + mapping->offset);
    return mapping->end <= address;
}

char *loop_in_words(struct thread *thread, uint64_t jump)
{
    struct jump_search search = {thread->process, {.address = jump}};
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

static bool find_unplanted(const struct mapping *mapping, void *data)
{
    struct jump_search *search = data;
    const struct run_config *config = search->process->host->run->config;

    for (size_t i = 0; mapping->executable && i < config->yield_point_count; i++) {
        struct yield_point *point = &config->yield_points[i];
        uint64_t address = mapping->start + point->offset - mapping->offset;
        uint8_t code[MAX_INSTRUCTION_BYTES] = {0};
        struct instruction instruction;

        if (!point->module || strcmp(basename(mapping->path), point->module) != 0)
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
        search->edge.kind = LOOP_ENDLESS;
        point->planted = true;
        return false;
    }
    return true;
}

void loops_give_yield_point(struct thread *thread)
{
    struct jump_search search = {thread->process};

    mappings_walk(thread->process, find_unplanted, &search);
    thread->reply.back_edge = search.edge;
    thread_continue(thread);
}
