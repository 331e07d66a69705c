#include "sim/os/proc_view.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "sim/core/result.h"
#include "sim/os/os.h"

#define TICK_NS (10 * MILLISECOND) /* USER_HZ is 100 */

enum { RESIDENT_PAGES = 4096 };

/* Fields of /proc/PID/stat, as proc(5) numbers them. */
enum {
    STAT_STATE = 3,
    STAT_MINFLT = 10,
    STAT_UTIME = 14,
    STAT_CSTIME = 17,
    STAT_STARTTIME = 22,
    STAT_RSS = 24,
    STAT_SIGNAL = 31,
    STAT_WCHAN = 35,
    STAT_PROCESSOR = 39,
    STAT_BLKIO_TICKS = 42,
};

char *proc_view_path(const struct thread *thread, int fd)
{
    char *link = xasprintf("/proc/%d/fd/%d", thread->tid, fd), *path = xzalloc(PATH_MAX);

    (void)!readlink(link, path, PATH_MAX - 1);
    free(link);
    return path;
}

uint64_t proc_view_tid(const char *path)
{
    const char *task = strstr(path, "/task/");

    if (task)
        return strtoull(task + strlen("/task/"), NULL, 10);
    return starts_with(path, "/proc/") ? strtoull(path + strlen("/proc/"), NULL, 10) : 0;
}

static bool is_running(const struct proc_view *view, const char *path)
{
    return proc_view_tid(path) == (uint64_t)view->reader->tid;
}

struct line {
    const struct proc_view *view;
    char *text; /* without its newline */
    unsigned number;
    bool running;
};

static void rewrite_stat(FILE *out, const struct line *line)
{
    char *rest = strrchr(line->text, ')');
    uint64_t ticks = run_of(line->view->reader)->os->shared->now_ns / TICK_NS;
    int field = STAT_STATE;

    if (!rest || !rest[1]) { /* the name has a newline */
        fprintf(out, "%s\n", line->text);
        return;
    }
    rest += 2;
    fwrite(line->text, 1, (size_t)(rest - 1 - line->text), out);
    for (const char *word; (word = strsep(&rest, " ")); field++) {
        if (field == STAT_STATE && *word != 'Z')
            fputs(line->running ? " R" : " S", out);
        else if (field == STAT_UTIME)
            fprintf(out, " %" PRIu64, ticks);
        else if (field == STAT_STARTTIME)
            fprintf(out, " %" PRIu64, UPTIME_BASE_NS / TICK_NS);
        else if (field == STAT_RSS)
            fprintf(out, " %d", RESIDENT_PAGES);
        else if (field == STAT_PROCESSOR)
            fprintf(out, " %u", line->view->cpu);
        else if ((field >= STAT_MINFLT && field <= STAT_CSTIME) || field == STAT_SIGNAL ||
                 field == STAT_WCHAN || field == STAT_BLKIO_TICKS)
            fputs(" 0", out);
        else
            fprintf(out, " %s", word);
    }
    fputc('\n', out);
}

static void rewrite_statm(FILE *out, const struct line *line)
{
    fprintf(out, "%llu %d 0 0 0 %d 0\n", strtoull(line->text, NULL, 10), RESIDENT_PAGES,
            RESIDENT_PAGES);
}

static void write_affinity(FILE *out, const struct proc_view *view)
{
    const struct cpu_mask *mask = &view->affinity;
    const char *comma = "";

    fputs("Cpus_allowed:\t", out);
    for (unsigned digit = (view->cpu_count + 3) / 4; digit--;)
        fprintf(out, "%x%s", (unsigned)(mask->words[digit / 16] >> digit % 16 * 4 & 0xf),
                digit && digit % 8 == 0 ? "," : "");
    fputs("\nCpus_allowed_list:\t", out);
    for (unsigned first = 0, end; first < view->cpu_count; first = end + 1) {
        for (end = first; end < view->cpu_count && cpu_mask_has(mask, end);)
            end++;
        if (end == first)
            continue;
        fprintf(out, end - first > 1 ? "%s%u-%u" : "%s%u", comma, first, end - 1);
        comma = ",";
    }
    fputc('\n', out);
}

static void rewrite_status(FILE *out, const struct line *line)
{
    static const char *const fixed[][2] = {{"VmHWM:", "16384 kB"},
                                           {"VmRSS:", "16384 kB"},
                                           {"RssAnon:", "16384 kB"},
                                           {"RssFile:", "0 kB"},
                                           {"RssShmem:", "0 kB"},
                                           {"VmPTE:", "0 kB"},
                                           {"VmSwap:", "0 kB"},
                                           {"SigQ:", "0/65536"},
                                           {"Mems_allowed:", "00000001"},
                                           {"Mems_allowed_list:", "0"},
                                           {"voluntary_ctxt_switches:", "0"},
                                           {"nonvoluntary_ctxt_switches:", "0"}};

    for (size_t i = 0; i < COUNT(fixed); i++) {
        if (starts_with(line->text, fixed[i][0])) {
            fprintf(out, "%s\t%s\n", fixed[i][0], fixed[i][1]);
            return;
        }
    }
    if (starts_with(line->text, "State:") && !strstr(line->text, "zombie"))
        fputs(line->running ? "State:\tR (running)\n" : "State:\tS (sleeping)\n", out);
    else if (starts_with(line->text, "Cpus_allowed:"))
        write_affinity(out, line->view);
    else if (!starts_with(line->text, "Cpus_allowed_list:"))
        fprintf(out, "%s\n", line->text);
}

/* What the machine has in /dev/shm is mounted into the run's, and comes and goes. */
static bool is_hidden_mount(const char *text)
{
    return strstr(text, " /dev/shm/") || strstr(text, " hugetlbfs ");
}

static void rewrite_mounts(FILE *out, const struct line *line)
{
    if (strstr(line->text, " " REAL_HUGE_FOLDER " "))
        fputs("hugetlbfs " HUGE_FOLDER " hugetlbfs rw,relatime,pagesize=2M 0 0\n", out);
    else if (!is_hidden_mount(line->text))
        fprintf(out, "%s\n", line->text);
}

/* Mount ids, and the numbers of devices that have no disk, are whichever were free. */
static void rewrite_mountinfo(FILE *out, const struct line *line)
{
    char *rest = line->text;

    if (strstr(rest, " " REAL_HUGE_FOLDER " ")) {
        fputs("2 1 0:1 / " HUGE_FOLDER " rw,relatime - hugetlbfs hugetlbfs rw,pagesize=2M\n", out);
        return;
    }
    if (is_hidden_mount(rest))
        return;
    strsep(&rest, " ");
    strsep(&rest, " ");

    const char *device = strsep(&rest, " ");

    if (rest)
        fprintf(out, "%u 1 %s %s\n", line->number + 3, starts_with(device, "0:") ? "0:1" : device,
                rest);
}

static const struct {
    const char *pattern;
    void (*rewrite)(FILE *out, const struct line *line); /* NULL: the run is not replayable */
} files[] = {
    {"/proc/[0-9]*/stat", rewrite_stat},
    {"/proc/[0-9]*/statm", rewrite_statm},
    {"/proc/[0-9]*/status", rewrite_status},
    {"/proc/[0-9]*/mounts", rewrite_mounts},
    {"/proc/[0-9]*/mountinfo", rewrite_mountinfo},
    {"/proc/[0-9]*/io"},
    {"/proc/[0-9]*/sched"},
    {"/proc/[0-9]*/schedstat"},
    {"/proc/[0-9]*/pagemap"},
    {"/proc/[0-9]*/numa_maps"},
    {"/proc/[0-9]*/smaps_rollup"},
    {"/proc/[0-9]*/auxv"},
    {"/proc/vmstat"},
    {"/proc/diskstats"},
    {"/proc/interrupts"},
    {"/proc/softirqs"},
    {"/proc/schedstat"},
    {"/proc/zoneinfo"},
    {"/proc/buddyinfo"},
    {"/proc/slabinfo"},
    {"/proc/timer_list"},
    {"/proc/locks"},
    {"/proc/modules"},
    {"/proc/kallsyms"},
    {"/proc/pressure/*"},
    {"/proc/sysvipc/*"},
    {"/proc/stat"},
    {"/proc/uptime"},
    {"/proc/loadavg"},
    {"/proc/meminfo"},
    {"/proc/cpuinfo"},
    {"/proc/sys/kernel/random/*"},
    {"/proc/sys/fs/*-nr"},
};

static bool rewrite_file(const struct proc_view *view, size_t row, const char *path, int copy_fd)
{
    char *copy_path = xasprintf("/proc/%d/fd/%d", view->reader->tid, copy_fd);
    FILE *in = fopen(path, "re"), *out = in ? fopen(copy_path, "we") : NULL;
    struct line line = {.view = view, .running = is_running(view, path)};
    size_t size = 0;

    while (out && getline(&line.text, &size, in) > 0) {
        long before = ftell(out);

        line.text[strcspn(line.text, "\n")] = '\0';
        files[row].rewrite(out, &line);
        line.number += ftell(out) != before;
    }
    free(line.text);
    free(copy_path);
    if (in)
        fclose(in);
    return out && !fclose(out);
}

bool proc_view_fill(const struct proc_view *view, const char *path, int copy_fd)
{
    for (size_t row = 0; row < COUNT(files); row++) {
        if (fnmatch(files[row].pattern, path, 0))
            continue;
        if (files[row].rewrite && rewrite_file(view, row, path, copy_fd))
            return true;
        /* The result keeps the text for as long as the supervisor lives. */
        result_not_replayable(run_of(view->reader),
                              xasprintf("a program opened %s, which shows the real machine", path));
        break;
    }
    return false;
}
