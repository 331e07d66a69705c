/* Stacks as a trace holds them: each frame is a module and an offset. */
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>

#include "shim/device/trace.h"

enum {
    MAX_KNOWN_MODULES = 256, /* that appear in stacks; frames in any more are recorded as 0 */
    MAX_BUILD_ID_BYTES = 64, /* the usual ones have 20 */
    NOTE_ALIGNMENT = 4,      /* of the ELF notes among which the build id is */
};

_Static_assert((int)MAX_KNOWN_MODULES < MAX_MODULES, "readers must accept each module's number");

/* A loaded segment. An address minus `bias` is an offset in its file. */
struct known_module {
    uintptr_t start, end, bias;
};

static struct known_module modules[MAX_KNOWN_MODULES];
static size_t module_count;

static void put_build_id(const struct dl_phdr_info *info, const ElfW(Phdr) * segment,
                         uint64_t number)
{
    const char *at = (const char *)info->dlpi_addr + segment->p_vaddr, *end = at + segment->p_memsz;
    char text[2 * MAX_BUILD_ID_BYTES + 1] = "";

    while (at + sizeof(ElfW(Nhdr)) <= end) {
        const ElfW(Nhdr) *note = (const void *)at;
        const uint8_t *bytes =
            (const uint8_t *)(note + 1) + round_up(note->n_namesz, NOTE_ALIGNMENT);

        at = (const char *)bytes + round_up(note->n_descsz, NOTE_ALIGNMENT);
        if (note->n_type != NT_GNU_BUILD_ID || at > end)
            continue;
        for (size_t i = 0; i < MIN(note->n_descsz, MAX_BUILD_ID_BYTES); i++)
            snprintf(text + 2 * i, 3, "%02x", bytes[i]);
        trace_put(EVENT(build_id, text, .module = number));
        return;
    }
}

static void put_module(const struct dl_phdr_info *info, uint64_t number)
{
    char path[PATH_MAX];

    trace_put(EVENT(module,
                    realpath(info->dlpi_name[0] ? info->dlpi_name : "/proc/self/exe", path)
                        ?: info->dlpi_name,
                    .number = number));
    for (size_t i = 0; i < info->dlpi_phnum; i++)
        if (info->dlpi_phdr[i].p_type == PT_NOTE && info->dlpi_phdr[i].p_align == NOTE_ALIGNMENT)
            put_build_id(info, &info->dlpi_phdr[i], number);
}

static int learn_module(struct dl_phdr_info *info, size_t size, void *data)
{
    uintptr_t address = *(const uintptr_t *)data;

    for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum;
         segment++) {
        uintptr_t start = info->dlpi_addr + segment->p_vaddr;

        if (segment->p_type == PT_LOAD && address - start < segment->p_memsz) {
            modules[module_count++] =
                (struct known_module){start, start + segment->p_memsz, start - segment->p_offset};
            put_module(info, module_count);
            return true;
        }
    }
    return false;
}

/* A return address as traces hold it: a module's number and an offset. 0 if it is in none. */
static uint64_t frame_of(uintptr_t address)
{
    size_t i = 0;

    while (i < module_count && (address < modules[i].start || address >= modules[i].end))
        i++;
    if (i == module_count && (i == MAX_KNOWN_MODULES || !dl_iterate_phdr(learn_module, &address)))
        return 0;
    return (uint64_t)(i + 1) << FRAME_OFFSET_BITS | (address - modules[i].bias);
}

void modules_put_stack(const struct event *definition)
{
    struct event located = *definition;

    for (uint32_t i = 1; i < located.count; i++)
        located.fields[i] = frame_of(located.fields[i]);
    trace_put(&located);
}

void modules_forget(void)
{
    module_count = 0;
}
