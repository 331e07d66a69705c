#include "shim/sim/process/machine.h"

#include <elf.h>
#include <unistd.h>

#include "shim/sim/process/syscalls.h"
#include "shim/sim/process/x86_64/leaks.h"

enum {
    AT_RANDOM_WORDS = 2,
    LOADER_STACK_BYTES = 32 << 10, /* more than the loader has used */
    ORDINARY_USER = 1000,
};

long machine_ask(struct machine_question *question)
{
    shared->machine.question = *question;

    long result = supervisor_request((struct request){.kind = REQUEST_MACHINE}).value;

    *question = shared->machine.question;
    return result;
}

void machine_code_mapped(uint64_t start, uint64_t end)
{
    machine_ask(&(struct machine_question){.kind = ASK_CODE_MAPPED, .code = {start, end}});
}

void machine_file_mapped(uint64_t start, const long *args)
{
    machine_ask(&(struct machine_question){.kind = ASK_CODE_MAPPED,
                                           .code = {.start = start,
                                                    .end = start + (uint64_t)args[1],
                                                    .is_of_file = true,
                                                    .protection = (uint64_t)args[2],
                                                    .flags = (uint64_t)args[3],
                                                    .fd = (uint64_t)args[4],
                                                    .offset = (uint64_t)args[5]}});
}

static uint64_t writable_start = UINT64_MAX, writable_end;

void machine_code_writable(uint64_t start, uint64_t end)
{
    writable_start = MIN(writable_start, start);
    writable_end = MAX(writable_end, end);
}

void machine_code_leaving(uint64_t start, uint64_t end)
{
    if (start < writable_end && end > writable_start)
        machine_code_mapped(MAX(start, writable_start), MIN(end, writable_end));
}

uint64_t machine_random(void)
{
    return hash64(shared->machine.random_key, self->random_count++);
}

bool machine_emulate(ucontext_t *context)
{
    if (!leaks_emulate(context, machine_random, shared->machine.cpu))
        return false;
    vtime_advance(POLL_NS);
    return true;
}

/* The auxiliary vector follows the environment. Go seeds its maps and its scheduler from this. */
static void replace_auxiliary_random(char **environment)
{
    while (*environment++)
        continue;
    for (const Elf64_auxv_t *entry = (void *)environment; entry->a_type != AT_NULL; entry++)
        for (size_t i = 0; entry->a_type == AT_RANDOM && i < AT_RANDOM_WORDS; i++)
            memcpy((uint64_t *)entry->a_un.a_val + i, &(uint64_t){machine_random()},
                   sizeof(uint64_t));
}

/* An uninitialised variable would find the loader's TSC readings and inode numbers there. */
static __attribute__((noinline)) void clear_used_stack(void)
{
    volatile uint64_t words[LOADER_STACK_BYTES / sizeof(uint64_t)];

    for (size_t i = 0; i < COUNT(words); i++)
        words[i] = 0;
    (void)words[0];
}

void machine_start(char **argv, char **environment)
{
    machine_code_mapped(0, UINT64_MAX);
    replace_auxiliary_random(environment);
    /* Once libc's constructors or a sanitizer have run, they hold pointers under the old guard. */
    if (!environ && !sanitizer_is_loaded())
        leaks_replace_guards(argv, machine_random(), machine_random());
    clear_used_stack();
}

/* Linux has a mask of whole words, just long enough for the host's CPUs. */
static size_t mask_bytes(void)
{
    return round_up(shared->machine.cpu_count, CPUS_PER_WORD) / CPUS_PER_WORD * sizeof(uint64_t);
}

long on_getaffinity(struct trapped_call *call)
{
    struct machine_question question = {.kind = ASK_GET_AFFINITY,
                                        .affinity.tid = (unsigned)call->args[0]};
    size_t room = (unsigned)call->args[1], bytes = mask_bytes();
    long error = room < bytes || room % sizeof(uint64_t) ? -EINVAL : machine_ask(&question);

    if (error)
        return error;
    memcpy((void *)call->args[2], &question.affinity.mask, bytes);
    return (long)bytes;
}

long on_setaffinity(struct trapped_call *call)
{
    struct machine_question question = {.kind = ASK_SET_AFFINITY,
                                        .affinity.tid = (unsigned)call->args[0]};

    memcpy(&question.affinity.mask, (void *)call->args[2],
           MIN((unsigned)call->args[1], mask_bytes()));
    return machine_ask(&question);
}

/*
 * The simulated devices treat all users alike. libibverbs makes other calls for root, so within a
 * verbs call nobody is root.
 */
long on_getuid(struct trapped_call *call)
{
    return current.call ? ORDINARY_USER : run_native(call);
}
