/*
 * The files that a host has instead of the machine's: sysfs for its devices, the device nodes, its
 * names, and the parts of /proc that would differ from run to run. None of them is on any disk.
 */
#ifndef SIM_KERNEL_VFS_H
#define SIM_KERNEL_VFS_H

#include "sim/kernel/file.h"

/* Directories are implied by the paths below them. */
struct entry {
    char *path;
    char *text; /* of a regular file; NULL if reading it fails */
    void (*write_text)(FILE *out, struct host *host); /* or it is made at each open */
    long (*open)(struct thread *thread, const struct entry *entry, int flags); /* of a device */
    dev_t device;
};

struct tree {
    struct entry *entries; /* sorted by path, once built */
    size_t count;
};

/* Takes over both strings. */
struct entry *tree_add(struct tree *tree, char *path, char *text);

void sysfs_build(struct tree *tree, const struct host *host);
void procfs_build(struct tree *tree, const struct host *host);
void vfs_changed(const struct host *host);

syscall_handler sys_path, sys_lseek, sys_getdents64;

#endif
