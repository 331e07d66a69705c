#include "sim/os/scratch.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shim/abi/machine.h"
#include "traces/base/base.h"

static bool is_dots(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0;
}

/* What the machine already has there may be the programs' input, so it stays in sight. */
static void carry_over(DIR *old, const struct dirent *entry)
{
    char *from = xasprintf("/proc/self/fd/%d/%s", dirfd(old), entry->d_name);
    char *to = xasprintf(SCRATCH_FOLDER "/%s", entry->d_name);

    if (!(entry->d_type == DT_DIR ? mkdir(to, 0700) : mknod(to, S_IFREG | 0600, 0)) &&
        mount(from, to, NULL, MS_BIND | MS_REC, NULL))
        (void)remove(to); /* it has gone meanwhile */
    free(from);
    free(to);
}

static bool mount_huge_folder(void)
{
    char *options = xasprintf("nr_inodes=%d,size=%dm", HUGE_FOLDER_INODES,
                              MAX_HUGE_PAGES * (HUGE_PAGE_BYTES >> 20));

    mkdir(REAL_HUGE_FOLDER, 0700);

    bool mounted = !mount("rdmasim", REAL_HUGE_FOLDER, "tmpfs", MS_NOSUID | MS_NODEV, options);

    free(options);
    return mounted;
}

bool scratch_mount(void)
{
    DIR *old = opendir(SCRATCH_FOLDER);
    bool mounted = old && !mount("rdmasim", SCRATCH_FOLDER, "tmpfs", MS_NOSUID | MS_NODEV, NULL);

    for (const struct dirent *entry; mounted && (entry = readdir(old));)
        if (!is_dots(entry))
            carry_over(old, entry);
    if (old)
        closedir(old);
    return mounted && mount_huge_folder();
}

char *scratch_leftovers(void)
{
    DIR *folder = opendir(SCRATCH_FOLDER);
    char *note = NULL;
    struct stat own, status;

    if (!folder)
        return NULL;
    fstat(dirfd(folder), &own);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (is_dots(entry) || fstatat(dirfd(folder), entry->d_name, &status, 0) ||
            status.st_dev != own.st_dev)
            continue;
        note =
            xasprintf("what the programs left in " SCRATCH_FOLDER ", such as %s, ends with the run",
                      entry->d_name);
        break;
    }
    closedir(folder);
    return note;
}
