/*
 * Instructions that show the real CPU, and that Linux cannot trap: RDRAND, RDSEED, RDPID, and CPUID
 * with its APIC ID. They are found in each file as it is mapped, and their 0x0f byte is replaced in
 * memory by TRAPPING_OPCODE. The preload then emulates them.
 *
 * The same bytes may lie inside another instruction, or in a table among the code. So a match
 * counts only if decoding from a known start, which the unwind tables give, arrives at it. Code
 * that a program generates is not searched.
 */
#ifndef SIM_OS_X86_64_LEAKY_CODE_H
#define SIM_OS_X86_64_LEAKY_CODE_H

#include "sim/sched/task.h"

struct leaky_code *leaky_code_new(void);

/* For the executable mappings that begin in this range of addresses. */
void leaky_code_trap(struct leaky_code *code, struct process *process, uint64_t start,
                     uint64_t end);

#endif
