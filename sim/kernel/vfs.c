#include "sim/kernel/vfs.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>
#include <xxhash.h>

#include "shim/abi/virtual_files.h"
#include "sim/fabric/fabric.h"

/* Below these, what the tree lacks does not exist. Elsewhere it is the machine's. */
static const char *const roots[] = {"/dev/infiniband",
                                    "/sys/class/infiniband",
                                    "/sys/class/infiniband_verbs",
                                    "/sys/class/infiniband_mad",
                                    "/sys/class/net",
                                    "/sys/class/misc/rdma_cm",
                                    "/sys/devices/system/cpu",
                                    "/sys/devices/system/node",
                                    "/sys/fs/cgroup",
                                    "/sys/kernel/mm",
                                    "/sys/bus/pci"};

/* Each PCI root complex is such a root too. */
#define PCI_ROOTS "/sys/devices/pci"

struct directory {
    struct file file;
    char *path;
    uint64_t position;
};

struct vfs_entry *vfs_add(struct vfs_tree *tree, char *path, char *text)
{
    APPEND(tree->entries, tree->count, (struct vfs_entry){.path = path, .text = text});
    return &tree->entries[tree->count - 1];
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const struct vfs_entry *)a)->path, ((const struct vfs_entry *)b)->path);
}

static const struct vfs_tree *tree_of(const struct host *host)
{
    struct vfs_tree *tree = host->kernel->tree;

    if (!tree->count) {
        host->run->kernel->driver->add_files(tree, host);
        sysfs_build(tree, host);
        procfs_build(tree, host);
        qsort(tree->entries, tree->count, sizeof(*tree->entries), by_path);
    }
    return tree;
}

void vfs_changed(const struct host *host)
{
    struct vfs_tree *tree = host->kernel->tree;

    while (tree->count) {
        free(tree->entries[--tree->count].path);
        free(tree->entries[tree->count].text);
    }
}

static bool is_within(const char *path, const char *directory)
{
    size_t length = strlen(directory);

    return strncmp(path, directory, length) == 0 && path[length] == '/';
}

static const struct vfs_entry *entry_at(const struct vfs_tree *tree, const char *path)
{
    return bsearch(&(struct vfs_entry){.path = (char *)path}, tree->entries, tree->count,
                   sizeof(*tree->entries), by_path);
}

long vfs_look_up(const struct host *host, const char *path, const struct vfs_entry **entry)
{
    const struct vfs_tree *tree = tree_of(host);
    bool is_virtual = starts_with(path, PCI_ROOTS);

    if ((*entry = entry_at(tree, path)))
        return 0;
    for (size_t i = 0; i < COUNT(roots); i++) {
        if (strcmp(path, roots[i]) == 0)
            return 0;
        is_virtual |= is_within(path, roots[i]);
    }
    for (size_t i = 0; is_virtual && i < tree->count; i++)
        if (is_within(tree->entries[i].path, path))
            return 0;
    return is_virtual ? -ENOENT : CALL_PASS;
}

/* Takes out ".", ".." and the tree's links. Returns false if the result does not fit. */
static bool resolve(const struct host *host, const char *path, bool follows_last, char *out,
                    size_t size)
{
    size_t used = 0;

    for (const char *name = path, *end; *(name += strspn(name, "/")); name = end) {
        const struct vfs_entry *entry;

        end = strchrnul(name, '/');
        if (end - name == 2 && strncmp(name, "..", 2) == 0) {
            while (used && out[--used] != '/')
                continue;
        } else if (end - name != 1 || *name != '.') {
            used += (size_t)snprintf(out + used, size - used, "/%.*s", (int)(end - name), name);
            if (used >= size)
                return false;
            if ((*end || follows_last) && (entry = entry_at(tree_of(host), out)) && entry->is_link)
                used = (size_t)snprintf(out, size, "%s", entry->text);
        }
    }
    out[used] = '\0';
    return true;
}

static bool follows_last_link(uint64_t number, const uint64_t *args)
{
    switch (number) {
    case SYS_lstat:
    case SYS_readlink:
    case SYS_readlinkat:
    case SYS_lgetxattr:
        return false;
    case SYS_newfstatat:
    case SYS_statx:
        return !(args[number == SYS_statx ? 2 : 3] & AT_SYMLINK_NOFOLLOW);
    case SYS_open:
    case SYS_openat:
        return !(args[number == SYS_open ? 1 : 2] & O_NOFOLLOW);
    default:
        return true;
    }
}

/* As in Linux, the text is relative to the link's folder. `args` are the buffer and its size. */
static long read_link(struct thread *thread, const struct vfs_entry *link, const uint64_t *args)
{
    size_t common = 0;
    char *text = xasprintf("%s", "");

    for (size_t i = 0; link->path[i] && link->path[i] == link->text[i]; i++)
        common = link->path[i] == '/' ? i + 1 : common;
    for (const char *c = link->path + common; *c; c++)
        str_appendf(&text, "%s", *c == '/' ? "../" : "");
    str_appendf(&text, "%s", link->text + common);

    size_t length = MIN(strlen(text), (unsigned)args[1]);
    long result = (int)args[1] <= 0 ? -EINVAL : poke(thread->process, args[0], text, length);

    free(text);
    return result ?: (long)length;
}

static void directory_release(struct file *file)
{
    free(((struct directory *)file)->path);
    free(file);
}

static const struct file_ops directory_ops = {.name = "a directory", .release = directory_release};

static struct directory *call_directory(struct thread *thread)
{
    struct file *file = call_file(thread);

    return file && file->ops == &directory_ops ? (struct directory *)file : NULL;
}

static long open_entry(struct thread *thread, const char *path, const struct vfs_entry *entry,
                       int flags)
{
    if (entry && flags & O_DIRECTORY)
        return -ENOTDIR;
    if (entry && entry->is_link)
        return -ELOOP;
    if (entry && entry->open)
        return entry->open(thread, entry, flags);
    if ((flags & O_ACCMODE) != O_RDONLY)
        return entry ? -EACCES : -EISDIR;
    if (entry && !entry->text && !entry->write_text && !entry->counter)
        return -EINVAL;

    if (entry)
        return text_file_open(thread, entry, flags);

    struct directory *directory = NEW(struct directory);

    file_init(&directory->file, run_of(thread), &directory_ops, memory_file());
    directory->file.mode = S_IFDIR | 0555;
    directory->path = xasprintf("%s", path);
    return file_give(thread, &directory->file, flags, 0);
}

long sys_left_directory(struct thread *thread, const uint64_t *args)
{
    free(thread->process->kernel->directory);
    thread->process->kernel->directory = NULL;
    return 0;
}

static long enter(struct thread *thread, const char *path)
{
    sys_left_directory(thread, NULL);
    thread->process->kernel->directory = xasprintf("%s", path);
    return ENTERED_VIRTUAL_DIRECTORY;
}

long sys_fchdir(struct thread *thread, const uint64_t *args)
{
    const struct directory *directory = call_directory(thread);

    return directory ? enter(thread, directory->path) : -ENOTDIR;
}

long sys_getcwd(struct thread *thread, const uint64_t *args)
{
    const char *path = thread->process->kernel->directory;

    if (!path)
        return CALL_PASS;
    if (args[1] <= strlen(path))
        return -ERANGE;
    return poke(thread->process, args[0], path, strlen(path) + 1) ?: (long)strlen(path) + 1;
}

static long give_status(struct thread *thread, const uint64_t *args, const struct stat *status)
{
    struct statx_timestamp time = {.tv_sec = status->st_mtime};
    struct statx extended = {.stx_mask = STATX_BASIC_STATS,
                             .stx_blksize = (uint32_t)status->st_blksize,
                             .stx_nlink = 1,
                             .stx_mode = (uint16_t)status->st_mode,
                             .stx_ino = status->st_ino,
                             .stx_size = (uint64_t)status->st_size,
                             .stx_atime = time,
                             .stx_ctime = time,
                             .stx_mtime = time,
                             .stx_rdev_major = major(status->st_rdev),
                             .stx_rdev_minor = minor(status->st_rdev)};

    if (thread->request.syscall == SYS_statx)
        return POKE(thread, args[4], extended);
    return POKE(thread, args[thread->request.syscall == SYS_newfstatat ? 2 : 1], *status);
}

static long act_on(struct thread *thread, const uint64_t *args, const char *path,
                   const struct vfs_entry *entry)
{
    mode_t mode = !entry ? S_IFDIR | 0555 : (entry->open ? S_IFCHR | 0666 : S_IFREG | 0444);
    bool is_link = entry && entry->is_link;
    struct stat status = stat_for(is_link ? S_IFLNK | 0777 : mode, entry ? entry->device : 0,
                                  XXH32(path, strlen(path), 0));

    switch (thread->request.syscall) {
    case SYS_open:
        return open_entry(thread, path, entry, (int)args[1]);
    case SYS_openat:
        return open_entry(thread, path, entry, (int)args[2]);
    case SYS_stat:
    case SYS_lstat:
    case SYS_newfstatat:
    case SYS_statx:
        return give_status(thread, args, &status);
    case SYS_readlink:
        return is_link ? read_link(thread, entry, args + 1) : -EINVAL;
    case SYS_readlinkat:
        return is_link ? read_link(thread, entry, args + 2) : -EINVAL;
    case SYS_getxattr:
    case SYS_lgetxattr:
        return -ENODATA;
    case SYS_chdir:
        return entry ? -ENOTDIR : enter(thread, path);
    case SYS_access:
    case SYS_faccessat:
    case SYS_faccessat2:
        /* The three bits of each class are those of R_OK, W_OK and X_OK. */
        return args[thread->request.syscall == SYS_access ? 1 : 2] & S_IRWXO & ~mode ? -EACCES : 0;
    default:
        return 0;
    }
}

/* What libibumad opens first, and the devices that it would go on to. */
static bool is_for_management(const char *path)
{
    return strcmp(path, "/sys/class/infiniband_mad/abi_version") == 0 ||
           starts_with(path, "/dev/infiniband/umad") || starts_with(path, "/dev/infiniband/issm");
}

long sys_path(struct thread *thread, const uint64_t *args)
{
    uint64_t number = thread->request.syscall;
    bool is_stat = number == SYS_newfstatat || number == SYS_statx;
    bool relative_to = is_stat || number == SYS_openat || number == SYS_faccessat ||
                       number == SYS_faccessat2 || number == SYS_readlinkat;
    char name[PATH_MAX] = "", whole[2 * PATH_MAX], path[2 * PATH_MAX];
    const struct vfs_entry *entry;
    long result =
        args[relative_to] ? peek_string(thread->process, args[relative_to], name, sizeof(name)) : 0;
    const struct file *base = relative_to && name[0] != '/' ? call_file(thread) : NULL;

    if (result)
        return result;
    if (base && !name[0] && is_stat) {
        struct stat status = file_stat(base);

        return give_status(thread, args, &status);
    }
    if (base && base->ops != &directory_ops)
        return -ENOTDIR;

    const char *from =
        base ? ((const struct directory *)base)->path : thread->process->kernel->directory;
    bool is_relative = from && name[0] != '/';

    if (!name[0] && !is_stat)
        return -ENOENT;
    snprintf(whole, sizeof(whole), "%s/%s", is_relative ? from : "", name);
    if (!resolve(host_of(thread), whole, follows_last_link(number, args), path, sizeof(path)))
        return -ENAMETOOLONG;
    result = vfs_look_up(host_of(thread), path, &entry);
    if (result == -ENOENT && is_for_management(path) &&
        host_of(thread)->node->setup.features & FEATURE_UNMODELLED)
        return unsupported(thread, ENOENT, "management datagrams (umad)");
    if (result == CALL_PASS && is_relative)
        return unsupported(thread, ENOENT, "a relative path that leads out of %s", from);
    return result ?: act_on(thread, args, path, entry);
}

long sys_lseek(struct thread *thread, const uint64_t *args)
{
    struct directory *directory = call_directory(thread);
    const struct file *file = call_file(thread);

    if (file && file->ops->seek)
        return file->ops->seek(file, args[1], (int)args[2]);
    if (!directory)
        return file && S_ISREG(file->mode) ? CALL_PASS : -ESPIPE;
    if ((int)args[2] == SEEK_SET)
        directory->position = args[1];
    return (long)directory->position;
}

/* The position is an index into the tree. */
long sys_getdents64(struct thread *thread, const uint64_t *args)
{
    struct directory *directory = call_directory(thread);
    const struct vfs_tree *tree = tree_of(host_of(thread));
    size_t used = 0;

    if (!directory)
        return -ENOTDIR;
    for (uint64_t *at = &directory->position; *at < tree->count; ++*at) {
        const struct vfs_entry *entry = &tree->entries[*at];

        if (!is_within(entry->path, directory->path))
            continue;

        const char *name = entry->path + strlen(directory->path) + 1, *end = strchrnul(name, '/');
        size_t length = (size_t)(end - name);
        struct dirent64 record = {
            .d_ino = *at + 1,
            .d_off = (off_t)*at + 1,
            .d_reclen = (uint16_t)round_up(offsetof(struct dirent64, d_name) + length + 1, 8),
            .d_type = *end ? DT_DIR : (entry->open ? DT_CHR : (entry->is_link ? DT_LNK : DT_REG))};

        if (*end && *at &&
            strncmp(entry[-1].path, entry->path, (size_t)(end - entry->path) + 1) == 0)
            continue;
        if (used + record.d_reclen > (unsigned)args[2])
            return used ? (long)used : -EINVAL;
        memcpy(record.d_name, name, length);
        if (poke(thread->process, args[1] + used, &record, record.d_reclen))
            return -EFAULT;
        used += record.d_reclen;
    }
    return (long)used;
}
