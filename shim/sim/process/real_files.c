/*
 * Calls on real files whose results would differ from run to run. Each is made as usual, and its
 * result is then replaced: see sim/os/file_status.h and sim/os/proc_view.h for the rules.
 */
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/un.h>

#include "shim/abi/clocks.h"
#include "shim/sim/process/huge_pages.h"
#include "shim/sim/process/machine.h"
#include "shim/sim/process/providers.h"

enum {
    LOADER_BYTES = 256 << 10, /* its code lies within so much of its start */
    AUTOBIND_DIGITS = 5,      /* see unix(7) */
    AUTOBIND_TRIES = 64,
};

/* The loader knows a library by its inode number, and has seen the first ones untrapped. */
static bool is_from_loader(const struct trapped_call *call)
{
    return cpu_pc(call->context) - getauxval(AT_BASE) < LOADER_BYTES;
}

/* The supervisor's own files are the same in every run already. */
static bool is_virtual(uint64_t device)
{
    return !device;
}

static struct machine_question question_about(enum machine_question_kind kind,
                                              const struct stat *status)
{
    return (struct machine_question){.kind = kind,
                                     .file = {.device = status->st_dev,
                                              .inode = status->st_ino,
                                              .size = (uint64_t)status->st_size,
                                              .links = status->st_nlink,
                                              .mode = status->st_mode,
                                              .modified_ns = timespec_ns(&status->st_mtim),
                                              .changed_ns = timespec_ns(&status->st_ctim)}};
}

/* The time of the last access depends on what earlier runs have read. */
static void replace_stat(struct stat *status)
{
    struct machine_question question = question_about(ASK_FILE_STATUS, status);
    struct file_status real = question.file;

    if (is_virtual(status->st_dev))
        return;
    machine_ask(&question);
    status->st_dev = question.file.device;
    status->st_ino = question.file.inode;
    if (question.file.modified_ns != real.modified_ns)
        status->st_mtim = timespec_of(question.file.modified_ns);
    if (question.file.changed_ns != real.changed_ns)
        status->st_ctim = timespec_of(question.file.changed_ns);
    status->st_atim = status->st_mtim;
}

static struct statx_timestamp timestamp_of(struct timespec time)
{
    return (struct statx_timestamp){.tv_sec = time.tv_sec, .tv_nsec = (uint32_t)time.tv_nsec};
}

static void replace_statx(struct statx *extended)
{
    struct stat status = {.st_dev = makedev(extended->stx_dev_major, extended->stx_dev_minor),
                          .st_ino = extended->stx_ino,
                          .st_size = (off_t)extended->stx_size,
                          .st_nlink = extended->stx_nlink,
                          .st_mode = extended->stx_mode,
                          .st_mtim = {extended->stx_mtime.tv_sec, extended->stx_mtime.tv_nsec},
                          .st_ctim = {extended->stx_ctime.tv_sec, extended->stx_ctime.tv_nsec}};

    replace_stat(&status);
    extended->stx_dev_major = major(status.st_dev);
    extended->stx_dev_minor = minor(status.st_dev);
    extended->stx_ino = status.st_ino;
    extended->stx_atime = extended->stx_mtime = timestamp_of(status.st_mtim);
    extended->stx_ctime = timestamp_of(status.st_ctim);
    extended->stx_btime = (struct statx_timestamp){0};
    extended->stx_mnt_id = 0;
    extended->stx_mask &= STATX_BASIC_STATS;
}

long on_stat(struct trapped_call *call)
{
    bool has_directory = call->number == SYS_newfstatat || call->number == SYS_statx;
    long result =
        (has_directory ? on_path_at : (call->number == SYS_fstat ? on_fd : on_path))(call);

    if (result || is_from_loader(call))
        return result;
    if (call->number == SYS_statx)
        replace_statx((struct statx *)call->args[4]);
    else
        replace_stat((struct stat *)call->args[has_directory ? 2 : 1]);
    return 0;
}

/* Every file system is a quarter full. */
long on_statfs(struct trapped_call *call)
{
    struct statfs *status = (struct statfs *)call->args[1];
    long result = run_native(call);

    if (result || huge_describe(status))
        return result;
    status->f_bfree = status->f_bavail = status->f_blocks / 4 * 3;
    status->f_ffree = status->f_files / 4 * 3;
    status->f_fsid = (fsid_t){0};
    return 0;
}

long on_getdents(struct trapped_call *call)
{
    struct stat folder = {0};
    long bytes, given;

    do {
        bytes = given = on_fd(call);
        if (given > 0 && current.call)
            bytes = (long)providers_hide_others((char *)call->args[1], (size_t)given);
    } while (given && !bytes);
    if (bytes > 0 && !fd_is_virtual(call->args[0]) && !RAW(SYS_fstat, call->args[0], &folder))
        machine_ask(&(struct machine_question){.kind = ASK_ENTRIES,
                                               .entries = {(uint64_t)call->args[0], folder.st_mode,
                                                           folder.st_dev, (uint64_t)call->args[1],
                                                           (uint64_t)bytes}});
    return bytes;
}

/* For unlink, rmdir and rename, and their forms with a directory. A rename removes its target. */
long on_remove(struct trapped_call *call)
{
    const long *a = call->args;
    bool renames_at = call->number == SYS_renameat || call->number == SYS_renameat2;
    size_t path = renames_at ? 3 : call->number == SYS_rename || call->number == SYS_unlinkat;
    long directory = renames_at || call->number == SYS_unlinkat ? a[path - 1] : AT_FDCWD;
    struct stat status = {0};
    bool is_last_name = !RAW(SYS_newfstatat, directory, a[path], &status, AT_SYMLINK_NOFOLLOW) &&
                        (status.st_nlink == 1 || S_ISDIR(status.st_mode)) &&
                        !(call->number == SYS_renameat2 && a[4] & RENAME_EXCHANGE);
    struct machine_question question = question_about(ASK_FILE_REMOVED, &status);
    long result = run_native(call);

    if (!result && is_last_name)
        machine_ask(&question);
    return result;
}

static void replace_proc_file(long fd, long flags)
{
    long copy = RAW(SYS_memfd_create, "proc", MFD_CLOEXEC);

    if (copy < 0)
        return;
    if (machine_ask(&(struct machine_question){.kind = ASK_PROC_OPENED,
                                               .proc_file = {(uint64_t)fd, (uint64_t)copy}}))
        RAW(SYS_dup3, copy, fd, flags & O_CLOEXEC);
    RAW(SYS_close, copy);
}

long on_open(struct trapped_call *call)
{
    long flags = call->args[call->number == SYS_openat ? 2 : 1];
    long fd = (call->number == SYS_openat ? on_path_at : on_path)(call);
    struct statfs system = {0};

    if (fd >= 0 && !(flags & (O_ACCMODE | O_DIRECTORY | O_PATH)) &&
        !RAW(SYS_fstatfs, fd, &system) && system.f_type == PROC_SUPER_MAGIC)
        replace_proc_file(fd, flags);
    return fd;
}

/* A Unix socket that is bound with no name gets a random one. */
long on_bind(struct trapped_call *call)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    int domain = 0;
    long result = -EADDRINUSE;

    if (fd_is_virtual(call->args[0]) || (socklen_t)call->args[2] != sizeof(sa_family_t) ||
        RAW(SYS_getsockopt, call->args[0], SOL_SOCKET, SO_DOMAIN, &domain,
            &(socklen_t){sizeof(domain)}) ||
        domain != AF_UNIX)
        return on_fd(call);
    for (int tries = 0; tries < AUTOBIND_TRIES && result == -EADDRINUSE; tries++) {
        for (int i = 1; i <= AUTOBIND_DIGITS; i++)
            name.sun_path[i] = "0123456789abcdef"[machine_random() % 16];
        result = RAW(SYS_bind, call->args[0], &name, sizeof(sa_family_t) + 1 + AUTOBIND_DIGITS);
    }
    /* Linux leaves a socket that has a name as it is. */
    return result == -EINVAL ? run_native(call) : result;
}

/* Whatever has happened to a segment shows as having happened at the start of the run. */
long on_shmctl(struct trapped_call *call)
{
    const time_t start = REALTIME_BASE_NS / SECOND;
    struct shmid_ds *segment = (struct shmid_ds *)call->args[2];
    int command = (int)call->args[1];
    long result = run_native(call);

    if (result < 0 || (command != IPC_STAT && command != SHM_STAT && command != SHM_STAT_ANY))
        return result;
    segment->shm_atime = segment->shm_atime ? start : 0;
    segment->shm_dtime = segment->shm_dtime ? start : 0;
    segment->shm_ctime = start;
    return result;
}
