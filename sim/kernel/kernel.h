/*
 * sim/kernel is the simulated POSIX kernel. It carries out the system calls whose real results
 * would depend on the machine or on real time: IP and netlink sockets, futexes, timers, signals,
 * and a host's own files in /sys, /proc and /etc.
 *
 * It uses sim/os, sim/sched, sim/core, and sim/fabric for the hosts' addresses. It knows nothing of
 * uverbs or rdma_cm: a driver adds its files and its netlink family through struct kernel_driver.
 * This header is for sim/run. A driver also uses file.h, vfs.h, netlink.h and interfaces.h.
 *
 * - A call gives the result that Linux would give, or reports itself as `unsupported`.
 * - A handler never sleeps. It blocks the thread, and runs again from its start at the wake-up.
 * - A result depends only on the run's state and choices.
 */
#ifndef SIM_KERNEL_KERNEL_H
#define SIM_KERNEL_KERNEL_H

#include <stdio.h>

#include "sim/os/lifecycle.h"
#include "sim/os/real_fds.h"
#include "sim/os/stacks.h"

struct netlink_exchange;
struct vfs_tree;

struct kernel_driver {
    /* Adds the host's device nodes and their sysfs files. Called again after vfs_changed(). */
    void (*add_files)(struct vfs_tree *tree, const struct host *host);
    int netlink_protocol;
    int (*serve_netlink)(struct netlink_exchange *exchange); /* returns 0 or a negative errno */
};

/* Sets run->kernel and each host's. They last as long as the supervisor. */
void kernel_new(struct run *run, const struct kernel_driver *driver);

void kernel_process_started(struct process *process, const struct process *parent /* or NULL */);
void kernel_process_execed(struct process *process, uint64_t fd_map_address);
void kernel_process_ended(struct process *process);
void kernel_thread_ended(struct thread *thread);

/* Carries out the thread's system call. It either fills in the reply or blocks the thread. */
void kernel_call(struct thread *thread, bool again);

/* The preload has given a new file its descriptor, or -1. False: no such file was on its way. */
bool file_arrived(struct thread *thread, int fd, uint32_t id);

/* Call it when a partition or a port-down begins or ends, and when a host is lost or comes back. */
void ip_paths_changed(struct run *run);

/* A lost host, whose processes have gone, is back. It has forgotten all that they left behind. */
void kernel_host_rebooted(struct host *host);

/* Before a thread runs, a descriptor is polled, or time skips ahead. It includes the second. */
void kernel_sync(struct run *run);
void files_show_readiness(struct run *run);

void futex_recheck(struct run *run); /* the real kernel may have changed words, as a thread ended */

/* For the report of a stall: what a blocked thread waits for. */
enum waiting kernel_describe_wait(FILE *out, const struct thread *thread);
uint32_t futex_awaited_thread(const struct thread *thread); /* its ordinal, or 0 if unknown */

#endif
