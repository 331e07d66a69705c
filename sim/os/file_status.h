/*
 * The inode numbers and times that programs see of real files. The real ones differ from run to run
 * for every pipe, socket and new file, and programs make keys and names from them, as ftok(3) does.
 *
 * Files are numbered in the order in which the run first looks at them. A file that was last
 * changed before the run keeps its times. Any other shows the virtual time at which a program first
 * saw that change, and so does every directory, since the machine's other processes change those.
 */
#ifndef SIM_OS_FILE_STATUS_H
#define SIM_OS_FILE_STATUS_H

#include "shim/abi/machine.h"
#include "sim/sched/task.h"

struct known_files *known_files_new(void);

/* `now_ns` is on the simulated CLOCK_REALTIME. */
void file_status_replace(struct known_files *files, struct file_status *status, uint64_t now_ns);
void file_removed(struct known_files *files, const struct file_status *status);

/* Rewrites the records of a getdents64 in the process's memory. */
void entries_renumber(struct known_files *files, const struct process *process, uint64_t device,
                      uint64_t address, uint64_t bytes);

#endif
