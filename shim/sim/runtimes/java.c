/*
 * HotSpot's frames. A thread that leaves Java code notes its last Java frame, and the walk begins
 * there, as the JVM's own does. A frame is interpreted, compiled with the methods that were inlined
 * into it, or a call from C into Java.
 */
#include "shim/sim/process/raw.h"
#include "shim/sim/runtimes/callers.h"
#include "shim/sim/runtimes/hotspot.h"

/* Words from the frame pointer, on x86-64. */
enum {
    SLOT_RETURN = 1,
    SLOT_SENDER_SP = -1,
    SLOT_METHOD = -3,
    SLOT_CALL_WRAPPER = -6,
    SLOT_BYTECODE = -8,
};

enum { THREAD_IN_JAVA = 8, HAS_LINE_TABLE = 1, FREE_SEGMENT = 0xff, LONG_LINE_ENTRY = 0xff };
enum { FIRST_VERSION_WITHOUT_ZERO_BYTES = 20 }; /* in its compressed numbers */
enum { UNKNOWN_BYTECODE = -1 };

struct frame {
    uintptr_t sp, fp, pc;
};

struct compiled_tables {
    uintptr_t code, pcs, scopes, metadata, deopt_handler;
};

static const struct hotspot *vm;

bool java_find(void)
{
    return (vm = hotspot_layout()) != NULL;
}

static uintptr_t word_at(uintptr_t base, intptr_t index)
{
    return LOAD_POINTER(base + index * (intptr_t)sizeof(uintptr_t));
}

/* Up to five bytes. One of 192 or more says that another follows, which counts 64 times as much. */
static uint32_t read_number(uintptr_t *at)
{
    uint32_t excluded = LOAD(int, vm->version) >= FIRST_VERSION_WITHOUT_ZERO_BYTES, sum = 0;

    for (unsigned i = 0; i < 5; i++) {
        uint32_t byte = *(const uint8_t *)(*at)++;

        sum += (byte - excluded) << 6 * i;
        if (byte < 192)
            break;
    }
    return sum;
}

static int read_signed(uintptr_t *at)
{
    uint32_t number = read_number(at);

    return (int)(number >> 1 ^ -(number & 1));
}

/* The table follows the bytecodes. A short entry has 5 bits for them, and 3 for the line. */
static int line_of(uintptr_t method, int bytecode)
{
    uintptr_t at = method + vm->method_header_bytes + LOAD(uint16_t, method + vm->code_bytes);
    int start = 0, line = 0, best_start = 0, best_line = 0;

    if (!(LOAD(uint8_t, method + vm->method_flags) & HAS_LINE_TABLE))
        return 0;
    for (uint8_t entry; (entry = *(const uint8_t *)at++);) {
        start += entry == LONG_LINE_ENTRY ? read_signed(&at) : entry >> 3;
        line += entry == LONG_LINE_ENTRY ? read_signed(&at) : entry & 7;
        if (start <= bytecode && start >= best_start) {
            best_start = start;
            best_line = line;
        }
    }
    return best_line;
}

static struct runtime_text symbol_text(uintptr_t symbol)
{
    return (struct runtime_text){symbol + vm->symbol_body,
                                 LOAD(uint16_t, symbol + vm->symbol_length)};
}

static struct runtime_text pool_text(uintptr_t pool, uint16_t index)
{
    return index ? symbol_text(word_at(pool + vm->pool_header_bytes, index))
                 : (struct runtime_text){0};
}

static bool is_library_class(struct runtime_text name)
{
    static const char *const packages[] = {"java/", "javax/", "jdk/", "sun/", "com/sun/"};

    for (size_t i = 0; i < COUNT(packages); i++)
        if (text_has_at(name, 0, packages[i]))
            return true;
    return text_contains(name, "$$Lambda");
}

/* A native method has no bytecodes, and its C function is in the stack already. */
static void add_method(struct callers *callers, uintptr_t method, int bytecode)
{
    uintptr_t fixed = LOAD_POINTER(method + vm->const_method);
    uintptr_t pool = LOAD_POINTER(fixed + vm->constants);
    uintptr_t class = LOAD_POINTER(pool + vm->pool_class);
    struct runtime_text name = symbol_text(LOAD_POINTER(class + vm->class_name));
    struct runtime_frame frame = {.scope = text_after_last_slash(name),
                                  .function =
                                      pool_text(pool, LOAD(uint16_t, fixed + vm->method_name)),
                                  .line = line_of(fixed, bytecode),
                                  .in_library = is_library_class(name)};

    if (vm->pool_file != HOTSPOT_MISSING)
        frame.file = pool_text(pool, LOAD(uint16_t, pool + vm->pool_file));
    else if (vm->class_file != HOTSPOT_MISSING)
        frame.file = pool_text(pool, LOAD(uint16_t, class + vm->class_file));
    if (LOAD(uint16_t, fixed + vm->code_bytes))
        callers_add(callers, &frame);
}

static bool is_interpreted(uintptr_t pc)
{
    uintptr_t queue = LOAD_POINTER(vm->interpreter);

    return pc - LOAD_POINTER(queue + vm->interpreter_start) <
           LOAD(uint32_t, queue + vm->interpreter_bytes);
}

static struct frame leave_interpreted(struct callers *callers, struct frame frame)
{
    uintptr_t method = word_at(frame.fp, SLOT_METHOD);
    uintptr_t bytecodes = LOAD_POINTER(method + vm->const_method) + vm->method_header_bytes;

    add_method(callers, method, (int)(word_at(frame.fp, SLOT_BYTECODE) - bytecodes));
    return (struct frame){word_at(frame.fp, SLOT_SENDER_SP), word_at(frame.fp, 0),
                          word_at(frame.fp, SLOT_RETURN)};
}

/* A heap's map has a byte for each segment, which says how far back towards its block's start. */
static uintptr_t blob_holding(uintptr_t pc)
{
    uintptr_t heaps = LOAD_POINTER(vm->heaps);

    for (int i = 0; i < LOAD(int, heaps + vm->array_length); i++) {
        uintptr_t heap = word_at(LOAD_POINTER(heaps + vm->array_items), i);
        uintptr_t low = LOAD_POINTER(heap + vm->heap_memory + vm->space_low);
        const uint8_t *map = LOAD(const uint8_t *, heap + vm->heap_map + vm->space_low);
        int shift = LOAD(int, heap + vm->heap_shift);
        uintptr_t segment = (pc - low) >> shift;

        if (pc < low || pc >= LOAD_POINTER(heap + vm->heap_memory + vm->space_high) ||
            map[segment] == FREE_SEGMENT)
            continue;
        while (map[segment])
            segment -= map[segment];
        return low + (segment << shift) + vm->block_header_bytes;
    }
    return 0;
}

static struct compiled_tables tables_of(uintptr_t blob)
{
    int pcs = LOAD(int, blob + vm->pcs_offset);

    if (vm->has_inline_data)
        return (struct compiled_tables){
            LOAD_POINTER(blob + vm->code_begin), blob + pcs, LOAD_POINTER(blob + vm->scopes_begin),
            blob + LOAD(int, blob + vm->metadata_offset), LOAD_POINTER(blob + vm->deopt_begin)};

    uintptr_t data = LOAD_POINTER(blob + vm->immutable_data);

    return (struct compiled_tables){blob + LOAD(int, blob + vm->code_offset), data + pcs,
                                    data + LOAD(int, blob + vm->scopes_offset),
                                    LOAD_POINTER(blob + vm->mutable_data) +
                                        LOAD(int, blob + vm->relocation_bytes),
                                    blob + LOAD(int, blob + vm->deopt_offset)};
}

/* Each call has a scope: where its caller's is, a method's index, and a bytecode's index plus 1. */
static void add_compiled(struct callers *callers, uintptr_t blob, struct frame frame)
{
    struct compiled_tables tables = tables_of(blob);
    uint32_t scope = 0;

    /* A frame whose code was thrown away returns to a handler, and keeps its own address aside. */
    if (frame.pc == tables.deopt_handler)
        frame.pc = LOAD_POINTER(frame.sp + LOAD(int, blob + vm->original_pc));

    int wanted = (int)(frame.pc - tables.code);

    /* The addresses rise, and the last one is past the end of the code. */
    for (uintptr_t entry = tables.pcs, previous = 0;; entry += vm->pc_bytes) {
        int offset = LOAD(int, entry + vm->pc_offset);

        if (offset == wanted)
            scope = LOAD(uint32_t, entry + vm->pc_scope);
        if (offset >= wanted || (previous && offset <= LOAD(int, previous + vm->pc_offset)))
            break;
        previous = entry;
    }
    if (!scope)
        add_method(callers, LOAD_POINTER(blob + vm->blob_method), UNKNOWN_BYTECODE);
    for (unsigned depth = 0; scope && depth < MAX_RUNTIME_DEPTH; depth++) {
        uintptr_t at = tables.scopes + scope;

        scope = read_number(&at);

        uintptr_t method = word_at(tables.metadata, (intptr_t)read_number(&at) - 1);
        int bytecode = (int)read_number(&at) - 1;

        add_method(callers, method, MAX(bytecode, 0)); /* -1 is the entry of a synchronized one */
    }
}

/* A frame of 0 if the caller cannot be found. */
static struct frame leave_compiled(struct callers *callers, struct frame frame)
{
    uintptr_t blob = blob_holding(frame.pc);
    int words = blob ? LOAD(int, blob + vm->frame_words) : 0;

    if (words <= 0) {
        callers_note(callers, "(no more Java frames: the next is of an unknown kind)");
        return (struct frame){0};
    }
    if (starts_with(LOAD(const char *, blob + vm->blob_name), "nmethod"))
        add_compiled(callers, blob, frame);
    return (struct frame){frame.sp + words * sizeof(uintptr_t), word_at(frame.sp, words - 2),
                          word_at(frame.sp, words - 1)};
}

static struct frame frame_at_anchor(uintptr_t anchor)
{
    struct frame frame = {LOAD_POINTER(anchor + vm->last_sp), LOAD_POINTER(anchor + vm->last_fp),
                          LOAD_POINTER(anchor + vm->last_pc)};

    if (frame.sp && !frame.pc)
        frame.pc = word_at(frame.sp, -1);
    return frame;
}

static uintptr_t this_thread(void)
{
    uintptr_t list = LOAD_POINTER(vm->thread_list);
    long tid = RAW(SYS_gettid);

    for (uint32_t i = 0; list && i < LOAD(uint32_t, list + vm->thread_count); i++) {
        uintptr_t thread = word_at(LOAD_POINTER(list + vm->threads), i);
        uintptr_t os_thread = LOAD_POINTER(thread + vm->os_thread);

        if (os_thread && LOAD(pid_t, os_thread + vm->thread_id) == tid)
            return thread;
    }
    return 0;
}

void java_callers(struct callers *callers)
{
    if (!vm->known) {
        callers_note(callers, "(no Java frames: rdmasim does not know this release of the JVM)");
        return;
    }

    uintptr_t thread = this_thread();
    struct frame frame = thread ? frame_at_anchor(thread + vm->anchor) : (struct frame){0};

    if (thread && !frame.sp && LOAD(int, thread + vm->thread_state) == THREAD_IN_JAVA)
        callers_note(callers, "(no Java frames: the thread was stopped inside Java code)");
    for (unsigned depth = 0; frame.sp && depth < MAX_RUNTIME_DEPTH && !callers->full; depth++) {
        if (frame.pc == LOAD_POINTER(vm->call_stub_return))
            frame = frame_at_anchor(word_at(frame.fp, SLOT_CALL_WRAPPER) + vm->call_anchor);
        else if (is_interpreted(frame.pc))
            frame = leave_interpreted(callers, frame);
        else
            frame = leave_compiled(callers, frame);
    }
}
