/*
 * Go's frames. Go has no unwind tables of the kind that C uses, and runs C on another stack than
 * the goroutine's. But it keeps a chain of frame pointers, which leads back across that switch.
 */
#include <unwind.h>

#include "shim/sim/runtimes/callers.h"
#include "traces/stacks.h"

enum { DWARF_FRAME_POINTER = 6 }; /* rbp */

struct last_frame {
    uintptr_t address, frame_pointer;
    unsigned depth;
};

static _Unwind_Reason_Code keep_last(struct _Unwind_Context *context, void *data)
{
    struct last_frame *last = data;

    last->address = _Unwind_GetIP(context);
    last->frame_pointer = _Unwind_GetGR(context, DWARF_FRAME_POINTER);
    return ++last->depth < MAX_RUNTIME_DEPTH ? _URC_NO_REASON : _URC_END_OF_STACK;
}

void go_callers(struct callers *callers)
{
    struct last_frame last = {0};

    /* A thread that C began ends in a frame that has unwind tables. */
    _Unwind_Backtrace(keep_last, &last);
    if (!last.address || _Unwind_FindEnclosingFunction((void *)last.address))
        return;
    if (callers->count + 2 > STACK_FRAMES) {
        callers_note(callers, "(no Go frames: the stack is too deep)");
        return;
    }

    uint32_t mark = callers->count, count = mark + 1;

    callers->frames[mark] = FRAME_RUNTIME_MARK;
    for (uintptr_t at = last.frame_pointer; at && count < STACK_FRAMES;) {
        uintptr_t outer = LOAD_POINTER(at);

        callers->frames[count++] = LOAD_POINTER(at + sizeof(uintptr_t));
        callers->count = count;
        at = outer > at ? outer : 0;
    }
}
