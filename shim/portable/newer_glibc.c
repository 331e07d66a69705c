/*
 * What the recorder needs of a glibc newer than 2.17. It is linked only into the recorder, where
 * these definitions are hidden. stdlib.h is left out, since it may rename the calls below.
 */
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stddef.h>
#include <stdint.h>

void *realloc(void *memory, size_t bytes);
unsigned long long strtoull(const char *text, char **end, int base);

void *reallocarray(void *memory, size_t count, size_t size)
{
    size_t bytes;

    if (!__builtin_mul_overflow(count, size, &bytes))
        return realloc(memory, bytes);
    errno = ENOMEM;
    return NULL;
}

const char *strerrorname_np(int error)
{
    static const char *const names[] = {
#include "errno_names.inc"
    };

    return (size_t)error < sizeof(names) / sizeof(*names) ? names[error] : NULL;
}

/* The headers of glibc 2.38 and later call this in place of strtoull(). */
unsigned long long __isoc23_strtoull(const char *text, char **end, int base) /* NOLINT */
{
    return strtoull(text, end, base);
}

/* The compiler's unwinder uses _dl_find_object() if it was built with a glibc that has it. */
#ifdef DLFO_EH_SEGMENT_TYPE
struct object_search {
    uintptr_t address;
    struct dl_find_object *result;
};

static int find_object(struct dl_phdr_info *module, size_t size, void *data)
{
    const struct object_search *search = data;
    struct dl_find_object found = {0};

    for (size_t i = 0; i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
        uintptr_t start = module->dlpi_addr + segment->p_vaddr;

        if (segment->p_type == PT_LOAD && search->address - start < segment->p_memsz) {
            found.dlfo_map_start = (void *)start;
            found.dlfo_map_end = (void *)(start + segment->p_memsz);
        } else if (segment->p_type == DLFO_EH_SEGMENT_TYPE) {
            found.dlfo_eh_frame = (void *)start;
        }
    }
    *search->result = found;
    return found.dlfo_map_end != NULL;
}

int _dl_find_object(void *address, struct dl_find_object *result) /* NOLINT */
{
    return dl_iterate_phdr(find_object, &(struct object_search){(uintptr_t)address, result}) ? 0
                                                                                             : -1;
}
#endif
