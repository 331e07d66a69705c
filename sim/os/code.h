/* The code in an executable or a library, as its file has it. Every position is a file offset. */
#ifndef SIM_OS_CODE_H
#define SIM_OS_CODE_H

#include "sim/core/config.h"

struct span {
    uint64_t start, end;
};

struct code_file {
    const uint8_t *bytes;
    size_t size;
    int fd;
    struct Elf *elf;
};

bool code_open(struct code_file *file, const char *path); /* false if it is no ELF file */
void code_close(struct code_file *file);

/* The function around an offset, from the table for unwinding. It is empty if there is none. */
struct span code_function_at(const struct code_file *file, uint64_t offset);

/* All functions of that table, by their index. */
size_t code_function_count(const struct code_file *file);
struct span code_function(const struct code_file *file, size_t index);

/* Whether what is so far from the code at `offset`, in memory, stays writable after loading. */
bool code_is_variable(const struct code_file *file, uint64_t offset, int64_t distance);

/* Visits each piece of the function, or of the source line, that a --yield-at names. */
void code_find_named(const struct code_file *file, const struct yield_point *point,
                     void (*visit)(struct span span, void *data), void *data);

#endif
