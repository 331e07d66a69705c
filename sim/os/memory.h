/*
 * Looking into a simulated process: its memory, its mappings, and its threads' state. Memory is
 * read and written only while none of its threads runs, so the program never sees half an access.
 */
#ifndef SIM_OS_MEMORY_H
#define SIM_OS_MEMORY_H

#include <sys/uio.h>

#include "sim/sched/task.h"

/* These heed page protection, as the kernel does. They return 0 or -EFAULT. */
int peek(const struct process *process, uint64_t address, void *bytes, size_t length);
int poke(const struct process *process, uint64_t address, const void *bytes, size_t length);
int peek_string(const struct process *process, uint64_t address, char *text, size_t size);

/* These ignore it, as a device does. What cannot be read comes back as zeros. */
void dma_read(const struct process *process, uint64_t address, void *bytes, size_t length);
void dma_write(const struct process *process, uint64_t address, const void *bytes, size_t length);

struct mapping {
    uint64_t start, end, offset, inode;
    bool readable, writable, executable, is_shared;
    uint32_t module;  /* in the run's stacks, once a stack has needed it */
    const char *path; /* only during the walk, unless it is code_map.h's */
};

/* In order of address, until `visit` returns false. */
void mappings_walk(const struct process *process, bool (*visit)(const struct mapping *, void *),
                   void *data);
bool mapping_at(const struct process *process, uint64_t address, struct mapping *mapping);

/* The state's letter in /proc/PID/stat, as in proc(5); 'X' if the thread has gone. */
char thread_kernel_state(const struct thread *thread);
char pid_kernel_state(pid_t pid); /* of its main thread, also for a process outside the run */

#endif
