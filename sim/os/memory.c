#include "sim/os/memory.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* The main thread may have ended, and a zombie has no memory. */
static pid_t living_tid(const struct process *process)
{
    const struct thread *thread = TAILQ_FIRST(&process->threads);

    return thread ? thread->tid : process->pid;
}

static int copy(const struct process *process, uint64_t address, void *bytes, size_t length,
                bool writing)
{
    struct iovec here = {bytes, length}, there = {(void *)address, length};

    if (!length)
        return 0;

    ssize_t copied = (writing ? process_vm_writev : process_vm_readv)(living_tid(process), &here, 1,
                                                                      &there, 1, 0);

    if (copied < 0 && (errno == EPERM || errno == ENOSYS))
        die("cannot reach the memory of a program on host%u (process_vm_readv: %s): it changed its "
            "user, or ptrace access is denied here",
            process->host->number, strerror(errno));
    return copied == (ssize_t)length ? 0 : -EFAULT;
}

int peek(const struct process *process, uint64_t address, void *bytes, size_t length)
{
    return copy(process, address, bytes, length, false);
}

int poke(const struct process *process, uint64_t address, const void *bytes, size_t length)
{
    return copy(process, address, (void *)bytes, length, true);
}

int peek_string(const struct process *process, uint64_t address, char *text, size_t size)
{
    for (size_t done = 0, part; done < size; done += part) {
        part = MIN(size - done, PAGE_BYTES - (address + done) % PAGE_BYTES);
        if (peek(process, address + done, text + done, part))
            return -EFAULT;
        if (memchr(text + done, '\0', part))
            return 0;
    }
    return -ENAMETOOLONG;
}

static int open_proc(const struct process *process, const char *name, int flags)
{
    char path[64];

    snprintf(path, sizeof(path), "/proc/%d/%s", living_tid(process), name);
    return open(path, flags | O_CLOEXEC);
}

void dma_read(const struct process *process, uint64_t address, void *bytes, size_t length)
{
    if (!peek(process, address, bytes, length))
        return;

    int fd = open_proc(process, "mem", O_RDONLY);

    memset(bytes, 0, length);
    if (fd >= 0) {
        (void)!pread(fd, bytes, length, (off_t)address);
        close(fd);
    }
}

void dma_write(const struct process *process, uint64_t address, const void *bytes, size_t length)
{
    int fd = poke(process, address, bytes, length) ? open_proc(process, "mem", O_WRONLY) : -1;

    if (fd >= 0) {
        (void)!pwrite(fd, bytes, length, (off_t)address);
        close(fd);
    }
}

/* "start-end perms offset major:minor inode path" */
static struct mapping parse_mapping(char *line)
{
    struct mapping mapping = {.start = strtoull(line, &line, 16)};

    mapping.end = strtoull(line + 1, &line, 16);
    mapping.readable = line[1] == 'r';
    mapping.writable = line[2] == 'w';
    mapping.executable = line[3] == 'x';
    mapping.is_shared = line[4] == 's';
    mapping.offset = strtoull(line + 5, &line, 16);
    mapping.inode = strtoull(strchrnul(line + 1, ' '), &line, 10);
    line[strcspn(line, "\n")] = '\0';
    mapping.path = line + strspn(line, " ");
    return mapping;
}

void mappings_walk(const struct process *process, bool (*visit)(const struct mapping *, void *),
                   void *data)
{
    int fd = open_proc(process, "maps", O_RDONLY);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
    char *line = NULL;
    size_t size = 0;

    while (file && getline(&line, &size, file) > 0) {
        struct mapping mapping = parse_mapping(line);

        if (!visit(&mapping, data))
            break;
    }
    free(line);
    if (file)
        fclose(file);
}

/* On entry the result holds the address in `start`, and 0 in `end`. */
static bool keep_if_holding(const struct mapping *mapping, void *data)
{
    struct mapping *result = data;

    if (mapping->end <= result->start)
        return true;
    if (mapping->start <= result->start) {
        *result = *mapping;
        result->path = NULL;
    }
    return false;
}

bool mapping_at(const struct process *process, uint64_t address, struct mapping *mapping)
{
    *mapping = (struct mapping){.start = address};
    mappings_walk(process, keep_if_holding, mapping);
    return mapping->end;
}

static char kernel_state(pid_t pid, pid_t tid)
{
    char path[64], text[512] = "";

    snprintf(path, sizeof(path), "/proc/%d/task/%d/stat", pid, tid);

    int fd = open(path, O_RDONLY | O_CLOEXEC);

    if (fd >= 0) {
        (void)!read(fd, text, sizeof(text) - 1);
        close(fd);
    }

    const char *name_end = strrchr(text, ')');

    return *(name_end ? name_end + 2 : "X");
}

char thread_kernel_state(const struct thread *thread)
{
    return kernel_state(thread->process->pid, thread->tid);
}

char pid_kernel_state(pid_t pid)
{
    return kernel_state(pid, pid);
}
