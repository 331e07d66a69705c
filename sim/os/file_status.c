#include "sim/os/file_status.h"

#include <dirent.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "shim/abi/clocks.h"
#include "sim/os/memory.h"

enum {
    FIRST_INODE = 1000,           /* some programs give the lowest numbers a meaning */
    FIRST_LISTED_INODE = 1 << 30, /* what a folder holds must not shift other files' numbers */
    MAX_ENTRIES_BYTES = 64 << 20, /* far more than any program gives to one getdents64 */
};

#define TICK_POLL_NS (200 * MICROSECOND) /* a small part of the kernel's shortest tick */

struct shown_time {
    uint64_t real_ns, shown_ns;
};

struct known_file {
    uint64_t number;
    bool removed;
    uint64_t size;
    struct shown_time modified, changed;
};

struct known_files {
    uint64_t began_ns;  /* on the real clock */
    struct map files;   /* by key_of() */
    struct map devices; /* the shown minor number, by the real device number */
    uint64_t next_inode, next_listed_inode;
    uintptr_t device_count;
};

/* By the real call, since the vDSO would read the TSC, which traps in the supervisor too. */
static uint64_t real_time_ns(clockid_t clock)
{
    struct timespec time = {0};

    syscall(SYS_clock_gettime, clock, &time);
    return timespec_ns(&time);
}

/* The kernel stamps files by its coarse clock. Within one tick, two changes may get one time. */
static void await_tick_after(uint64_t stamp_ns)
{
    const struct timespec pause = timespec_of(TICK_POLL_NS);

    while (real_time_ns(CLOCK_REALTIME_COARSE) <= stamp_ns &&
           stamp_ns <= real_time_ns(CLOCK_REALTIME))
        nanosleep(&pause, NULL);
}

struct known_files *known_files_new(void)
{
    struct known_files *files = NEW(struct known_files);

    *files = (struct known_files){.began_ns = real_time_ns(CLOCK_REALTIME_COARSE),
                                  .next_inode = FIRST_INODE,
                                  .next_listed_inode = FIRST_LISTED_INODE};
    return files;
}

static uint64_t key_of(uint64_t device, uint64_t inode)
{
    return hash64(device, inode) | 1;
}

static struct known_file *find_file(struct known_files *files, uint64_t key, uint64_t *next_number)
{
    struct known_file *file = map_get(&files->files, key);

    if (!file) {
        file = NEW(struct known_file);
        file->number = (*next_number)++;
        map_put(&files->files, key, file);
    }
    return file;
}

/* A file system with no disk gets whichever minor number is free when it is mounted. */
static uint64_t shown_device(struct known_files *files, uint64_t device)
{
    if (major(device))
        return device;

    uintptr_t number = (uintptr_t)map_get(&files->devices, device + 1);

    if (!number) {
        number = ++files->device_count;
        map_put(&files->devices, device + 1, (void *)number);
    }
    return makedev(0, (unsigned)number);
}

/* Pipes, sockets and devices have no time worth showing. A time in the future was set by hand. */
static uint64_t show_time(const struct known_files *files, const struct file_status *status,
                          struct shown_time *time, uint64_t real_ns, uint64_t now_ns)
{
    if (!S_ISREG(status->mode) && !S_ISLNK(status->mode) && !S_ISDIR(status->mode))
        return REALTIME_BASE_NS;
    if (!S_ISDIR(status->mode) &&
        (real_ns < files->began_ns || real_ns > real_time_ns(CLOCK_REALTIME)))
        return real_ns;
    if (!time->real_ns || (real_ns != time->real_ns && status->links))
        *time = (struct shown_time){real_ns, now_ns};
    return time->shown_ns;
}

void file_status_replace(struct known_files *files, struct file_status *status, uint64_t now_ns)
{
    struct known_file *file =
        find_file(files, key_of(status->device, status->inode), &files->next_inode);

    /* A removed file that is still open has no links. With one, this is another file. */
    if (file->removed && status->links)
        *file = (struct known_file){.number = files->next_inode++};
    if (file->size != status->size)
        file->modified.real_ns = file->changed.real_ns = 0;
    file->size = status->size;
    /*
     * Two common cases need not wait. A write to an empty file shows in its size. And for a file
     * with no name, as each text file of the simulated sysfs is, only a new size counts as a
     * change.
     */
    if (status->size && status->links && (S_ISREG(status->mode) || S_ISDIR(status->mode)) &&
        status->changed_ns >= files->began_ns)
        await_tick_after(status->changed_ns);
    status->modified_ns = show_time(files, status, &file->modified, status->modified_ns, now_ns);
    status->changed_ns = show_time(files, status, &file->changed, status->changed_ns, now_ns);
    status->inode = file->number;
    status->device = shown_device(files, status->device);
}

void file_removed(struct known_files *files, const struct file_status *status)
{
    struct known_file *file = map_get(&files->files, key_of(status->device, status->inode));

    if (file)
        file->removed = true;
}

void entries_renumber(struct known_files *files, const struct process *process, uint64_t device,
                      uint64_t address, uint64_t bytes)
{
    const size_t head_bytes = offsetof(struct dirent64, d_name);
    size_t length = MIN(bytes, MAX_ENTRIES_BYTES);
    char *records = xzalloc(length);
    struct dirent64 head = {0};

    peek(process, address, records, length);
    for (size_t at = 0; at + head_bytes <= length; at += head.d_reclen) {
        memcpy(&head, records + at, head_bytes);
        if (head.d_reclen < head_bytes)
            break;

        struct known_file *file =
            find_file(files, key_of(device, head.d_ino), &files->next_listed_inode);

        if (file->removed)
            *file = (struct known_file){.number = files->next_listed_inode++};
        head.d_ino = file->number;
        memcpy(records + at, &head, head_bytes);
    }
    poke(process, address, records, length);
    free(records);
}
