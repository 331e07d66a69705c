#include "shim/sim/process/huge_pages.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>

/* All three calls keep the log2 of the page size in the same bits of their flags. 0: the default.
 */
enum { SIZE_SHIFT = 26, LOG_HUGE_PAGE = 21 };

#define SIZE_BITS (0x3fL << SIZE_SHIFT)

/* A memfd of huge pages is known by this mode bit, which means nothing on a file. */
#define HUGE_MEMFD_MARK S_ISVTX

static bool asks_for_other_size(long flags)
{
    return flags & SIZE_BITS && (flags & SIZE_BITS) >> SIZE_SHIFT != LOG_HUGE_PAGE;
}

static bool host_has(long bytes)
{
    return (uint64_t)bytes <= shared->machine.huge_pages * HUGE_PAGE_BYTES;
}

static long round_to_huge(long bytes)
{
    return (long)round_up((uint64_t)bytes, HUGE_PAGE_BYTES);
}

/* An aligned address with so much free room, or an error. No other thread can take it meanwhile. */
static long find_room(long bytes)
{
    long reserved = bytes + HUGE_PAGE_BYTES;
    long start = RAW(SYS_mmap, NULL, reserved, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (raw_failed(start))
        return start;
    RAW(SYS_munmap, start, reserved);
    return round_to_huge(start + 1);
}

static bool is_huge_folder(const struct statfs *status)
{
    return status->f_type == TMPFS_MAGIC && status->f_files == HUGE_FOLDER_INODES;
}

static bool is_huge_file(long fd)
{
    struct statfs system = {0};
    struct stat status = {0};

    if (RAW(SYS_fstatfs, fd, &system) || system.f_type != TMPFS_MAGIC)
        return false;
    return is_huge_folder(&system) ||
           (!RAW(SYS_fstat, fd, &status) && !status.st_nlink && status.st_mode & HUGE_MEMFD_MARK);
}

long huge_prepare_mmap(struct trapped_call *call, bool *is_huge)
{
    long *a = call->args;
    bool anonymous = a[3] & MAP_ANONYMOUS;

    *is_huge = anonymous ? a[3] & MAP_HUGETLB : is_huge_file(a[4]);
    if (!*is_huge)
        return 0;
    if (!a[1] || (a[3] & (MAP_FIXED | MAP_FIXED_NOREPLACE) && a[0] % HUGE_PAGE_BYTES) ||
        (!anonymous && a[5] % HUGE_PAGE_BYTES))
        return -EINVAL;
    if (!host_has(a[1]) || (anonymous && asks_for_other_size(a[3])))
        return -ENOMEM;
    a[1] = round_to_huge(a[1]);
    a[3] = (a[3] & ~(MAP_HUGETLB | MAP_LOCKED | SIZE_BITS)) | MAP_NORESERVE;
    return 0;
}

/* On a hugetlbfs, a writable mapping makes the file long enough. */
long huge_mmap(struct trapped_call *call)
{
    long *a = call->args;
    struct stat status = {0};

    if (!(a[3] & MAP_ANONYMOUS) && a[2] & PROT_WRITE && !RAW(SYS_fstat, a[4], &status) &&
        status.st_size < a[5] + a[1])
        RAW(SYS_ftruncate, a[4], a[5] + a[1]);

    long result = a[0] && a[0] % HUGE_PAGE_BYTES == 0 ? run_native(call) : 1;

    if (raw_failed(result) || result % HUGE_PAGE_BYTES == 0)
        return result;
    if (result != 1) /* the address was only a hint */
        RAW(SYS_munmap, result, a[1]);
    a[0] = find_room(a[1]);
    return raw_failed(a[0]) ? a[0] : run_native(call);
}

long on_shmget(struct trapped_call *call)
{
    struct trapped_call real = *call;

    if (!(call->args[2] & SHM_HUGETLB))
        return run_native(call);
    if (!host_has(call->args[1]) || asks_for_other_size(call->args[2]))
        return -ENOMEM;
    real.args[1] = round_to_huge(call->args[1]);
    real.args[2] = (call->args[2] & ~(SHM_HUGETLB | SIZE_BITS)) | SHM_NORESERVE;
    return run_native(&real);
}

/* Another process may have made the segment, so any whose size would fit is aligned. */
long on_shmat(struct trapped_call *call)
{
    struct trapped_call real = *call;
    struct shmid_ds segment = {0};

    if (!call->args[1] && !RAW(SYS_shmctl, call->args[0], IPC_STAT, &segment) &&
        segment.shm_segsz % HUGE_PAGE_BYTES == 0)
        real.args[1] = find_room((long)segment.shm_segsz);
    return raw_failed(real.args[1]) && !call->args[1] ? real.args[1] : run_native(&real);
}

long on_memfd_create(struct trapped_call *call)
{
    if (!(call->args[1] & MFD_HUGETLB))
        return run_native(call);
    if (asks_for_other_size(call->args[1]))
        return -ENODEV;

    long fd = RAW(SYS_memfd_create, call->args[0], call->args[1] & ~(MFD_HUGETLB | SIZE_BITS));

    if (fd >= 0)
        RAW(SYS_fchmod, fd, ACCESSPERMS | HUGE_MEMFD_MARK);
    return fd;
}

struct redirection {
    long *path;
    char *buffer;
};

static void redirect(void *data)
{
    const struct redirection *redirection = data;
    const char *path = (const char *)*redirection->path, *rest = path + sizeof(HUGE_FOLDER) - 1;

    if (!starts_with(path, HUGE_FOLDER) || (*rest && *rest != '/') ||
        strlen(rest) + sizeof(REAL_HUGE_FOLDER) > PATH_MAX)
        return;
    stpcpy(stpcpy(redirection->buffer, REAL_HUGE_FOLDER), rest);
    *redirection->path = (long)redirection->buffer;
}

void huge_redirect_path(struct trapped_call *call, char buffer[PATH_MAX])
{
    /* Which argument is the path, counted from 1. */
    static const uint8_t positions[] = {
        [SYS_open] = 1,       [SYS_creat] = 1,    [SYS_stat] = 1,      [SYS_lstat] = 1,
        [SYS_statfs] = 1,     [SYS_access] = 1,   [SYS_readlink] = 1,  [SYS_mkdir] = 1,
        [SYS_rmdir] = 1,      [SYS_unlink] = 1,   [SYS_chdir] = 1,     [SYS_chmod] = 1,
        [SYS_truncate] = 1,   [SYS_getxattr] = 1, [SYS_lgetxattr] = 1, [SYS_openat] = 2,
        [SYS_newfstatat] = 2, [SYS_statx] = 2,    [SYS_faccessat] = 2, [SYS_faccessat2] = 2,
        [SYS_readlinkat] = 2, [SYS_mkdirat] = 2,  [SYS_unlinkat] = 2,  [SYS_fchmodat] = 2};
    size_t position = (size_t)call->number < COUNT(positions) ? positions[call->number] : 0;

    if (position && call->args[position - 1])
        try_access(redirect, &(struct redirection){&call->args[position - 1], buffer});
}

bool huge_describe(struct statfs *status)
{
    if (!is_huge_folder(status))
        return false;
    *status = (struct statfs){.f_type = HUGETLBFS_MAGIC,
                              .f_bsize = HUGE_PAGE_BYTES,
                              .f_frsize = HUGE_PAGE_BYTES,
                              .f_namelen = NAME_MAX,
                              .f_flags = status->f_flags};
    return true;
}
