#include "sim/os/code.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "traces/demangle.h"

/* The one form of .eh_frame_hdr that linkers write. Its table is sorted, and relative to this. */
struct unwind_header {
    uint8_t version, frames_encoding, count_encoding, table_encoding;
    int32_t frames;
    uint32_t count;
    struct {
        int32_t function, entry;
    } table[];
};

struct unwind_entry {
    uint32_t bytes, common_entry;
    int32_t function;
    uint32_t function_bytes;
};

bool code_open(struct code_file *file, const char *path)
{
    struct stat status;

    *file = (struct code_file){.fd = -1};
    if (stat(path, &status) || !S_ISREG(status.st_mode) || !elf_version(EV_CURRENT))
        return false;
    file->fd = open(path, O_RDONLY | O_CLOEXEC);
    file->elf = elf_begin(file->fd, ELF_C_READ_MMAP, NULL);
    file->bytes = (const uint8_t *)elf_rawfile(file->elf, &file->size);
    if (!file->bytes)
        code_close(file);
    return file->bytes;
}

void code_close(struct code_file *file)
{
    elf_end(file->elf);
    if (file->fd >= 0)
        close(file->fd);
}

static struct span span_at(const struct code_file *file, uint64_t address, uint64_t length)
{
    GElf_Phdr segment;

    for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
        uint64_t start = address - segment.p_vaddr + segment.p_offset;

        if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz &&
            start < file->size && length <= file->size - start)
            return (struct span){start, start + length};
    }
    return (struct span){0};
}

static uint64_t address_of(const struct code_file *file, uint64_t offset)
{
    GElf_Phdr segment;

    for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && offset - segment.p_offset < segment.p_filesz)
            return offset - segment.p_offset + segment.p_vaddr;
    return 0;
}

/* NULL if the file has none that is sound. `base` is its address. */
static const struct unwind_header *unwind_header_of(const struct code_file *file, uint64_t *base)
{
    GElf_Phdr segment;
    struct span table = {0};

    for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++)
        if (segment.p_type == PT_GNU_EH_FRAME)
            table = span_at(file, *base = segment.p_vaddr, segment.p_filesz);

    const struct unwind_header *header = (const void *)(file->bytes + table.start);
    size_t bytes = table.end - table.start;

    if (bytes < sizeof(*header) || table.start % _Alignof(struct unwind_header) ||
        header->table_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4) || !header->count ||
        header->count > (bytes - sizeof(*header)) / sizeof(*header->table))
        return NULL;
    return header;
}

size_t code_function_count(const struct code_file *file)
{
    uint64_t base = 0;
    const struct unwind_header *header = unwind_header_of(file, &base);

    return header ? header->count : 0;
}

struct span code_function(const struct code_file *file, size_t index)
{
    uint64_t base = 0;
    const struct unwind_header *header = unwind_header_of(file, &base);
    struct unwind_entry entry;

    assert(header && index < header->count);

    struct span at = span_at(file, base + (uint64_t)header->table[index].entry, sizeof(entry));

    if (!at.end)
        return at;
    memcpy(&entry, file->bytes + at.start, sizeof(entry));
    return span_at(file, base + (uint64_t)header->table[index].function, entry.function_bytes);
}

struct span code_function_at(const struct code_file *file, uint64_t offset)
{
    uint64_t address = address_of(file, offset), base = 0;
    const struct unwind_header *header = unwind_header_of(file, &base);
    size_t low = 0;

    if (!header)
        return (struct span){0};
    for (size_t high = header->count, middle; (middle = (low + high) / 2) > low;)
        *(base + (uint64_t)header->table[middle].function <= address ? &low : &high) = middle;

    struct span function = code_function(file, low);

    return offset >= function.start && offset < function.end ? function : (struct span){0};
}

bool code_is_variable(const struct code_file *file, uint64_t offset, int64_t distance)
{
    uint64_t address = address_of(file, offset) + (uint64_t)distance;
    GElf_Phdr segment;
    bool writable = false;

    for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
        if (address - segment.p_vaddr >= segment.p_memsz)
            continue;
        if (segment.p_type == PT_GNU_RELRO)
            return false;
        writable |= segment.p_type == PT_LOAD && segment.p_flags & PF_W;
    }
    return writable;
}

struct search {
    const struct code_file *file;
    const struct yield_point *point;
    void (*visit)(struct span span, void *data);
    void *data;
};

/* The user may leave out folders and namespaces. */
static bool ends_in(const char *whole, const char *tail, char separator)
{
    size_t length = strlen(whole), skipped = length - MIN(length, strlen(tail));

    return strcmp(whole + skipped, tail) == 0 && (!skipped || whole[skipped - 1] == separator);
}

static bool is_named(const char *symbol, const char *function)
{
    char *plain = symbol ? demangle(symbol) : NULL;
    bool same =
        symbol && (strcmp(symbol, function) == 0 || (plain && ends_in(plain, function, ':')));

    free(plain);
    return same;
}

static void find_symbols(const struct search *search)
{
    GElf_Shdr header;
    GElf_Sym symbol;
    Elf *elf = search->file->elf;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &header) ||
            (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
            continue;
        for (int i = 0; gelf_getsym(elf_getdata(section, NULL), i, &symbol); i++)
            if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_size &&
                is_named(elf_strptr(elf, header.sh_link, symbol.st_name), search->point->function))
                search->visit(span_at(search->file, symbol.st_value, symbol.st_size), search->data);
    }
}

static int visit_ranges(Dwarf_Die *function, void *data)
{
    const struct search *search = data;
    Dwarf_Addr base, start, end;

    for (ptrdiff_t at = 0; (at = dwarf_ranges(function, at, &base, &start, &end)) > 0;)
        search->visit(span_at(search->file, start, end - start), search->data);
    return DWARF_CB_OK;
}

/* The symbols do not have a function where it was inlined, nor under the name of a copy. */
static int visit_if_named(Dwarf_Die *function, void *data)
{
    const struct search *search = data;
    Dwarf_Attribute attribute;

    if (is_named(dwarf_diename(function), search->point->function) ||
        is_named(dwarf_formstring(dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute)),
                 search->point->function)) {
        visit_ranges(function, data);
        if (dwarf_func_inline(function))
            dwarf_func_inline_instances(function, visit_ranges, data);
    }
    return DWARF_CB_OK;
}

static void find_line(const struct search *search, Dwarf_Die *unit)
{
    Dwarf_Lines *lines;
    size_t count = 0;

    dwarf_getsrclines(unit, &lines, &count);
    for (size_t i = 0; i + 1 < count; i++) {
        Dwarf_Line *row = dwarf_onesrcline(lines, i);
        Dwarf_Addr start, end;
        bool is_last;
        int line;

        if (!dwarf_lineno(row, &line) && (uint64_t)line == search->point->line &&
            !dwarf_lineendsequence(row, &is_last) && !is_last &&
            ends_in(dwarf_linesrc(row, NULL, NULL) ?: "", search->point->source, '/') &&
            !dwarf_lineaddr(row, &start) && !dwarf_lineaddr(dwarf_onesrcline(lines, i + 1), &end))
            search->visit(span_at(search->file, start, MAX(end - start, 1)), search->data);
    }
}

void code_find_named(const struct code_file *file, const struct yield_point *point,
                     void (*visit)(struct span span, void *data), void *data)
{
    struct search search = {file, point, visit, data};
    Dwarf *dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
    Dwarf_Die unit;

    if (point->function)
        find_symbols(&search);
    for (Dwarf_CU *at = NULL; dwarf && !dwarf_get_units(dwarf, at, &at, NULL, NULL, &unit, NULL);) {
        if (point->function)
            dwarf_getfuncs(&unit, visit_if_named, &search, 0);
        else
            find_line(&search, &unit);
    }
    dwarf_end(dwarf);
}
