/* The preload's side of shim/abi/machine.h. */
#ifndef SHIM_SIM_PROCESS_MACHINE_H
#define SHIM_SIM_PROCESS_MACHINE_H

#include "shim/sim/process/handoff.h"

/* Replaces what the kernel and the loader have left of the real machine in a new program image. */
void machine_start(char **argv, char **environment);

/* For signal handlers. Returns the supervisor's result, and its answer in place of the question. */
long machine_ask(struct machine_question *question);

/* Code that the program generates is searched for RDRAND before it is changed or goes away. */
void machine_code_writable(uint64_t start, uint64_t end);
void machine_code_leaving(uint64_t start, uint64_t end);

void machine_code_mapped(uint64_t start, uint64_t end);
void machine_file_mapped(uint64_t start, const long *args); /* by an mmap() with PROT_EXEC */
bool machine_emulate(ucontext_t *context); /* false if the fault was not at a TRAPPING_OPCODE */

/* The thread's own stream, which follows from the seed. */
uint64_t machine_random(void);

#endif
