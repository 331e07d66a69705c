/* `rdmasim doctor`: what works on this machine, and how to mend the rest. */
#include <glob.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sim/cli/cli.h"
#include "sim/lab/guest.h"

#define CAVEAT "this run may not repeat"

static bool answer(bool good, const char *subject, const char *if_good, const char *if_not)
{
    printf("%-4s %-10s %s\n", good ? "ok" : "no", subject, good ? if_good : if_not);
    return good;
}

/* By a real run, which says for itself what stands in its way. */
static bool try_simulator(void)
{
    char words[4096] = "";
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
    (void)!read(ends[0], words, sizeof(words) - 1);
    close(ends[0]);

    if (!answer(!status, "simulator", "a trial run passed", trim(words)))
        return false;
    if (!strstr(words, CAVEAT))
        answer(true, "replay", "one seed gives one run", NULL);
    for (char *rest = words, *line; (line = strsep(&rest, "\n"));)
        if (strstr(line, CAVEAT))
            answer(false, "replay", NULL, strstr(line, CAVEAT));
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

static void look_at_lab(void)
{
    static const char *const tools[][2] = {
        {QEMU, "qemu-system-x86"}, {"rdma", "iproute2"}, {"busybox", "busybox-static"},
        {"depmod", "kmod"},        {"cpio", "cpio"},     {"xz", "xz-utils"}};
    char missing[256] = "run: apt-get install", *folder = image_folder();
    size_t whole = strlen(missing);

    for (size_t i = 0; i < COUNT(tools); i++)
        if (!tool_is_there(tools[i][0]))
            snprintf(missing + strlen(missing), sizeof(missing) - strlen(missing), " %s",
                     tools[i][1]);
    answer(!missing[whole], "lab", "the tools for --backend rxe are installed", missing);
    if (answer(image_has(folder, "kernel"), "image", folder,
               "not made yet; the first use downloads a kernel, as does: rdmasim lab -- true"))
        answer(image_suits_kvm(folder), "kvm", "the guest runs at full speed",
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

    look_at_lab();
    getrlimit(RLIMIT_MEMLOCK, &locked);
    if (answer(count_files("/dev/infiniband/uverbs*"), "device", "--backend device has a device",
               "none in /dev/infiniband; load ib_uverbs, or pass the device into the container"))
        answer(locked.rlim_cur == RLIM_INFINITY, "memlock", "unlimited",
               "limited, so a large ibv_reg_mr may fail; raise ulimit -l");
    return simulates ? EXIT_PASS : EXIT_PROGRAMS_FAILED;
}
