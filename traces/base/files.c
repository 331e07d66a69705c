#include "traces/base/files.h"

#include <elf.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "traces/base/base.h"

enum { MAX_CLEAN_UPS = 4, MAX_MAGIC_BYTES = 16 };

struct protected_file {
    struct stat status;
    char *phrase;
};

struct staged_file {
    LIST_ENTRY(staged_file) link;
    char *path;   /* as the user gave it */
    char *target; /* with its links resolved */
    char *stage;  /* NULL: the path is written directly */
    int fd;
};

/* These concern the whole process, as its signals and its exit do. */
static struct protected_file *protected_files;
static size_t protected_count;
static LIST_HEAD(, staged_file) staged_files;

/* It lies in a page that is zeroed in a child. A pid would not do: a child may also be pid 1. */
static struct clean_ups {
    void (*calls[MAX_CLEAN_UPS])(int status);
    size_t count;
} * clean_ups;

static const int fatal_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM, SIGXCPU, SIGXFSZ};

static bool is_regular(const char *path, struct stat *status)
{
    return !stat(path, status) && S_ISREG(status->st_mode);
}

static bool same_inode(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

void protect_file(const char *path, const char *what)
{
    struct stat status;

    if (is_regular(path, &status))
        APPEND(protected_files, protected_count,
               (struct protected_file){status, xasprintf("%s %s", what, path)});
}

bool file_starts_with(const char *path, const char *bytes)
{
    char start[MAX_MAGIC_BYTES + 1] = "";
    struct stat status;
    int fd = is_regular(path, &status) ? open(path, O_RDONLY | O_CLOEXEC) : -1;

    assert(strlen(bytes) <= MAX_MAGIC_BYTES);
    if (fd < 0)
        return false;
    (void)!pread(fd, start, MAX_MAGIC_BYTES, 0);
    close(fd);
    return starts_with(start, bytes);
}

char *protected_file(const char *path)
{
    struct stat status;

    if (strcmp(path, "-") == 0 || !is_regular(path, &status))
        return NULL;
    for (size_t i = 0; i < protected_count; i++)
        if (same_inode(&protected_files[i].status, &status))
            return xasprintf("%s", protected_files[i].phrase);
    /* A command may start any program, and load any library. */
    if (file_starts_with(path, ELFMAG) || file_starts_with(path, "#!"))
        return xasprintf("the program %s", path);
    return NULL;
}

void refuse_protected(const char *path, const char *option)
{
    char *phrase = protected_file(path);

    if (phrase)
        die("%s: that would overwrite %s", option, phrase);
}

/* Like realpath(), but the last part need not exist. */
static char *resolved(const char *path)
{
    char *whole = realpath(path, NULL);

    if (whole)
        return whole;

    char *copy = xasprintf("%s", path), *folder = realpath(dirname(copy), NULL);
    const char *slash = strrchr(path, '/');

    whole = folder ? xasprintf("%s/%s", folder, slash ? slash + 1 : path) : xasprintf("%s", path);
    free(copy);
    free(folder);
    return whole;
}

bool same_output(const char *a, const char *b)
{
    struct stat first, second;

    if (!stat(a, &first))
        return is_regular(b, &second) && same_inode(&first, &second);

    char *one = resolved(a), *other = resolved(b);
    bool same = strcmp(one, other) == 0;

    free(one);
    free(other);
    return same;
}

bool is_standard_stream(const struct stat *file)
{
    struct stat stream;

    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (!fstat(fd, &stream) && same_inode(&stream, file))
            return true;
    return false;
}

static void run_clean_ups(int status, void *unused)
{
    for (size_t i = 0; i < clean_ups->count; i++)
        clean_ups->calls[i](status);
}

void at_own_exit(void (*clean_up)(int status))
{
    if (!clean_ups) {
        clean_ups = mmap(NULL, sizeof(*clean_ups), PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (clean_ups == MAP_FAILED || madvise(clean_ups, sizeof(*clean_ups), MADV_WIPEONFORK))
            die("cannot prepare the outputs: %s", strerror(errno));
        on_exit(run_clean_ups, NULL);
    }
    for (size_t i = 0; i < clean_ups->count; i++)
        if (clean_ups->calls[i] == clean_up)
            return;
    assert(clean_ups->count < MAX_CLEAN_UPS);
    clean_ups->calls[clean_ups->count++] = clean_up;
}

static void remove_stages(int status)
{
    const struct staged_file *file;

    LIST_FOREACH(file, &staged_files, link)
    unlink(file->stage);
}

static void on_fatal_signal(int number)
{
    remove_stages(0);
    signal(number, SIG_DFL);
    raise(number);
}

/* A signal that the caller ignores stays ignored. */
static void replace_handlers(sighandler_t from, sighandler_t to)
{
    struct sigaction action;

    for (size_t i = 0; i < COUNT(fatal_signals); i++)
        if (!sigaction(fatal_signals[i], NULL, &action) && action.sa_handler == from)
            signal(fatal_signals[i], to);
}

static mode_t without_umask(mode_t mode)
{
    mode_t mask = umask(0);

    umask(mask);
    return mode & ~mask;
}

static void begin_stage(struct staged_file *file, mode_t mode)
{
    char *copy = xasprintf("%s", file->target = resolved(file->path));

    file->stage = xasprintf("%s/.rdmasim-XXXXXX", dirname(copy));
    free(copy);
    at_own_exit(remove_stages);
    replace_handlers(SIG_DFL, on_fatal_signal);
    if ((file->fd = mkostemp(file->stage, O_CLOEXEC)) < 0)
        return;
    LIST_INSERT_HEAD(&staged_files, file, link);
    fchmod(file->fd, mode);
}

/* Whoever holds that descriptor would not see a file that replaced it. */
static bool names_descriptor(const char *path)
{
    return starts_with(path, "/dev/fd/") || starts_with(path, "/proc/");
}

struct staged_file *staged_open(const char *path, const char *option, mode_t mode)
{
    struct staged_file *file = NEW(struct staged_file);
    struct stat status;

    refuse_protected(path, option);
    *file = (struct staged_file){.path = xasprintf("%s", path), .fd = -1};
    if (strcmp(path, "-") == 0)
        file->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    else if (stat(path, &status))
        begin_stage(file, without_umask(mode));
    else if (is_standard_stream(&status))
        file->fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    else if (!S_ISREG(status.st_mode) || names_descriptor(path))
        file->fd = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);
    else if (!access(path, W_OK))
        begin_stage(file, status.st_mode & ACCESSPERMS);
    if (file->fd < 0)
        die("%s: cannot write %s: %s", option, path, strerror(errno));
    return file;
}

int staged_fd(const struct staged_file *file)
{
    int fd = fcntl(file->fd, F_DUPFD_CLOEXEC, 0);

    if (fd < 0)
        die("cannot write %s: %s", file->path, strerror(errno));
    return fd;
}

FILE *staged_stream(const struct staged_file *file)
{
    FILE *out = fdopen(staged_fd(file), "w");

    if (!out)
        die("out of memory");
    return out;
}

void staged_commit(struct staged_file *file, bool written)
{
    if (!written || close(file->fd) || (file->stage && rename(file->stage, file->target)))
        die("cannot write %s: %s", file->path, strerror(errno));
    if (file->stage)
        LIST_REMOVE(file, link);
    if (LIST_EMPTY(&staged_files))
        replace_handlers(on_fatal_signal, SIG_DFL);
    free(file->path);
    free(file->target);
    free(file->stage);
    free(file);
}
