#include "sim/lab/guest.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shim/abi/host_state.h"
#include "sim/os/program.h"
#include "sim/os/supervisor.h"
#include "traces/base/quote.h"

/* Several times what an emulated guest needs on a busy machine. */
#define BOOT_TIMEOUT_NS (180 * SECOND)
#define STOP_TIMEOUT_NS (20 * SECOND)

/* In the order that guest.sh knows them by. */
enum port { PORT_JOB, PORT_CONTROL, PORT_IN, PORT_OUT, PORT_ERR, PORTS };
enum { TICK_MS = 200, CONSOLE_TAIL_BYTES = 1500, MAX_BOOTS = 3 };

struct guest {
    pid_t pid;
    int ports[PORTS], console, signals;
    bool ready, gone, input_ended;
    int status, stop_signal; /* -1 and 0 until there is one */
    uint64_t deadline_ns, limit_ns;
    char told[64]; /* all that has come through the control port */
};

bool tool_is_there(const char *name)
{
    struct errbuf err;
    char *path = program_find(name, &err);
    bool there = path || image_has("/usr/sbin", name) || image_has("/sbin", name);

    free(path);
    return there;
}

bool lab_is_here(void)
{
    const char *place = getenv(LAB_VARIABLE);

    if (place && *place && strcmp(place, "here") != 0 && strcmp(place, "guest") != 0)
        die("%s must be 'guest' or 'here', not '%s'", LAB_VARIABLE, place);
    return place && strcmp(place, "here") == 0;
}

bool guest_shares(const char *folder)
{
    static const char *const own[] = {"/dev", "/proc", "/sys"};

    for (size_t i = 0; i < COUNT(own); i++)
        if (strncmp(folder, own[i], strlen(own[i])) == 0 && strchr("/", folder[strlen(own[i])]))
            return false;
    return true;
}

static void put_quoted(FILE *out, const char *word)
{
    char *quoted = shell_word(word, QUOTE_FOR_SCRIPT);

    fprintf(out, " %s", quoted);
    free(quoted);
}

static char *job_text(char *const *argv)
{
    char *text, *here = getcwd(NULL, 0);
    size_t bytes;
    FILE *out = here ? open_memstream(&text, &bytes) : NULL;

    if (!out)
        die("cannot find the current directory: %s", strerror(errno));
    if (!guest_shares(here))
        die("the guest has its own /dev, /proc and /sys, so it cannot work in %s", here);
    fputs("set -- /usr/bin/env -i --default-signal -C", out);
    put_quoted(out, here);
    fputs(" --", out);
    for (char **entry = environ; *entry; entry++)
        if (strchr(*entry, '='))
            put_quoted(out, *entry);
    /* env would take a command with = in its name for a variable. */
    fputs(" " LAB_VARIABLE "=here /bin/sh -c 'exec \"$@\"' rdmasim", out);
    for (; *argv; argv++)
        put_quoted(out, *argv);
    fprintf(out, "\n%s", guest_script);
    fclose(out);
    free(here);
    return text;
}

static _Noreturn void become_qemu(const char *folder, int console, const int ends[PORTS])
{
    bool kvm = image_suits_kvm(folder);
    /* clang-format off */
    char *argv[64] = {
        QEMU, "-nodefaults", "-nic", "none", "-display", "none", "-no-reboot",
        "-accel", kvm ? "kvm" : "tcg", "-cpu", kvm ? "host" : "Nehalem", "-smp", "2", "-m", "2G",
        "-kernel", xasprintf("%s/kernel", folder), "-initrd", xasprintf("%s/initramfs", folder),
        "-append", "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests no_timer_check",
        "-serial", "stdio", "-device", "virtio-serial-pci,max_ports=6",
        "-virtfs", "local,path=/,mount_tag=root,security_model=none,multidevs=remap"};
    /* clang-format on */
    char **next = argv;
    sigset_t none;

    while (*next)
        next++;
    for (int port = 0; port < PORTS; port++) {
        *next++ = "-chardev";
        *next++ = xasprintf("socket,id=port%d,fd=%d", port, dup(ends[port]));
        *next++ = "-device";
        *next++ = xasprintf("virtserialport,chardev=port%d,nr=%d", port, port + 1);
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setsid();
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
    dup2(console, STDOUT_FILENO);
    dup2(console, STDERR_FILENO);
    execvp(QEMU, argv);
    perror(QEMU);
    _exit(127);
}

static void boot(struct guest *guest, const char *folder)
{
    int ends[PORTS], pair[2];
    sigset_t stops;

    stop_signals(&stops);
    sigprocmask(SIG_BLOCK, &stops, NULL);
    signal(SIGPIPE, SIG_IGN);
    guest->signals = signalfd(-1, &stops, SFD_CLOEXEC);
    guest->console = memfd_create("console", MFD_CLOEXEC);
    for (int port = 0; port < PORTS; port++) {
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair))
            die("socketpair: %s", strerror(errno));
        guest->ports[port] = pair[0];
        ends[port] = pair[1];
    }
    if (!(guest->pid = fork()))
        become_qemu(folder, guest->console, ends);
    if (guest->pid < 0)
        die("cannot start %s: %s", QEMU, strerror(errno));
    for (int port = 0; port < PORTS; port++)
        close(ends[port]);
}

/* False at the end of the input. What the reader will not take is dropped. */
static bool copy(int from, int to)
{
    char bytes[PIPE_BUF];
    ssize_t got = read(from, bytes, sizeof(bytes));

    for (ssize_t done = 0, written; done < got; done += MAX(written, 0))
        if ((written = write(to, bytes + done, (size_t)(got - done))) < 0 &&
            (errno != EAGAIN || poll(&(struct pollfd){to, POLLOUT}, 1, -1) < 0))
            break;
    return got > 0;
}

static void hear_control(struct guest *guest)
{
    size_t used = strlen(guest->told);
    const char *end;

    guest->gone =
        read(guest->ports[PORT_CONTROL], guest->told + used, sizeof(guest->told) - 1 - used) <= 0;
    if (!guest->ready && strstr(guest->told, "ready\n")) {
        guest->ready = true;
        guest->deadline_ns = time_after(monotonic_ns(), guest->limit_ns);
    }
    if ((end = strstr(guest->told, "exit ")) && strchr(end, '\n'))
        guest->status = (int)strtol(end + strlen("exit "), NULL, 10);
}

/* The command gets the first signal, and some time. A second one ends the guest. */
static void hear_signal(struct guest *guest)
{
    struct signalfd_siginfo info;

    if (read(guest->signals, &info, sizeof(info)) != sizeof(info))
        return;
    guest->deadline_ns = guest->ready && !guest->stop_signal ? monotonic_ns() + STOP_TIMEOUT_NS : 0;
    guest->stop_signal = (int)info.ssi_signo;
    dprintf(guest->ports[PORT_CONTROL], "%d\n", guest->stop_signal);
}

/* Output may still be on its way when the status comes, so this ends at the next silence. */
static void attend(struct guest *guest, const char *job)
{
    const int *ports = guest->ports;

    for (bool room = false; !guest->gone && monotonic_ns() < guest->deadline_ns;) {
        struct pollfd fds[] = {{ports[PORT_OUT], POLLIN},
                               {ports[PORT_ERR], POLLIN},
                               {ports[PORT_CONTROL], POLLIN},
                               {guest->signals, POLLIN},
                               {*job ? ports[PORT_JOB] : -1, POLLOUT},
                               {!guest->ready || guest->input_ended || guest->status >= 0 ? -1
                                : room ? STDIN_FILENO
                                       : ports[PORT_IN],
                                room ? POLLIN : POLLOUT}};

        if (poll(fds, COUNT(fds), TICK_MS) <= 0 && guest->status >= 0)
            return;
        for (int i = 0; i < 2; i++)
            if (fds[i].revents)
                copy(fds[i].fd, STDOUT_FILENO + i);
        if (fds[2].revents)
            hear_control(guest);
        if (fds[3].revents)
            hear_signal(guest);
        if (fds[4].revents) {
            ssize_t sent = send(ports[PORT_JOB], job, strlen(job), MSG_DONTWAIT);

            if (!*(job += MAX(sent, 0)))
                shutdown(ports[PORT_JOB], SHUT_WR);
        }
        if (fds[5].revents && room && (guest->input_ended = !copy(STDIN_FILENO, ports[PORT_IN])))
            shutdown(ports[PORT_IN], SHUT_WR);
        room ^= fds[5].revents != 0;
    }
}

static const char *console_tail(const struct guest *guest)
{
    static char tail[CONSOLE_TAIL_BYTES + 1];
    off_t size = lseek(guest->console, 0, SEEK_END);
    ssize_t got =
        pread(guest->console, tail, CONSOLE_TAIL_BYTES, MAX(size - CONSOLE_TAIL_BYTES, 0));

    tail[MAX(got, 0)] = '\0';
    return tail;
}

/* Under emulation, one CPU now and then meets code that the other is patching as Linux starts. */
static bool panicked_at_boot(const struct guest *guest)
{
    return !guest->ready && !guest->stop_signal && strstr(console_tail(guest), "Kernel panic");
}

static _Noreturn void report_failure(const struct guest *guest)
{
    fputs(console_tail(guest), stderr);
    die("the guest %s %s; the end of its console is above", guest->gone ? "ended" : "got stuck",
        guest->ready ? "before its command did" : "as it started");
}

int guest_run(char *const *argv, uint64_t limit_ns)
{
    struct errbuf err;

    for (const char *const *tool = (const char *const[]){QEMU, "rdma", NULL}; *tool; tool++)
        if (!tool_is_there(*tool))
            die("the lab needs %s, which is not installed; see rdmasim doctor", *tool);
    if (!program_find(argv[0], &err))
        die("%s", err.text);

    char *job = job_text(argv), *folder = image_prepare();
    struct guest guest;

    for (int boots = 1;; boots++) {
        guest = (struct guest){
            .status = -1, .deadline_ns = monotonic_ns() + BOOT_TIMEOUT_NS, .limit_ns = limit_ns};
        boot(&guest, folder);
        attend(&guest, job);
        kill(guest.pid, SIGKILL);
        waitpid(guest.pid, NULL, 0);
        if (boots == MAX_BOOTS || !panicked_at_boot(&guest))
            break;
        log_msg("the guest's kernel panicked before the command began, so it is started again");
    }
    free(folder);
    free(job);
    if (guest.status < 0 && !guest.stop_signal)
        report_failure(&guest);
    return guest.status < 0 ? 128 + guest.stop_signal : guest.status;
}
