/*
 * Where a process's code lies, as it was last seen. Reading /proc/PID/maps takes the kernel a
 * microsecond for each mapping, and a program that loads many libraries would be read many times
 * for each. The preload reports all code that is mapped, but not what is unmapped.
 */
#ifndef SIM_OS_CODE_MAP_H
#define SIM_OS_CODE_MAP_H

#include "sim/os/memory.h"

void code_map_clear(struct process *process);

/* Learns what the range holds now: from the kernel, or from the caller's mmap() of a file. */
void code_map_read(struct process *process, uint64_t start, uint64_t end);
void code_map_add_file(const struct thread *caller, int fd, struct mapping mapping);

/* Like mappings_walk(), for the executable mappings. */
void code_map_walk(struct process *process, bool (*visit)(const struct mapping *, void *),
                   void *data);

/* The mapping that holds the address, or NULL. It lasts until the next of these calls. */
struct mapping *code_map_find(struct process *process, uint64_t address);

#endif
