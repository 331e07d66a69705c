#include "sim/os/code_map.h"

#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sim/os/os.h"

struct reading {
    struct os_process *process;
    uint64_t start, end;
};

/* The position of the first mapping that ends after the address. */
static size_t first_after(const struct os_process *process, uint64_t address)
{
    size_t low = 0, high = process->code_count;

    while (low < high) {
        size_t middle = (low + high) / 2;

        if (process->code[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void insert(struct os_process *process, size_t at, struct mapping mapping)
{
    mapping.path = xasprintf("%s", mapping.path);
    APPEND(process->code, process->code_count, mapping);
    memmove(process->code + at + 1, process->code + at,
            (process->code_count - 1 - at) * sizeof(mapping));
    process->code[at] = mapping;
}

static void cut_below(struct mapping *mapping, uint64_t address)
{
    mapping->offset += address - mapping->start;
    mapping->start = address;
}

/* Makes the address a boundary. Returns the position of the first mapping above it. */
static size_t split(struct os_process *process, uint64_t address)
{
    size_t at = first_after(process, address);

    if (at == process->code_count || process->code[at].start >= address)
        return at;
    insert(process, at + 1, process->code[at]);
    process->code[at].end = address;
    cut_below(&process->code[at + 1], address);
    return at + 1;
}

/* Returns the position of the gap. */
static size_t forget(struct os_process *process, uint64_t start, uint64_t end)
{
    size_t first = split(process, start), last = split(process, end);

    if (last <= first)
        return first;
    for (size_t i = first; i < last; i++)
        free((char *)process->code[i].path);
    memmove(process->code + first, process->code + last,
            (process->code_count - last) * sizeof(*process->code));
    process->code_count -= last - first;
    return first;
}

static void put(struct os_process *process, struct mapping mapping)
{
    insert(process, forget(process, mapping.start, mapping.end), mapping);
}

void code_map_clear(struct process *process)
{
    forget(process->os, 0, UINT64_MAX);
    free(process->os->code);
    process->os->code = NULL;
    process->os->has_all_code = false;
}

static bool keep_code(const struct mapping *mapping, void *data)
{
    const struct reading *reading = data;

    if (mapping->start >= reading->end)
        return false;
    if (mapping->end > reading->start && mapping->executable)
        put(reading->process, *mapping);
    return true;
}

void code_map_read(struct process *process, uint64_t start, uint64_t end)
{
    forget(process->os, start, end);
    mappings_walk(process, keep_code, &(struct reading){process->os, start, end});
    process->os->has_all_code |= !start && end == UINT64_MAX;
}

void code_map_add_file(const struct thread *caller, int fd, struct mapping mapping)
{
    char *link = xasprintf("/proc/%d/fd/%d", caller->tid, fd), path[PATH_MAX];
    ssize_t length = readlink(link, path, sizeof(path) - 1);
    struct stat status;

    if (length > 0 && !stat(link, &status) && mapping.start < mapping.end) {
        path[length] = '\0';
        mapping.path = path;
        mapping.inode = status.st_ino;
        put(caller->process->os, mapping);
    }
    free(link);
}

void code_map_walk(struct process *process, bool (*visit)(const struct mapping *, void *),
                   void *data)
{
    /* The child of a fork starts with nothing. */
    if (!process->os->has_all_code)
        code_map_read(process, 0, UINT64_MAX);
    for (size_t i = 0; i < process->os->code_count; i++)
        if (process->os->code[i].executable && !visit(&process->os->code[i], data))
            break;
}

static struct mapping *known_at(const struct os_process *process, uint64_t address)
{
    size_t at = first_after(process, address);

    return at < process->code_count && process->code[at].start <= address ? &process->code[at]
                                                                          : NULL;
}

/* Which addresses are looked up depends on what is watched, so that must not change a walk. */
static bool fill_gap(const struct mapping *mapping, void *data)
{
    const struct reading *reading = data;
    struct os_process *process = reading->process;

    if (mapping->start > reading->start || mapping->end <= reading->start)
        return mapping->end <= reading->start;

    size_t at = first_after(process, reading->start);
    struct mapping part = *mapping;

    cut_below(&part, MAX(part.start, at ? process->code[at - 1].end : 0));
    part.end = MIN(part.end, at < process->code_count ? process->code[at].start : UINT64_MAX);
    part.executable = false;
    insert(process, at, part);
    return false;
}

struct mapping *code_map_find(struct process *process, uint64_t address)
{
    if (address && !known_at(process->os, address))
        mappings_walk(process, fill_gap, &(struct reading){process->os, address});
    return known_at(process->os, address);
}
