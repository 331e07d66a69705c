/* `rdmasim doctor`: what works on this machine, and how to fix the rest. */
#include <glob.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sim/cli/cli.h"
#include "sim/cli/options.h"
#include "sim/lab/guest.h"

/* The start of the warning that a run prints if this machine cannot make it deterministic. */
#define CAVEAT "this run may not repeat"

static bool print_status(bool good, const char *subject, const char *if_good, const char *if_not)
{
    printf("%-4s %-10s %s\n", good ? "ok" : "no", subject, good ? if_good : if_not);
    return good;
}

/* Makes a real run, since its own messages say best what is wrong. */
static bool try_simulator(void)
{
    char messages[4096] = "";
    int ends[2], status = -1;
    pid_t pid = pipe(ends) ? -1 : fork();

    if (pid < 0)
        die("cannot start a process: %s", strerror(errno));
    if (!pid) {
        dup2(ends[1], STDERR_FILENO);
        exit(run_main((char *[]){"--", "/bin/sh", "-c", ":", NULL}));
    }
    close(ends[1]);
    waitpid(pid, &status, 0);
    (void)!read(ends[0], messages, sizeof(messages) - 1);
    close(ends[0]);

    if (!print_status(!status, "simulator", "a trial run passed", trim(messages)))
        return false;
    if (!strstr(messages, CAVEAT))
        print_status(true, "replay", "one seed gives one run", NULL);
    for (char *rest = messages, *line; (line = strsep(&rest, "\n"));)
        if (strstr(line, CAVEAT))
            print_status(false, "replay", NULL, strstr(line, CAVEAT));
    return true;
}

static size_t count_files(const char *pattern)
{
    glob_t files = {0};

    glob(pattern, 0, NULL, &files);

    size_t count = files.gl_pathc;

    globfree(&files);
    return count;
}

static void check_lab(void)
{
    static const char *const tools[][2] = {
        {QEMU, "qemu-system-x86"}, {"rdma", "iproute2"}, {"busybox", "busybox-static"},
        {"depmod", "kmod"},        {"cpio", "cpio"},     {"xz", "xz-utils"}};
    char missing[256] = "run: apt-get install", *folder = image_folder();
    size_t prefix_length = strlen(missing);

    for (size_t i = 0; i < COUNT(tools); i++)
        if (!tool_is_there(tools[i][0]))
            snprintf(missing + strlen(missing), sizeof(missing) - strlen(missing), " %s",
                     tools[i][1]);
    print_status(!missing[prefix_length], "lab", "the tools for --backend rxe are installed",
                 missing);
    if (print_status(
            image_has(folder, "kernel"), "image", folder,
            "not made yet; the first use downloads a kernel, as does: rdmasim lab -- true"))
        print_status(image_suits_kvm(folder), "kvm", "the guest runs at full speed",
                     "the guest is emulated, and slower; once /dev/kvm works, delete the image");
    free(folder);
}

int doctor_main(char **words)
{
    struct options options = default_options(FOR_DOCTOR);
    struct rlimit locked;

    if (read_options(&options, words, NULL, NULL))
        die("doctor takes no arguments");

    bool simulates = try_simulator();

    check_lab();
    getrlimit(RLIMIT_MEMLOCK, &locked);
    if (print_status(
            count_files("/dev/infiniband/uverbs*"), "device", "--backend device has a device",
            "none in /dev/infiniband; load ib_uverbs, or pass the device into the container"))
        print_status(locked.rlim_cur == RLIM_INFINITY, "memlock", "unlimited",
                     "limited, so a large ibv_reg_mr may fail; raise ulimit -l");
    return simulates ? EXIT_PASS : EXIT_PROGRAMS_FAILED;
}
