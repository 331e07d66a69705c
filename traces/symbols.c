#include "traces/symbols.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "traces/demangle.h"

enum { MAX_BUILD_ID_BYTES = 64 }; /* SHA-1, the usual one, has 20; the file is not trusted */

struct debug_info {
    Dwfl *session;
    Dwfl_Module *module; /* NULL: no matching binary was found */
    struct map frames;   /* struct source_lines by offset, since each look-up is a linear search */
    struct source_lines **known;
    size_t known_count;
};

struct source_line {
    char *text;
    bool own;      /* the program's own code, not that of a system library or header */
    bool plumbing; /* the standard library of C++, Rust or Go, which is left out in mid-stack too */
    bool named;    /* it has a function's name */
};

struct source_lines {
    struct source_line *items;
    size_t count;
};

/* A search path, like PATH: it holds for every table of stacks in the process. */
static const char *search_folder;

void symbols_look_in(const char *folder)
{
    search_folder = folder;
}

/* A path from a trace may name anything, and only a regular file is safe to open. */
static int open_regular(const char *path)
{
    struct stat status;

    return !stat(path, &status) && S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
}

char *file_build_id(const char *path)
{
    int fd = open_regular(path);
    Elf *elf = fd >= 0 && elf_version(EV_CURRENT) ? elf_begin(fd, ELF_C_READ_MMAP, NULL) : NULL;
    const void *bytes = NULL;
    ssize_t length = elf ? dwelf_elf_gnu_build_id(elf, &bytes) : 0;
    char *text = NULL;

    for (ssize_t i = 0; i < MIN(length, MAX_BUILD_ID_BYTES); i++)
        str_appendf(&text, "%02x", ((const uint8_t *)bytes)[i]);
    elf_end(elf);
    if (fd >= 0)
        close(fd);
    return text;
}

static void open_if_build_id_matches(struct debug_info *debug, const struct module *module,
                                     const char *path)
{
    /* This finder looks in /usr/lib/debug alone; the usual one may ask a server. */
    static const Dwfl_Callbacks callbacks = {.find_debuginfo = dwfl_build_id_find_debuginfo};
    char *id = file_build_id(path);
    int fd = strcmp(id ?: "", module->build_id ?: "") == 0 ? open_regular(path) : -1;

    free(id);
    if (fd < 0)
        return;
    if (debug->session || (debug->session = dwfl_begin(&callbacks)))
        debug->module = dwfl_report_elf(debug->session, path, path, fd, 0, true);
    if (debug->module)
        dwfl_report_end(debug->session, NULL, NULL);
    else
        close(fd);
}

static Dwfl_Module *debug_module(struct module *module)
{
    if (!module->debug) {
        char *nearby = xasprintf("%s/%s", search_folder ?: ".", basename(module->path));

        open_if_build_id_matches(module->debug = NEW(struct debug_info), module, module->path);
        if (!module->debug->module && module->build_id)
            open_if_build_id_matches(module->debug, module, nearby);
        free(nearby);
    }
    return module->debug->module;
}

static Dwarf_Addr address_of(Dwfl_Module *module, uint64_t offset)
{
    GElf_Addr bias = 0;
    Elf *elf = dwfl_module_getelf(module, &bias);
    GElf_Phdr segment;

    for (int i = 0; elf && gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && offset - segment.p_offset < segment.p_filesz)
            return bias + segment.p_vaddr + offset - segment.p_offset;
    return 0;
}

/* Frees `function`, which may be NULL. */
static void add_source(struct source_lines *lines, char *function, const char *file, uint64_t line)
{
    bool plumbing = strstr(file, "/include/c++/") || starts_with(file, "/rustc/") ||
                    (function && is_runtime_function(function));
    bool in_header = strstr(file, "/include/infiniband/") || strstr(file, "/include/rdma/") ||
                     starts_with(file, "/usr/include/");

    APPEND(lines->items, lines->count,
           (struct source_line){xasprintf("%s %s:%" PRIu64, function ?: "?", basename(file), line),
                                !in_header && !plumbing, plumbing, true});
    free(function);
}

/* The DIE that declares a function, where the one at hand only defines or inlines it. */
static Dwarf_Die declaration_of(Dwarf_Die die)
{
    static const unsigned links[] = {DW_AT_abstract_origin, DW_AT_specification};

    for (size_t i = 0; i < COUNT(links); i++) {
        Dwarf_Attribute attribute;
        Dwarf_Die linked;

        if (dwarf_formref_die(dwarf_attr(&die, links[i], &attribute), &linked))
            die = linked;
    }
    return die;
}

/* For a function that has no mangled name, such as a lambda or one that is local to its file. */
static char *qualified_name(Dwarf_Die *function)
{
    Dwarf_Die declaration = declaration_of(*function), *scopes = NULL;
    char *name = NULL;

    for (int i = dwarf_getscopes_die(&declaration, &scopes) - 1; i > 0; i--) {
        int tag = dwarf_tag(&scopes[i]);
        bool is_class = tag == DW_TAG_class_type || tag == DW_TAG_structure_type;
        const char *scope = dwarf_diename(&scopes[i]) ?: (is_class ? "{lambda}" : NULL);

        if (scope && (is_class || tag == DW_TAG_namespace || tag == DW_TAG_subprogram))
            str_appendf(&name, "%s::", scope);
    }
    str_appendf(&name, "%s", dwarf_diename(function));
    free(scopes);
    return shorten_templates(name);
}

static char *symbol_name(const char *symbol)
{
    return demangle(symbol) ?: xasprintf("%s", symbol);
}

/* A new string, or NULL. */
static char *function_name(Dwarf_Die *unit, Dwarf_Die *function)
{
    Dwarf_Attribute attribute;
    const char *mangled =
        dwarf_formstring(dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute));
    int language = dwarf_srclang(unit);

    if (!dwarf_diename(function))
        return NULL;
    /* In C, that attribute is the label of an __asm__, and not what the source calls it. */
    if (language == DW_LANG_C89 || language == DW_LANG_C99 || language == DW_LANG_C11)
        return xasprintf("%s", dwarf_diename(function));
    return mangled ? symbol_name(mangled) : qualified_name(function);
}

static uint64_t unsigned_attribute(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value = 0;

    dwarf_formudata(dwarf_attr(die, name, &attribute), &value);
    return value;
}

/* Clang writes no table of address ranges, which libdw's own look-up depends on. */
static Dwarf_Die *unit_holding(Dwfl_Module *module, Dwarf_Addr address, Dwarf_Addr *bias)
{
    Dwarf_Die *unit = dwfl_module_addrdie(module, address, bias);

    if (!unit)
        while ((unit = dwfl_module_nextcu(module, unit, bias)) &&
               dwarf_haspc(unit, address - *bias) != 1)
            continue;
    return unit;
}

/* One line for the function, and one for each that was inlined into it. */
static bool add_sources(struct source_lines *lines, Dwfl_Module *module, Dwarf_Addr address)
{
    Dwarf_Addr bias = 0;
    Dwarf_Die *unit = unit_holding(module, address, &bias), *scopes = NULL;
    Dwarf_Line *row = unit ? dwarf_getsrc_die(unit, address - bias) : NULL;
    const char *file = row ? dwarf_linesrc(row, NULL, NULL) : NULL;
    const char *symbol = dwfl_module_addrname(module, address);
    char *function = NULL;
    Dwarf_Files *files;
    int line = 0, count = 0;

    if (!file || dwarf_lineno(row, &line) || dwarf_getsrcfiles(unit, &files, NULL))
        return false;
    if (dwarf_getscopes(unit, address - bias, &scopes) > 0) {
        Dwarf_Die innermost = scopes[0];

        free(scopes);
        scopes = NULL;
        count = dwarf_getscopes_die(&innermost, &scopes);
    }
    for (int i = 0; i < count; i++) {
        if (dwarf_tag(&scopes[i]) == DW_TAG_subprogram) {
            function = function_name(unit, &scopes[i]);
            break;
        }
        if (dwarf_tag(&scopes[i]) != DW_TAG_inlined_subroutine)
            continue;
        add_source(lines, function_name(unit, &scopes[i]), file, (uint64_t)line);
        file = dwarf_filesrc(files, unsigned_attribute(&scopes[i], DW_AT_call_file), NULL, NULL)
                   ?: "?";
        line = (int)unsigned_attribute(&scopes[i], DW_AT_call_line);
    }
    add_source(lines, function ?: (symbol ? symbol_name(symbol) : NULL), file, (uint64_t)line);
    free(scopes);
    return true;
}

static void look_up_frame(struct source_lines *lines, struct module *module, uint64_t offset)
{
    const char *name = module ? basename(module->path) : "?", *mangled = NULL;
    bool plumbing = starts_with(name, "libstdc++") || starts_with(name, "libc++") ||
                    starts_with(name, "libgcc_s");
    bool own = module && !is_system_library(name) && !plumbing;
    Dwfl_Module *debug = own ? debug_module(module) : NULL;
    Dwarf_Addr address =
        debug ? address_of(debug, offset - 1) : 0; /* inside the call instruction */
    GElf_Off within = 0;
    GElf_Sym symbol = {0};

    if (address && add_sources(lines, debug, address))
        return;
    if (address)
        mangled = dwfl_module_addrinfo(debug, address, &within, &symbol, NULL, NULL, NULL);

    char *function = mangled && within < symbol.st_size ? symbol_name(mangled) : NULL;

    plumbing |= function && is_runtime_function(function);
    APPEND(lines->items, lines->count,
           (struct source_line){
               xasprintf("%s%s%s+0x%" PRIx64, function ?: "", function ? " " : "", name, offset),
               own && !plumbing, plumbing, function != NULL});
    free(function);
}

static void add_frame(struct source_lines *lines, struct module *module, uint64_t offset)
{
    if (!module || !module->debug) {
        look_up_frame(lines, module, offset);
        return;
    }

    struct source_lines *known = map_get(&module->debug->frames, offset);

    if (!known) {
        map_put(&module->debug->frames, offset, known = NEW(struct source_lines));
        APPEND(module->debug->known, module->debug->known_count, known);
        look_up_frame(known, module, offset);
    }
    for (size_t i = 0; i < known->count; i++) {
        APPEND(lines->items, lines->count, known->items[i]);
        lines->items[lines->count - 1].text = xasprintf("%s", known->items[i].text);
    }
}

/* Whether a frame is in a JVM or in Python's interpreter, or in code that one of them generated. */
static bool is_in_runtime(const struct module *module)
{
    static const char *const prefixes[] = {"libjvm.", "libjli.",   "libjava.", "libnio.", "libnet.",
                                           "python",  "libpython", "libffi.",  "_ctypes."};

    for (size_t i = 0; module && i < COUNT(prefixes); i++)
        if (starts_with(basename(module->path), prefixes[i]))
            return true;
    return !module || strstr(module->path, "/lib-dynload/");
}

/* Keeps the lines from `first` to `end`, and frees the others. */
static void keep_lines(struct source_lines *lines, size_t first, size_t end, bool with_plumbing)
{
    size_t kept = 0;

    for (size_t i = 0; i < lines->count; i++) {
        if (i >= first && i < end && (with_plumbing || !lines->items[i].plumbing))
            lines->items[kept++] = lines->items[i];
        else
            free(lines->items[i].text);
    }
    lines->count = kept;
}

static void add_plain_stack(struct source_lines *lines, struct stacks *stacks,
                            const struct stack *stack)
{
    bool reaches_start = stack->count < STACK_FRAMES;
    size_t first = 0, end;

    for (uint32_t i = 0; i < stack->count; i++) {
        if (stack->frames[i] == FRAME_RUNTIME_MARK)
            reaches_start = false;
        else
            add_frame(lines, module_of(stacks, stack->frames[i]), frame_offset(stack->frames[i]));
    }
    while (first < lines->count && !lines->items[first].own)
        first++;
    end = lines->count;
    /* A main thread begins in the program's start-up code, which calls the C library. */
    if (end > first + 2 && reaches_start && !lines->items[end - 2].own)
        end--;
    while (end > first && !lines->items[end - 1].own)
        end--;
    keep_lines(lines, first < lines->count ? first : 0, end, first == lines->count);
}

/* The frames between a runtime and the call. One without a name says less than its caller does. */
static void add_extension(struct source_lines *lines, struct stacks *stacks,
                          const struct stack *stack)
{
    for (uint32_t i = 0; i < stack->count && !is_in_runtime(module_of(stacks, stack->frames[i]));
         i++)
        add_frame(lines, module_of(stacks, stack->frames[i]), frame_offset(stack->frames[i]));
    for (struct source_line *line = lines->items; line < lines->items + lines->count; line++)
        line->plumbing = !line->own || !line->named;
    keep_lines(lines, 0, lines->count, false);
}

/* What to say of a stack that goes on in a runtime, if that part was not recorded; or NULL. */
static const char *missing_callers(const struct source_lines *lines)
{
    for (size_t i = 0; i < lines->count; i++) {
        if (starts_with(lines->items[i].text, "Java_"))
            return "(no Java frames were recorded)";
        if (starts_with(lines->items[i].text, "_PyEval_EvalFrame"))
            return "(no Python frames were recorded)";
    }
    return NULL;
}

char *const *stack_lines(struct stacks *stacks, uint32_t number)
{
    static char *const none[] = {NULL};
    struct stack *stack = stack_at(stacks, number);
    struct source_lines lines = {0};

    if (!stack || stack->lines)
        return stack ? stack->lines : none;
    if (stack->callers && *stack->callers != '(')
        add_extension(&lines, stacks, stack);
    else
        add_plain_stack(&lines, stacks, stack);
    for (const char *at = stack->callers ?: missing_callers(&lines); at && *at; at += *at == '\n') {
        int length = (int)strcspn(at, "\n");

        APPEND(lines.items, lines.count, (struct source_line){xasprintf("%.*s", length, at)});
        at += length;
    }
    stack->lines = xzalloc((lines.count + 1) * sizeof(char *));
    for (size_t i = 0; i < lines.count; i++)
        stack->lines[i] = lines.items[i].text;
    free(lines.items);
    return stack->lines;
}

bool stack_is_runtime_only(struct stacks *stacks, uint32_t number)
{
    const struct stack *stack = stack_at(stacks, number);
    char *const *lines = stack_lines(stacks, number);
    bool in_jvm = false, only_go = *lines != NULL;

    if (stack && stack->callers)
        return strstr(stack->callers, ONLY_LIBRARY_FRAMES);
    for (uint32_t i = 0; stack && i < stack->count; i++) {
        const struct module *module = module_of(stacks, stack->frames[i]);
        const char *name = module ? basename(module->path) : "";

        if (starts_with(name, "libjvm.") || starts_with(name, "libjli."))
            in_jvm = true;
        else if (!is_system_library(name) && strcmp(name, "java") != 0)
            break;
        if (i + 1 == stack->count && in_jvm)
            return true;
    }
    for (; *lines; lines++)
        only_go &= starts_with(*lines, "runtime.");
    return only_go;
}

static void debug_info_free(struct debug_info *debug)
{
    for (size_t i = 0; i < debug->known_count; i++) {
        keep_lines(debug->known[i], 0, 0, false);
        free(debug->known[i]->items);
        free(debug->known[i]);
    }
    free(debug->known);
    map_clear(&debug->frames);
    dwfl_end(debug->session);
    free(debug);
}

void symbols_forget(struct stacks *stacks)
{
    for (uint32_t i = 0; i < stacks->count; i++) {
        for (char **line = stacks->stacks[i].lines; line && *line; line++)
            free(*line);
        free(stacks->stacks[i].lines);
    }
    for (uint32_t i = 0; i < stacks->module_count; i++)
        if (stacks->modules[i].debug)
            debug_info_free(stacks->modules[i].debug);
}
