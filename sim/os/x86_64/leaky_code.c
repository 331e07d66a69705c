#include "sim/os/x86_64/leaky_code.h"

#include <Zydis/Zydis.h>
#include <elfutils/libdw.h>
#include <emmintrin.h>
#include <fcntl.h>
#include <gelf.h>
#include <unistd.h>
#include <xxhash.h>

#include "shim/abi/machine.h"
#include "sim/core/result.h"
#include "sim/os/code_map.h"
#include "traces/stacks.h"

enum {
    ESCAPE = 0x0f,
    GROUP_9 = 0xc7, /* with a ModRM byte from FIRST_MODRM: RDRAND, RDSEED or RDPID */
    FIRST_MODRM = 0xf0,
    CPUID = 0xa2,
    /* With no unwind table, decoding starts this far back. It falls into step well before that. */
    RUN_UP_BYTES = 128,
    /* Code that uses RDRAND tests the carry flag within so many instructions. */
    CARRY_DISTANCE = 4,
    CHUNK_BYTES = 256 << 10, /* of generated code are read at a time */
};

#define UNREADABLE_CODE                                                                          \
    "a program runs code from a file that is deleted or unreadable, and RDRAND in it would not " \
    "be seen"

#define GENERATED_RDRAND \
    "a program has generated code with RDRAND or RDSEED, which rdmasim cannot trap"

/* The file offsets of the bytes to replace. */
struct sites {
    uint64_t *offsets;
    size_t count;
    bool unreadable;
};

struct leaky_code {
    ZydisDecoder decoder;
    struct map files; /* struct sites, by a hash of the path and the inode number */
};

struct segment {
    const ZydisDecoder *decoder;
    Dwarf_CFI *unwind_tables; /* or NULL */
    const uint8_t *bytes;
    uint64_t address, offset, size;
    bool generated;
};

struct leaky_code *leaky_code_new(void)
{
    struct leaky_code *code = NEW(struct leaky_code);

    ZydisDecoderInit(&code->decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    elf_version(EV_CURRENT);
    return code;
}

static bool decode_at(const struct segment *segment, uint64_t at, ZydisDecodedInstruction *decoded)
{
    return at < segment->size &&
           ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(segment->decoder, NULL, segment->bytes + at,
                                                      segment->size - at, decoded));
}

/* An instruction at or before `at`, by the unwind tables. */
static bool known_start(const struct segment *segment, uint64_t at, uint64_t *start)
{
    Dwarf_Frame *frame;
    Dwarf_Addr address = 0;

    if (!segment->unwind_tables ||
        dwarf_cfi_addrframe(segment->unwind_tables, segment->address + at, &frame))
        return false;
    dwarf_frame_info(frame, &address, NULL, NULL);
    free(frame);
    *start = address - segment->address;
    return *start <= at;
}

static bool tests_carry_soon(const struct segment *segment, uint64_t at)
{
    ZydisDecodedInstruction decoded;

    for (int i = 0; i < CARRY_DISTANCE && decode_at(segment, at, &decoded); i++) {
        if (decoded.cpu_flags && decoded.cpu_flags->tested == ZYDIS_CPUFLAG_CF)
            return true;
        if (segment->generated && !i && decoded.mnemonic == ZYDIS_MNEMONIC_RET)
            return true; /* it leaves that to its caller */
        at += decoded.length;
    }
    return false;
}

/* Where there is no unwind table, a table of constants must not pass for code. */
static bool is_leaky_instruction(const struct segment *segment, uint64_t escape_at)
{
    ZydisDecodedInstruction decoded = {0};
    uint64_t at = 0;
    bool in_function = known_start(segment, escape_at, &at);

    if (!in_function)
        at = escape_at - MIN(escape_at, RUN_UP_BYTES);
    while (at <= escape_at) {
        if (decode_at(segment, at, &decoded))
            at += decoded.length;
        else if (in_function || at++ == escape_at)
            return false;
    }
    switch (decoded.mnemonic) {
    case ZYDIS_MNEMONIC_CPUID:
        return in_function && at == escape_at + 2;
    case ZYDIS_MNEMONIC_RDPID:
        return at == escape_at + 3;
    case ZYDIS_MNEMONIC_RDRAND:
    case ZYDIS_MNEMONIC_RDSEED:
        return at == escape_at + 3 && (in_function || tests_carry_soon(segment, at));
    default:
        return false;
    }
}

/* Every run searches every library, so this skips 16 bytes at a time while none can match. */
static uint64_t skip_plain_code(const struct segment *segment, uint64_t at)
{
    for (; at + sizeof(__m128i) < segment->size; at += sizeof(__m128i)) {
        __m128i first = _mm_loadu_si128((const void *)(segment->bytes + at));
        __m128i second = _mm_loadu_si128((const void *)(segment->bytes + at + 1));
        int matches = _mm_movemask_epi8(_mm_cmpeq_epi8(first, _mm_set1_epi8(ESCAPE)) &
                                        (_mm_cmpeq_epi8(second, _mm_set1_epi8((char)GROUP_9)) |
                                         _mm_cmpeq_epi8(second, _mm_set1_epi8((char)CPUID))));

        if (matches)
            return at + (unsigned)__builtin_ctz((unsigned)matches);
    }
    return at;
}

static void search_segment(const struct segment *segment, struct sites *sites)
{
    for (uint64_t at = 0; (at = skip_plain_code(segment, at)) + 2 < segment->size; at++) {
        const uint8_t *bytes = segment->bytes + at;

        if (bytes[0] == ESCAPE &&
            (bytes[1] == CPUID || (bytes[1] == GROUP_9 && bytes[2] >= FIRST_MODRM)) &&
            is_leaky_instruction(segment, at))
            APPEND(sites->offsets, sites->count, segment->offset + at);
    }
}

static void search_file(const struct leaky_code *code, int fd, struct sites *sites)
{
    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    size_t file_bytes = 0, count = 0;
    const char *image = elf ? elf_rawfile(elf, &file_bytes) : NULL;
    Dwarf_CFI *unwind_tables = image ? dwarf_getcfi_elf(elf) : NULL;
    GElf_Phdr header;

    if (image)
        elf_getphdrnum(elf, &count);
    for (size_t i = 0; i < count && gelf_getphdr(elf, (int)i, &header); i++)
        if (header.p_type == PT_LOAD && header.p_flags & PF_X && header.p_offset <= file_bytes &&
            header.p_filesz <= file_bytes - header.p_offset)
            search_segment(&(struct segment){.decoder = &code->decoder,
                                             .unwind_tables = unwind_tables,
                                             .bytes = (const uint8_t *)image + header.p_offset,
                                             .address = header.p_vaddr,
                                             .offset = header.p_offset,
                                             .size = header.p_filesz},
                           sites);
    if (unwind_tables)
        dwarf_cfi_end(unwind_tables);
    elf_end(elf);
}

static const struct sites *sites_of(struct leaky_code *code, const struct mapping *mapping)
{
    uint64_t key = hash64(mapping->inode, XXH3_64bits(mapping->path, strlen(mapping->path))) | 1;
    struct sites *sites = map_get(&code->files, key);

    if (sites)
        return sites;

    int fd = open(mapping->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    sites = NEW(struct sites);
    map_put(&code->files, key, sites);
    sites->unreadable = fd < 0;
    if (fd >= 0) {
        search_file(code, fd, sites);
        close(fd);
    }
    return sites;
}

struct walk {
    struct leaky_code *code;
    const struct process *process;
    uint64_t start, end;
};

/* The program may change such code at any time, so it is only looked at. */
static void search_generated(const struct walk *walk, uint64_t start, uint64_t end)
{
    uint8_t *bytes = xzalloc(CHUNK_BYTES + RUN_UP_BYTES);
    struct sites sites = {0};

    for (uint64_t at = start; at < end && !sites.count; at += CHUNK_BYTES) {
        struct segment segment = {.decoder = &walk->code->decoder,
                                  .bytes = bytes,
                                  .size = MIN(end - at, CHUNK_BYTES + RUN_UP_BYTES),
                                  .generated = true};

        dma_read(walk->process, at, bytes, segment.size);
        search_segment(&segment, &sites);
    }
    if (sites.count)
        result_not_replayable(walk->process->host->run, GENERATED_RDRAND);
    free(sites.offsets);
    free(bytes);
}

/* The C library and rdma-core have no RDRAND, and their CPUID is run before the preload starts. */
static bool trap_mapping(const struct mapping *mapping, void *data)
{
    const struct walk *walk = data;
    const uint8_t opcode = TRAPPING_OPCODE;

    if (mapping->executable && (!mapping->path[0] || mapping->is_shared))
        search_generated(walk, MAX(mapping->start, walk->start), MIN(mapping->end, walk->end));
    if (mapping->start < walk->start || mapping->start >= walk->end || !mapping->executable ||
        mapping->is_shared || mapping->path[0] != '/' || is_system_library(basename(mapping->path)))
        return mapping->start < walk->end;

    const struct sites *sites = sites_of(walk->code, mapping);

    if (sites->unreadable)
        result_not_replayable(walk->process->host->run, UNREADABLE_CODE);
    for (size_t i = 0; i < sites->count; i++)
        if (sites->offsets[i] - mapping->offset < mapping->end - mapping->start)
            dma_write(walk->process, mapping->start + sites->offsets[i] - mapping->offset, &opcode,
                      sizeof(opcode));
    return true;
}

void leaky_code_trap(struct leaky_code *code, struct process *process, uint64_t start, uint64_t end)
{
    code_map_walk(process, trap_mapping, &(struct walk){code, process, start, end});
}
