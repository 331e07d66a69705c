/* Whether a loop seems to wait, and which of its jumps get breakpoints. */
#include "sim/os/memory.h"
#include "sim/os/x86_64/rounds.h"

enum {
    MIN_POLLS = 3,
    /* The jumps of an endless loop are picked from so many rounds. */
    ENDLESS_ROUNDS = 2,
    /* A jump is rare if the busiest poll comes so many times as often. */
    RARE_DIVISOR = 8,
    /* So many equal steps of a value make a counter. */
    COUNTER_ROUNDS = 4,
};

#define LOWEST_POINTER (UINT64_C(1) << 32) /* a register that holds less may be a slow counter */

struct site {
    const struct step *first;
    uint64_t inputs, next_pc;
    size_t visits;
    unsigned same_registers;
    bool inputs_vary;
    bool moves;    /* it touches several addresses */
    bool turns;    /* it was seen to go both ways */
    bool unsteady; /* its outcome may change with no help from outside */
    bool polls;    /* its outcome comes from memory that the loop does not store to */
};

struct sites {
    struct site *items;
    size_t count;
    struct map indices; /* from 1 */
};

static struct site *site_of(struct sites *sites, const struct step *step)
{
    uintptr_t index = (uintptr_t)map_get(&sites->indices, step_site(step));

    if (!index) {
        APPEND(sites->items, sites->count,
               (struct site){.first = step, .same_registers = (1U << GENERAL_REGISTERS) - 1});
        map_put(&sites->indices, step_site(step), (void *)(index = sites->count));
    }
    return &sites->items[index - 1];
}

static uint64_t hash_inputs(const struct step *step)
{
    uint64_t hash = 0, reads = step->instruction.reads | step->instruction.steered_by;

    for (int i = 0; i < GENERAL_REGISTERS; i++)
        if (reads & WHOLE_OF(i))
            hash =
                hash64(hash, (uint64_t)step->cpu.registers[i] &
                                 (reads & WHOLE_OF(i) & ~LOW_BYTE_OF(i) ? UINT64_MAX : UINT8_MAX));
    for (size_t i = 0; i < step->instruction.access_count; i++)
        hash = hash64(hash, step->values[i]);
    return hash64(hash, reads & OTHER_REGISTERS ? step->cpu.vector_hash : 0);
}

static void count_visits(struct sites *sites, const struct step *first, const struct step *end)
{
    for (const struct step *step = first; step < end; step++) {
        struct site *site = site_of(sites, step);

        if (!site->visits++) {
            site->inputs = hash_inputs(step);
            site->next_pc = step_pc(step + 1);
        }
        site->inputs_vary |= site->inputs != hash_inputs(step);
        site->moves |=
            step->instruction.accesses[0].address != site->first->instruction.accesses[0].address;
        site->turns |= site->next_pc != step_pc(step + 1);
        site->unsteady |= site->turns;
        for (int i = 0; i < GENERAL_REGISTERS; i++)
            if (step->cpu.registers[i] != site->first->cpu.registers[i] ||
                ((uint64_t)step->cpu.registers[i] < LOWEST_POINTER && i != REG_RSP))
                site->same_registers &= ~(1U << i);
    }
}

static void follow_data(struct sites *sites, const struct step *first, const struct step *end)
{
    struct marks varying = {0}, polled = {0};

    for (const struct step *step = first; step < end; step++)
        EACH_ACCESS(access, step)
    EACH_BYTE(byte, access)
    map_put(&polled.at_first, byte, &polled);
    for (const struct step *step = first; step < end; step++)
        EACH_ACCESS(access, step)
    EACH_BYTE(byte, access)
    if (!access->reads)
        map_remove(&polled.at_first, byte);
    for (const struct step *step = first; step < end; step++) {
        struct site *site = site_of(sites, step);
        bool varies = site->inputs_vary || marks_reach(&varying, step);
        bool polls = marks_reach(&polled, step);

        site->unsteady |= varies;
        site->polls |= polls;
        marks_pass(&varying, step, varies);
        marks_pass(&polled, step, polls);
    }
    marks_clear(&varying);
    marks_clear(&polled);
}

static bool is_steady_jump(const struct site *site, size_t min_visits)
{
    const struct instruction *instruction = &site->first->instruction;

    return instruction->jump.address && !instruction->pauses && !site->unsteady &&
           site->visits >= min_visits;
}

static struct loop_jump jump_of(const struct site *site)
{
    struct loop_jump jump = site->first->instruction.jump;

    jump.falls = site->next_pc != jump.target;
    return jump;
}

/* The best is in the outermost frame, can leave the loop, and is the easiest to tell from others.
 */
static int compare_sites(const void *left, const void *right)
{
    const struct site *pair[] = {left, right};
    uint64_t keys[2][4];

    for (int i = 0; i < 2; i++) {
        keys[i][0] = ~step_sp(pair[i]->first);
        keys[i][1] = !pair[i]->first->instruction.branches;
        keys[i][2] = !pair[i]->polls;
        keys[i][3] = step_pc(pair[i]->first);
    }
    for (size_t i = 0; i < COUNT(keys[0]); i++)
        if (keys[0][i] != keys[1][i])
            return keys[0][i] < keys[1][i] ? -1 : 1;
    return 0;
}

/* Whether the jump belongs to this loop alone, and will stay where it is. */
static bool is_own_code(const struct process *process, const struct sites *sites,
                        const struct site *best)
{
    struct mapping code;

    for (const struct site *site = sites->items; site < sites->items + sites->count; site++)
        if (site->visits > 1 && (step_sp(site->first) > step_sp(best->first) ||
                                 (step_sp(site->first) == step_sp(best->first) &&
                                  site->first->instruction.jumps_anywhere)))
            return false;
    return mapping_at(process, step_pc(best->first), &code) && code.inode && !code.writable &&
           !code.is_shared;
}

static void pick_own_jumps(const struct site *jumps, size_t count, struct waiting_loop *loop)
{
    for (size_t i = 0; i < MIN(count, COUNT(loop->jumps)); i++) {
        if (i && (step_sp(jumps[i].first) != step_sp(jumps->first) ||
                  !jumps[i].first->instruction.branches))
            break;
        loop->jumps[i] = jump_of(&jumps[i]);
        loop->jumps[i].only_leaves = i;
        loop->count = i + 1;
    }
}

static void pick_shared_jump(const struct site *jumps, size_t count, struct waiting_loop *loop)
{
    const struct site *best = jumps;

    for (const struct site *site = jumps; site < jumps + count; site++)
        if (__builtin_popcount(site->same_registers) > __builtin_popcount(best->same_registers))
            best = site;
    loop->jumps[0] = jump_of(best);
    loop->jumps[0].registers = (uint16_t)best->same_registers;
    loop->jumps[0].registers_hash =
        hash_some_registers(best->first->cpu.registers, best->same_registers);
    loop->count = 1;
}

/* How often the loop polled, at the least: what it does now and then must not be picked. */
static size_t min_visits_of(const struct sites *sites)
{
    const struct site *busiest = NULL;

    for (const struct site *site = sites->items; site < sites->items + sites->count; site++)
        if (is_steady_jump(site, MIN_POLLS) && site->polls &&
            (!busiest || site->visits > busiest->visits))
            busiest = site;
    return busiest ? MAX(busiest->visits / RARE_DIVISOR, MIN_POLLS - 1) : SIZE_MAX;
}

/* Returns how often the best of them was visited; 0 if there is none. */
static size_t pick_steady_jumps(const struct rounds *rounds, const struct sites *sites,
                                bool endless, struct waiting_loop *loop)
{
    size_t min_visits = endless ? 1 : min_visits_of(sites), count = 0, visits = 0;
    struct site *jumps = NULL;

    for (size_t i = 0; i < sites->count; i++)
        if (is_steady_jump(&sites->items[i], min_visits))
            APPEND(jumps, count, sites->items[i]);
    *loop = (struct waiting_loop){0};
    if (count) {
        qsort(jumps, count, sizeof(*jumps), compare_sites);
        (is_own_code(rounds->process, sites, jumps) ? pick_own_jumps
                                                    : pick_shared_jump)(jumps, count, loop);
        visits = jumps->visits;
    }
    free(jumps);
    return visits;
}

bool rounds_pick_jumps(const struct rounds *rounds, size_t first, size_t end, bool endless,
                       struct waiting_loop *loop)
{
    struct sites sites = {0};
    bool scans = false;

    count_visits(&sites, rounds->steps + first, rounds->steps + end);
    follow_data(&sites, rounds->steps + first, rounds->steps + end);

    size_t visits = pick_steady_jumps(rounds, &sites, endless, loop);

    /* A thread must not sleep at each address of a scan, as it does in each endless round. */
    for (size_t i = 0; i < sites.count; i++)
        scans |= sites.items[i].moves && (!visits || (endless && visits > ENDLESS_ROUNDS));
    if (scans) {
        /* What its jumps test varies with the address, so only the way that they go counts. */
        for (size_t i = 0; i < sites.count; i++)
            sites.items[i].unsteady = sites.items[i].turns;
        visits = pick_steady_jumps(rounds, &sites, endless, loop);
    }
    loop->jumps[0].kind = scans ? LOOP_SCANNING : LOOP_ENDLESS;
    free(sites.items);
    map_clear(&sites.indices);
    return visits;
}

static bool goes_evenly(uint64_t a, uint64_t b, uint64_t c)
{
    return (uint32_t)(b - a) == (uint32_t)(c - b);
}

/* Each round takes the same path to the same addresses, and adds the same to all that it reads. */
static bool only_counts_with(const struct rounds *rounds, size_t period)
{
    const struct step *end = rounds->steps + rounds->count;

    if (COUNTER_ROUNDS * period >= rounds->count)
        return false;
    for (const struct step *c = end - (COUNTER_ROUNDS - 2) * period; c < end; c++) {
        const struct step *b = c - period, *a = b - period;

        if (step_site(a) != step_site(c) || step_site(b) != step_site(c) ||
            a->cpu.vector_hash != c->cpu.vector_hash)
            return false;
        for (size_t i = 0; i < c->instruction.access_count; i++)
            if (b->instruction.accesses[i].address != c->instruction.accesses[i].address ||
                !goes_evenly(a->values[i], b->values[i], c->values[i]))
                return false;
        for (int i = 0; i < GENERAL_REGISTERS; i++)
            if (!goes_evenly((uint64_t)a->cpu.registers[i], (uint64_t)b->cpu.registers[i],
                             (uint64_t)c->cpu.registers[i]))
                return false;
    }
    return true;
}

static bool only_counts(const struct rounds *rounds)
{
    const struct step *last = rounds->steps + rounds->count - 1;

    for (size_t period = 1; COUNTER_ROUNDS * period < rounds->count; period++)
        if (step_site(last - period) == step_site(last) && only_counts_with(rounds, period))
            return true;
    return false;
}

struct sharing {
    const struct rounds *rounds;
    bool found;
};

static bool find_shared_access(const struct mapping *mapping, void *data)
{
    struct sharing *sharing = data;
    const struct rounds *rounds = sharing->rounds;
    const struct os_process *process = rounds->process->os;

    for (size_t i = 0; mapping->writable && i < rounds->count; i++)
        EACH_ACCESS(access, &rounds->steps[i])
    sharing->found |= access->address >= mapping->start && access->address < mapping->end &&
                      (mapping->is_shared || (access->address >= process->pinned_start &&
                                              access->address < process->pinned_end));
    return !sharing->found;
}

/* Another thread, another process or a device can write what the loop reads. */
static bool is_within_reach(const struct rounds *rounds)
{
    struct sharing sharing = {rounds, !thread_is_alone(TAILQ_FIRST(&rounds->process->threads))};

    if (!sharing.found)
        mappings_walk(rounds->process, find_shared_access, &sharing);
    return sharing.found;
}

bool rounds_seem_to_wait(const struct rounds *rounds, struct waiting_loop *loop)
{
    return rounds->count && (rounds->paused || (only_counts(rounds) && is_within_reach(rounds))) &&
           rounds_pick_jumps(rounds, 0, rounds->count - 1, false, loop);
}
