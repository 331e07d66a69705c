/*
 * What the steps of a loop that changes something say about it: does it wait, or compute?
 *
 * Both answers follow the flow of data. A loop is endless if nothing that changes from one round to
 * the next can reach a branch or an address; that is a proof. A loop seems to wait if it branches
 * on memory that stays the same, and either has a PAUSE or changes nothing but counters.
 *
 * A loop may scan several addresses, such as the slots of a mailbox. A round is then a whole scan.
 *
 * Invariant: the jumps that are chosen do not depend on where in the loop the steps began.
 */
#ifndef SIM_OS_X86_64_ROUNDS_H
#define SIM_OS_X86_64_ROUNDS_H

#include "sim/os/restart.h"
#include "sim/os/x86_64/decode.h"

struct step {
    struct cpu_state cpu;
    struct instruction instruction;
    uint64_t values[MAX_ACCESSES]; /* before the step; a hash, if it is longer than that */
};

struct rounds {
    const struct process *process;
    struct step *steps; /* the last has yet to be carried out */
    size_t count;
    struct map last_visits;                /* 1 + the index of a step, by its site */
    size_t tried_length;                   /* of the longest round that was not proved endless */
    struct map last_accesses;              /* the same as `last_visits`, by site and address */
    size_t scan_length, tried_scan_length; /* until a site came back to an earlier address */
    bool paused;
};

void rounds_clear(struct rounds *rounds);

/* False if its memory cannot be read. */
bool rounds_add(struct rounds *rounds, const struct cpu_state *cpu,
                const struct instruction *instruction);

/* To be asked after each step, and now and then. They fill in `loop`; the second, but for its kind.
 */
bool rounds_are_endless(struct rounds *rounds, struct waiting_loop *loop);
bool rounds_seem_to_wait(const struct rounds *rounds, struct waiting_loop *loop);

/* For endless.c and waiting.c. */

static inline uint64_t step_pc(const struct step *step)
{
    return (uint64_t)step->cpu.registers[REG_RIP];
}

static inline uint64_t step_sp(const struct step *step)
{
    return (uint64_t)step->cpu.registers[REG_RSP];
}

/* An instruction at one depth of the stack. */
static inline uint64_t step_site(const struct step *step)
{
    return hash64(step_pc(step), step_sp(step));
}

#define EACH_ACCESS(access, step)                                    \
    for (const struct access *access = (step)->instruction.accesses; \
         access < (step)->instruction.accesses + (step)->instruction.access_count; access++)

#define EACH_BYTE(byte, access) \
    for (uint64_t byte = (access)->address; byte < (access)->address + (access)->length; byte++)

bool access_value(const struct process *process, const struct access *access, uint64_t *value);

/* A mark on data, which passes from what an instruction reads to what it writes. */
struct marks {
    uint64_t registers;
    struct map at_first; /* the bytes that have it until they are written */
    struct map written;  /* 1 + whether it has the mark, for each byte that has been */
};

bool marks_reach(const struct marks *marks, const struct step *step);
void marks_pass(struct marks *marks, const struct step *step, bool marked);
bool marks_have_byte(const struct marks *marks, uint64_t address);
void marks_clear(struct marks *marks);

/* Picks the jumps from the steps between these two. Unless `endless`, one of them must poll. */
bool rounds_pick_jumps(const struct rounds *rounds, size_t first, size_t end, bool endless,
                       struct waiting_loop *loop);

#endif
