/* What a host says about itself, and its randomness. */
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>

#include "shim/abi/clocks.h"
#include "sim/core/rules.h"
#include "sim/fabric/address.h"
#include "sim/kernel/file.h"

enum { MAX_RANDOM_BYTES = 32 << 20 }; /* in one call; see getrandom(2) */

long sys_uname(struct thread *thread, const uint64_t *args)
{
    struct utsname name;

    uname(&name);
    memset(name.nodename, 0, sizeof(name.nodename));
    snprintf(name.nodename, sizeof(name.nodename), "host%u", host_of(thread)->number);
    return POKE(thread, args[0], name);
}

long sys_next_child_on(struct thread *thread, const uint64_t *args)
{
    struct host *host = host_of(thread);
    struct in6_addr address;

    if (PEEK(thread, args[0], address))
        return -EFAULT;
    if (!address_is_loopback(&address)) {
        const struct port *port = port_with_address(host->node->fabric, &address);

        if (!port)
            return -ENETUNREACH;
        host = run_host(host->run, port->nic->node->number);
    }
    if (host->lost || rules_reachable_at(run_of(thread), host_of(thread)->number, host->number) >
                          now(run_of(thread)))
        return -EHOSTUNREACH;
    thread->process->next_child_host = host;
    return 0;
}

long sys_sysinfo(struct thread *thread, const uint64_t *args)
{
    struct sysinfo info = {.uptime = (long)((UPTIME_BASE_NS + now(run_of(thread))) / SECOND),
                           .totalram = HOST_MEMORY_BYTES,
                           .freeram = HOST_MEMORY_BYTES / 4 * 3,
                           .procs = 1,
                           .mem_unit = 1};

    return POKE(thread, args[0], info);
}

/*
 * Only the limit on locked memory is the simulator's. It applies to root too, so that a run does
 * not depend on who starts it.
 */
long sys_rlimit(struct thread *thread, const uint64_t *args)
{
    struct process *process = thread->process;
    uint64_t number = thread->request.syscall;
    bool general = number == SYS_prlimit64;
    uint64_t new_at = general ? args[2] : (number == SYS_setrlimit ? args[1] : 0);
    uint64_t old_at = general ? args[3] : (number == SYS_getrlimit ? args[1] : 0);
    struct rlimit old = {process->kernel->memlock_bytes, process->kernel->memlock_ceiling},
                  new = old;

    if ((int)args[general] != RLIMIT_MEMLOCK ||
        (general && (pid_t)args[0] && (pid_t)args[0] != process->pid))
        return CALL_PASS;
    if ((new_at && PEEK(thread, new_at, new)) || (old_at && POKE(thread, old_at, old)))
        return -EFAULT;
    if (new.rlim_cur > new.rlim_max)
        return -EINVAL;
    if (new.rlim_max > old.rlim_max)
        return -EPERM;
    process->kernel->memlock_bytes = new.rlim_cur;
    process->kernel->memlock_ceiling = new.rlim_max;
    return 0;
}

void random_bytes(struct host *host, void *bytes, size_t length)
{
    uint64_t stream = hash64(~host->run->config->seed, host->number);

    for (size_t done = 0; done < length; done += sizeof(uint64_t)) {
        uint64_t word = hash64(stream, host->kernel->random_words++);

        memcpy((char *)bytes + done, &word, MIN(sizeof(word), length - done));
    }
}

static long read_random(struct file *file, struct io *io)
{
    size_t length = MIN(io->bytes, MAX_RANDOM_BYTES);
    void *bytes = xzalloc(length);

    random_bytes(host_of(io->thread), bytes, length);

    int error = io_give(io, 0, bytes, length);

    free(bytes);
    return error ? error : (long)length;
}

long sys_getrandom(struct thread *thread, const uint64_t *args)
{
    struct iovec buffer = {(void *)args[0], args[1]};

    if ((unsigned)args[2] & ~(GRND_NONBLOCK | GRND_RANDOM | GRND_INSECURE))
        return -EINVAL;
    return read_random(
        NULL, &(struct io){.thread = thread, .vector = &buffer, .count = 1, .bytes = args[1]});
}

static long write_random(struct file *file, struct io *io)
{
    return (long)io->bytes;
}

static unsigned always_ready(const struct file *file)
{
    return POLLIN | POLLOUT;
}

long random_open(struct thread *thread, int flags)
{
    static const struct file_ops ops = {.name = "the random device",
                                        .read = read_random,
                                        .write = write_random,
                                        .readiness = always_ready,
                                        .release = (void (*)(struct file *))free};
    struct file *file = NEW(struct file);

    file_init(file, run_of(thread), &ops, -1);
    file->mode |= S_IFCHR;
    file->device = makedev(1, 9);
    return file_give(thread, file, flags, 0);
}
