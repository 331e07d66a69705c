#include "sim/os/x86_64/scan.h"

#include "sim/os/x86_64/decode.h"

enum {
    /* A loop that only polls and counts is no longer than this, even without optimisation. */
    MAX_SIMPLE_LOOP_BYTES = 96,
    SHORT_JCC = 0x70, /* and the 15 opcodes after it */
    SHORT_JMP = 0xeb,
    SHORT_JUMP_BYTES = 2,
};

static bool decode_in(const struct code_file *file, uint64_t offset,
                      struct instruction *instruction)
{
    return offset < file->size &&
           decode_at(file->bytes + offset, file->size - offset, offset, instruction);
}

static uint64_t next_instruction(const struct code_file *file, uint64_t offset)
{
    size_t length = decode_length(file->bytes + offset, file->size - offset);

    return length ? offset + length : UINT64_MAX;
}

/* The same bytes may be the middle of an instruction, or data. */
static void add_if_real(const struct code_file *file, uint64_t offset, struct jump_list *list)
{
    struct span function = code_function_at(file, offset);
    struct instruction instruction;
    uint64_t at = function.start;

    while (function.end && at < offset)
        at = next_instruction(file, at);
    if (at == offset && decode_in(file, offset, &instruction) && instruction.jump.address)
        APPEND(list->items, list->count, instruction.jump);
}

void scan_for_pauses(const struct code_file *file, struct span text, struct jump_list *list)
{
    static const uint8_t pause[] = {0xf3, 0x90};
    const uint8_t *end = file->bytes + text.end;

    for (const uint8_t *at = file->bytes + text.start;
         (at = memchr(at, pause[0], (size_t)(end - at))) && at + 1 < end; at++)
        if (at[1] == pause[1])
            add_if_real(file, (uint64_t)(at - file->bytes), list);
}

/* It counts, and reads memory other than its own variables, at addresses that do not move on. */
static bool may_poll_and_count(const struct code_file *file, uint64_t start, uint64_t jump)
{
    const uint64_t frame = WHOLE_OF(REG_RSP) | WHOLE_OF(REG_RBP);
    uint64_t written = 0, carried_addresses = 0, carried = 0, at = start;
    bool counts = false, reads_frame = false, reads_other = false, writes_frame = false;

    for (struct instruction it; at < jump; at += it.length) {
        if (!decode_in(file, at, &it) || !it.is_simple)
            return false;
        counts |= it.counts;
        carried_addresses |= it.steered_by & ~written;
        carried |= it.writes & it.reads & ~written;
        if (it.steered_by & carried)
            return false;
        written |= it.writes;
        if (it.access_count && it.steered_by & frame)
            *(it.accesses[0].writes ? &writes_frame : &reads_frame) = true;
        else if (it.access_count)
            reads_other |= it.accesses[0].reads;
    }
    return at == jump && counts && !(carried_addresses & written) &&
           (reads_other || (reads_frame && !writes_frame));
}

void scan_for_simple_loops(const struct code_file *file, struct span text, struct jump_list *list)
{
    for (uint64_t at = text.start; at + SHORT_JUMP_BYTES <= text.end; at++) {
        uint8_t opcode = file->bytes[at];
        uint64_t distance = (uint8_t)-file->bytes[at + 1];

        if (((opcode & ~0xf) == SHORT_JCC || opcode == SHORT_JMP) && distance > SHORT_JUMP_BYTES &&
            distance <= MIN(MAX_SIMPLE_LOOP_BYTES, at - text.start) &&
            may_poll_and_count(file, at + SHORT_JUMP_BYTES - distance, at))
            add_if_real(file, at, list);
    }
}

struct named_search {
    const struct code_file *file;
    struct jump_list within, around;
};

/* Notes the backward jumps within the span, and that of the innermost loop around it. */
static void note_loops(struct span span, void *data)
{
    struct named_search *search = data;
    struct span function = code_function_at(search->file, span.start);
    struct loop_jump innermost = {0};
    struct instruction it;

    if (!function.end)
        function = span;
    for (uint64_t at = function.start; at < function.end; at = next_instruction(search->file, at)) {
        if (!decode_in(search->file, at, &it) || !jumps_back(&it) || at < span.start ||
            it.jump.target < function.start)
            continue;
        if (at < span.end)
            APPEND(search->within.items, search->within.count, it.jump);
        else if (it.jump.target <= span.start && !innermost.address)
            innermost = it.jump;
    }
    if (innermost.address)
        APPEND(search->around.items, search->around.count, innermost);
}

bool scan_for_named(const struct code_file *file, const struct yield_point *point,
                    struct jump_list *list)
{
    struct named_search search = {file};

    code_find_named(file, point, note_loops, &search);

    const struct jump_list *found = search.within.count ? &search.within : &search.around;
    size_t before = list->count;

    for (size_t i = 0; i < found->count; i++) {
        size_t same = before;

        while (same < list->count && list->items[same].address != found->items[i].address)
            same++;
        found->items[i].kind = LOOP_NAMED;
        if (same == list->count)
            APPEND(list->items, list->count, found->items[i]);
    }
    free(search.within.items);
    free(search.around.items);
    return list->count > before;
}
