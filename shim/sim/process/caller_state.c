#include "shim/sim/process/caller_state.h"

#include <link.h>
#include <unwind.h>

#include "shim/base/preload.h"

enum { MAX_DEPTH = 32 }; /* with the preload's own frames */

struct search {
    const struct link_map *libc;
    struct caller_state *state;
    uintptr_t pc;
    unsigned depth;
    bool in_call, found;
};

/* A library's code comes before its dynamic section. */
static bool holds(const struct link_map *library, uintptr_t address)
{
    return address >= library->l_addr && address < (uintptr_t)library->l_ld;
}

static _Unwind_Reason_Code visit_frame(struct _Unwind_Context *context, void *data)
{
    static const int dwarf_numbers[KEPT_REGISTERS] = {3, 6, 12, 13, 14, 15}; /* on x86-64 */
    struct search *search = data;
    uintptr_t address = _Unwind_GetIP(context);

    search->in_call |= address == search->pc;
    if (!search->in_call || holds(search->libc, address) || in_preload(address))
        return ++search->depth < MAX_DEPTH ? _URC_NO_REASON : _URC_END_OF_STACK;
    search->state->sp = _Unwind_GetCFA(context);
    for (size_t i = 0; i < KEPT_REGISTERS; i++)
        search->state->registers[i] = _Unwind_GetGR(context, dwarf_numbers[i]);
    search->found = true;
    return _URC_END_OF_STACK;
}

static bool is_libc(const struct link_map *library)
{
    const char *name = library->l_name;

    for (const char *c = name; *c; c++)
        if (*c == '/')
            name = c + 1;
    return is_system_library(name);
}

bool libc_caller_state(uintptr_t pc, struct caller_state *state)
{
    struct search search = {.libc = _r_debug.r_map, .state = state, .pc = pc};

    while (search.libc && !(holds(search.libc, pc) && is_libc(search.libc)))
        search.libc = search.libc->l_next;
    if (search.libc)
        _Unwind_Backtrace(visit_frame, &search);
    return search.found;
}
