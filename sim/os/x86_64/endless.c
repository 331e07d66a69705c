/*
 * The proof that a loop which changes something never ends by itself.
 *
 * Mark whatever differs between the start and the end of one round, and all that the round computes
 * from it. If no mark reaches a branch or an address, the next round takes the same path and gives
 * the same values to all that is unmarked, and so does each round after it.
 */
#include "sim/os/x86_64/rounds.h"

/* Marks spread by one variable in each pass, and no waiting loop has so long a chain. */
enum { MAX_PASSES = 8, STATUS_FLAGS = 0xcd5 /* CF, PF, AF, ZF, SF, DF and OF */ };

static uint64_t differing_registers(const struct cpu_state *a, const struct cpu_state *b)
{
    uint64_t set = a->vector_hash != b->vector_hash ? OTHER_REGISTERS : 0;

    for (int i = 0; i < GENERAL_REGISTERS; i++)
        set |= a->registers[i] != b->registers[i] ? WHOLE_OF(i) : 0;
    return set |
           ((a->registers[REG_EFL] ^ b->registers[REG_EFL]) & STATUS_FLAGS ? FLAGS_REGISTER : 0);
}

/* Marks the bytes that the round reads before it writes them, and leaves changed. */
static void mark_differing_memory(const struct process *process, const struct step *first,
                                  const struct step *end, struct marks *marks)
{
    struct marks whole = {0}, so_far = {0};

    for (const struct step *step = first; step < end; step++)
        marks_pass(&whole, step, true);
    for (const struct step *step = first; step < end; step++) {
        EACH_ACCESS(access, step)
        {
            bool overwritten = false;
            uint64_t value;

            EACH_BYTE(byte, access)
            overwritten |= marks_have_byte(&so_far, byte);
            if (!access->reads || (!overwritten && access_value(process, access, &value) &&
                                   value == step->values[access - step->instruction.accesses]))
                continue;
            EACH_BYTE(byte, access)
            if (marks_have_byte(&whole, byte) && !marks_have_byte(&so_far, byte))
                map_put(&marks->at_first, byte, marks);
        }
        marks_pass(&so_far, step, true);
    }
    marks_clear(&whole);
    marks_clear(&so_far);
}

/* False if a mark steers the round. */
static bool follow_round(const struct step *first, const struct step *end, struct marks *marks)
{
    for (const struct step *step = first; step < end; step++) {
        bool marked = marks_reach(marks, step);

        if (marks->registers & step->instruction.steered_by ||
            (marked && step->instruction.branches))
            return false;
        marks_pass(marks, step, marked);
    }
    return true;
}

/* What is marked at the end of a round is so at the start of the next. True if that adds any. */
static bool carry_over(const struct step *first, const struct step *end, struct marks *marks,
                       uint64_t registers_at_first)
{
    bool grew = marks->registers & ~registers_at_first;

    marks->registers |= registers_at_first;
    for (const struct step *step = first; step < end; step++) {
        EACH_ACCESS(access, step)
        {
            EACH_BYTE(byte, access)
            {
                if (marks_have_byte(marks, byte) && !map_get(&marks->at_first, byte)) {
                    map_put(&marks->at_first, byte, marks);
                    grew = true;
                }
            }
        }
    }
    map_clear(&marks->written);
    return grew;
}

/* A round that changes nothing is left to the proof of a pure spin, which needs no breakpoint. */
static bool is_endless(const struct process *process, const struct step *first,
                       const struct step *end)
{
    struct marks marks = {.registers = differing_registers(&first->cpu, &end->cpu)};
    bool proved = false;

    mark_differing_memory(process, first, end, &marks);
    for (int pass = 0; pass < MAX_PASSES && !proved && (marks.registers || marks.at_first.count);
         pass++) {
        uint64_t registers_at_first = marks.registers;

        if (!follow_round(first, end, &marks))
            break;
        proved = !carry_over(first, end, &marks, registers_at_first);
    }
    marks_clear(&marks);
    return proved;
}

/* Notes this step as the latest under `key`. Returns how long ago the one before it was, or 0. */
static size_t steps_since(const struct rounds *rounds, struct map *latest, uint64_t key)
{
    uintptr_t earlier = (uintptr_t)map_get(latest, key);

    map_put(latest, key, (void *)rounds->count);
    return earlier ? rounds->count - earlier : 0;
}

/* Picking the jumps takes two rounds. An inner loop's are tried only once. */
static bool try_length(const struct rounds *rounds, size_t length, size_t *tried_length,
                       struct waiting_loop *loop)
{
    size_t last = rounds->count - 1;
    const struct step *step = &rounds->steps[last];

    if (length <= *tried_length || 2 * length > last ||
        step_site(step - length) != step_site(step) ||
        step_site(step - 2 * length) != step_site(step))
        return false;
    *tried_length = length;
    return is_endless(rounds->process, step - length, step) &&
           rounds_pick_jumps(rounds, last - 2 * length, last, true, loop);
}

bool rounds_are_endless(struct rounds *rounds, struct waiting_loop *loop)
{
    const struct step *step = &rounds->steps[rounds->count - 1];
    size_t length = steps_since(rounds, &rounds->last_visits, step_site(step));

    if (step->instruction.access_count) {
        size_t scan_length =
            steps_since(rounds, &rounds->last_accesses,
                        hash64(step_site(step), step->instruction.accesses[0].address));

        if (scan_length > length)
            rounds->scan_length = MAX(rounds->scan_length, scan_length);
    }
    return step->instruction.jump.address &&
           (try_length(rounds, length, &rounds->tried_length, loop) ||
            try_length(rounds, rounds->scan_length, &rounds->tried_scan_length, loop));
}
