/* CPython's frames. A thread's own frames do not change while it is in C, so no GIL is needed. */
#include "shim/base/symbols.h"
#include "shim/sim/runtimes/callers.h"

/* Offsets in every object, and in a string. */
enum { OBJECT_TYPE = 8, STRING_LENGTH = 16, STRING_STATE = 32 };
enum { STATE_WIDTH_SHIFT = 2, STATE_WIDTH_MASK = 7, STATE_COMPACT = 1 << 5, STATE_ASCII = 1 << 6 };
enum { REFERENCE_TAGS = 3 }; /* the low bits of a frame's pointer to its code, since 3.14 */
enum { NONE = -1 };

/* Offsets in the structures of one release, which its headers give. */
static const struct layout {
    const char *version;
    int thread_cframe; /* where the current frame is kept, if not in the thread itself */
    int current_frame, previous, code;
    int instruction;  /* a pointer into `instructions`, or else an index */
    int instructions; /* in the code object; NONE before 3.11 */
    int index_bytes;
    int name, file;
    int ascii_start, compact_start; /* of a string's characters */
} layouts[] = {
    {"3.9.", NONE, 24, 24, 32, 104, NONE, 1, 112, 104, 48, 72},
    {"3.10.", NONE, 24, 24, 32, 96, NONE, 2, 112, 104, 48, 72},
    {"3.11.", 56, 8, 48, 32, 56, 184, 0, 128, 112, 48, 72},
    {"3.12.", 56, 0, 8, 0, 56, 192, 0, 128, 112, 40, 56},
    {"3.13.", NONE, 72, 8, 0, 56, 200, 0, 128, 112, 40, 56},
    {"3.14.", NONE, 72, 8, 0, 56, 208, 0, 128, 112, 40, 56},
};

static struct {
    const struct layout *layout; /* NULL: an unknown release */
    uintptr_t code_type;
    /* These only read. */
    int (*is_initialized)(void);
    uintptr_t (*this_thread)(void);
    int (*line_of)(uintptr_t code, int byte_offset);
} python;

bool python_find(void)
{
    uintptr_t code_type = (uintptr_t)loaded_symbol("PyCode_Type");

    if (!code_type || code_type == python.code_type)
        return code_type;

    const char *(*version)(void) = loaded_symbol("Py_GetVersion");
    bool free_threaded = loaded_symbol("_Py_DecRefShared"); /* its objects have a longer header */

    python.is_initialized = loaded_symbol("Py_IsInitialized");
    python.this_thread = loaded_symbol("PyGILState_GetThisThreadState");
    python.line_of = loaded_symbol("PyCode_Addr2Line");
    /* A library that is still being loaded cannot be called yet. */
    if (!version || !python.is_initialized || !python.this_thread || !python.line_of ||
        !python.is_initialized())
        return false;
    python.layout = NULL;
    for (size_t i = 0; i < COUNT(layouts) && !free_threaded; i++)
        if (starts_with(version(), layouts[i].version))
            python.layout = &layouts[i];
    python.code_type = code_type;
    return true;
}

static struct runtime_text string_at(uintptr_t field)
{
    uintptr_t string = LOAD_POINTER(field);
    uint8_t state = LOAD(uint8_t, string + STRING_STATE);
    int start = state & STATE_ASCII ? python.layout->ascii_start : python.layout->compact_start;

    if (!(state & STATE_COMPACT))
        return (struct runtime_text){(uintptr_t) "?", 1};
    return (struct runtime_text){string + start, LOAD(size_t, string + STRING_LENGTH),
                                 state >> STATE_WIDTH_SHIFT & STATE_WIDTH_MASK};
}

static bool is_standard_library(struct runtime_text file)
{
    return text_has_at(file, 0, "<frozen ") || text_has_at(file, 0, "<shim>") ||
           ((text_contains(file, "/lib/python3.") || text_contains(file, "/lib64/python3.")) &&
            !text_contains(file, "-packages/"));
}

static void add_frame(struct callers *callers, uintptr_t frame, uintptr_t code)
{
    const struct layout *layout = python.layout;
    int offset =
        layout->instructions == NONE
            ? LOAD(int, frame + layout->instruction) * layout->index_bytes
            : (int)(LOAD_POINTER(frame + layout->instruction) - code) - layout->instructions;
    struct runtime_frame found = {.function = string_at(code + layout->name),
                                  .file = string_at(code + layout->file),
                                  .line = python.line_of(code, offset)};

    found.in_library = is_standard_library(found.file);
    callers_add(callers, &found);
}

void python_callers(struct callers *callers)
{
    const struct layout *layout = python.layout;
    uintptr_t holder = python.is_initialized() ? python.this_thread() : 0;

    if (!holder)
        return;
    if (!layout) {
        callers_note(callers, "(no Python frames: rdmasim does not know this build of Python)");
        return;
    }
    if (layout->thread_cframe != NONE)
        holder = LOAD_POINTER(holder + layout->thread_cframe);

    uintptr_t frame = LOAD_POINTER(holder + layout->current_frame);

    for (unsigned depth = 0; frame && depth < MAX_RUNTIME_DEPTH && !callers->full; depth++) {
        uintptr_t code = LOAD_POINTER(frame + layout->code) & ~(uintptr_t)REFERENCE_TAGS;

        /* The interpreter marks each entry from C with a frame that has no code. */
        if (code && LOAD_POINTER(code + OBJECT_TYPE) == python.code_type)
            add_frame(callers, frame, code);
        frame = LOAD_POINTER(frame + layout->previous);
    }
}
