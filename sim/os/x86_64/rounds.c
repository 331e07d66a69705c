/* Keeping the steps of a loop, and following data through them. */
#include "sim/os/x86_64/rounds.h"

#include <xxhash.h>

#include "sim/os/memory.h"

void rounds_clear(struct rounds *rounds)
{
    free(rounds->steps);
    map_clear(&rounds->last_visits);
    map_clear(&rounds->last_accesses);
    *rounds = (struct rounds){0};
}

bool access_value(const struct process *process, const struct access *access, uint64_t *value)
{
    uint64_t words[MAX_ACCESS_BYTES / sizeof(uint64_t)] = {0};

    if (peek(process, access->address, words, access->length))
        return false;
    *value = access->length > sizeof(*value) ? XXH3_64bits(words, access->length) : words[0];
    return true;
}

bool rounds_add(struct rounds *rounds, const struct cpu_state *cpu,
                const struct instruction *instruction)
{
    struct step step = {*cpu, *instruction};

    for (size_t i = 0; i < instruction->access_count; i++)
        if (instruction->accesses[i].reads &&
            !access_value(rounds->process, &instruction->accesses[i], &step.values[i]))
            return false;
    APPEND(rounds->steps, rounds->count, step);
    rounds->paused |= instruction->pauses;
    return true;
}

bool marks_have_byte(const struct marks *marks, uint64_t address)
{
    uintptr_t written = (uintptr_t)map_get(&marks->written, address);

    return written ? written - 1 : map_get(&marks->at_first, address) != NULL;
}

bool marks_reach(const struct marks *marks, const struct step *step)
{
    EACH_ACCESS(access, step)
    EACH_BYTE(byte, access)
    if (access->reads && marks_have_byte(marks, byte))
        return true;
    return marks->registers & step->instruction.reads;
}

void marks_pass(struct marks *marks, const struct step *step, bool marked)
{
    uint64_t writes = step->instruction.writes;
    uint64_t kept = step->instruction.keeps_flags ? FLAGS_REGISTER : 0;

    marks->registers = marked ? marks->registers | writes : marks->registers & (~writes | kept);
    EACH_ACCESS(access, step)
    EACH_BYTE(byte, access)
    if (access->writes)
        map_put(&marks->written, byte, (void *)(1 + (uintptr_t)marked));
}

void marks_clear(struct marks *marks)
{
    map_clear(&marks->at_first);
    map_clear(&marks->written);
}
