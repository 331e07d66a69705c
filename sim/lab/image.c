/* The guest's image, which is made once and kept in the user's cache. */
#include <inttypes.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xxhash.h>

#include "sim/lab/guest.h"

/* Another script or another kernel package makes another image. */
char *image_folder(void)
{
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME"),
               *package = getenv("RDMASIM_LAB_KERNEL");
    uint64_t key = XXH3_64bits(image_script, strlen(image_script));
    struct stat status;

    if (package && *package) {
        if (stat(package, &status))
            die("RDMASIM_LAB_KERNEL: cannot read %s: %s", package, strerror(errno));
        key = hash64(hash64(key, (uint64_t)status.st_size), (uint64_t)status.st_mtime);
    }
    if (cache && cache[0] == '/')
        return xasprintf("%s/rdmasim/guest-%016" PRIx64, cache, key);
    if (!home || home[0] != '/')
        die("the guest's image needs a place: set HOME or XDG_CACHE_HOME");
    return xasprintf("%s/.cache/rdmasim/guest-%016" PRIx64, home, key);
}

bool image_has(const char *folder, const char *file)
{
    char *path = xasprintf("%s/%s", folder, file);
    bool there = access(path, R_OK) == 0;

    free(path);
    return there;
}

bool image_suits_kvm(const char *folder)
{
    return image_has(folder, "kvm") && access("/dev/kvm", R_OK | W_OK) == 0;
}

char *image_prepare(void)
{
    char *folder = image_folder();
    char *const argv[] = {"sh", "-c", (char *)image_script, "rdmasim", folder, NULL};
    pid_t pid;

    if (image_has(folder, "kernel"))
        return folder;
    if (!posix_spawn(&pid, "/bin/sh", NULL, NULL, argv, environ))
        waitpid(pid, NULL, 0);
    if (!image_has(folder, "kernel"))
        die("there is no guest image at %s", folder);
    return folder;
}
