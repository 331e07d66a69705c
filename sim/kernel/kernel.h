/* The simulated kernel, as the scheduler sees it. */
#ifndef SIM_KERNEL_KERNEL_H
#define SIM_KERNEL_KERNEL_H

#include <stdio.h>

#include "sim/os/lifecycle.h"
#include "sim/os/real_fds.h"
#include "sim/os/stacks.h"

void kernel_start(void);
void kernel_process_started(struct process *process, const struct process *parent /* or NULL */);
void kernel_process_execed(struct process *process, uint64_t fd_map_address);
void kernel_process_ended(struct process *process);
void kernel_thread_ended(struct thread *thread);

/* Carries out the thread's system call. It either fills in the reply or blocks the thread. */
void kernel_call(struct thread *thread, bool again);

/* These take records from the outbox, and return false for one that makes no sense. */
bool file_arrived(struct thread *thread, int fd, uint32_t file);
bool uverbs_post(struct thread *thread, const struct record *record);

/* Gives the errno that a rule has for the call that the thread asks about, or 0. */
int faults_on_call(const struct thread *thread);
void faults_reap(void); /* kills what the rules have doomed; only between turns */

void files_show_readiness(void);
void futex_recheck(void); /* the real kernel may have changed futex words, as a thread ended */
bool pins_hold(const struct process *process, uint64_t address);

/* Returns the length of the range if any of it was registered, and else 0. */
uint64_t pins_detach(struct process *process, uint64_t start, uint64_t length);
void pins_move(struct process *process, uint64_t start, uint64_t length, uint64_t to);

enum waiting kernel_describe_wait(FILE *out, const struct thread *thread);

/* describe.c */
void describe_devices(const struct host *host);
void kernel_describe_queues(void);
void kernel_wait_timed_out(struct thread *thread);

#endif
