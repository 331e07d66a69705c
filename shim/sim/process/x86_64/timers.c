#include "shim/sim/process/x86_64/timers.h"

#include <string.h>
#include <sys/prctl.h>

#include "shim/base/symbols.h"
#include "shim/sim/process/patch.h"
#include "shim/sim/process/raw.h"

enum { RDTSC_BYTES = 2, RDTSCP_BYTES = 3 };

void tsc_trap(bool on)
{
    RAW(SYS_prctl, PR_SET_TSC, on ? PR_TSC_SIGSEGV : PR_TSC_ENABLE);
}

bool tsc_emulate(ucontext_t *context, uint64_t (*read_ticks)(void), unsigned cpu)
{
    greg_t *r = context->uc_mcontext.gregs;
    const uint8_t *code = (const uint8_t *)r[REG_RIP];
    bool is_rdtsc = code[0] == 0x0f && code[1] == 0x31;
    bool is_rdtscp = code[0] == 0x0f && code[1] == 0x01 && code[2] == 0xf9;

    if (!is_rdtsc && !is_rdtscp)
        return false;

    uint64_t ticks = read_ticks();

    r[REG_RAX] = (uint32_t)ticks;
    r[REG_RDX] = (greg_t)(ticks >> 32);
    if (is_rdtscp)
        r[REG_RCX] = cpu;
    r[REG_RIP] += is_rdtscp ? RDTSCP_BYTES : RDTSC_BYTES;
    return true;
}

/* Entry points lie at least 16 bytes apart, and the jump takes 12. */
static bool redirect(const char *name, void *target)
{
    void *entry = library_symbol("linux-vdso", name);
    uint8_t jump[12] = {0x48, 0xb8, [10] = 0xff, 0xe0}; /* movabs $target, %rax; jmp *%rax */

    memcpy(jump + 2, &target, sizeof(target));
    return !entry || patch_code(entry, jump, sizeof(jump));
}

bool vdso_redirect(const struct vdso_functions *replacements)
{
    return redirect("__vdso_clock_gettime", replacements->clock_gettime) &&
           redirect("__vdso_gettimeofday", replacements->gettimeofday) &&
           redirect("__vdso_time", replacements->time) &&
           redirect("__vdso_clock_getres", replacements->clock_getres) &&
           redirect("__vdso_getcpu", replacements->getcpu) &&
           redirect("__vdso_getrandom", replacements->getrandom);
}
