/*
 * The files that a host has instead of the machine's: sysfs for its devices, the device nodes, its
 * names, and the parts of /proc that would differ from run to run. None of them is on any disk.
 */
#ifndef SIM_KERNEL_VFS_H
#define SIM_KERNEL_VFS_H

#include "sim/kernel/file.h"

/* Directories are implied by the paths below them. */
struct vfs_entry {
    char *path;
    char *text; /* of a regular file; NULL if reading it fails */
    void (*write_text)(FILE *out, struct host *host); /* or it is made at each open */
    long (*open)(struct thread *thread, const struct vfs_entry *entry, int flags); /* of a device */
    dev_t device;
    bool is_link;            /* a symbolic one, whose text is an absolute path with no link in it */
    const uint64_t *counter; /* or its text is this number */
    bool changes;            /* a reader that keeps it open must see the new text */
};

struct vfs_tree {
    struct vfs_entry *entries; /* sorted by path, once built */
    size_t count;
};

/* Takes over both strings. The entry stays valid until the next one is added. */
struct vfs_entry *vfs_add(struct vfs_tree *tree, char *path, char *text);

static inline void vfs_add_link(struct vfs_tree *tree, char *path, char *target)
{
    vfs_add(tree, path, target)->is_link = true;
}

/* Adds the file `name` to the variable `tree`, in the directory that the variable `in` names. */
#define PUT(name, ...) vfs_add(tree, xasprintf("%s/%s", in, name), xasprintf(__VA_ARGS__))

void sysfs_build(struct vfs_tree *tree, const struct host *host);
void procfs_build(struct vfs_tree *tree, const struct host *host);
void vfs_changed(const struct host *host); /* its tree is built again at the next look-up */

/* Returns 0, -ENOENT, or CALL_PASS for a path of the machine's. A directory's entry is NULL. */
long vfs_look_up(const struct host *host, const char *path, const struct vfs_entry **entry);

/* text_file.c */
int memory_file(void);
long text_file_open(struct thread *thread, const struct vfs_entry *entry, int flags);
long text_file_read_at(struct file *file, uint64_t offset);

syscall_handler sys_path, sys_lseek, sys_getdents64, sys_fchdir, sys_getcwd, sys_left_directory;

#endif
