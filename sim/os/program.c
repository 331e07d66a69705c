#include "sim/os/program.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "traces/base/base.h"

enum { MAX_INTERPRETERS = 4, HEAD_BYTES = 256 };

static int why_not_runnable(const char *path)
{
    struct stat status;

    if (stat(path, &status) || access(path, X_OK))
        return errno;
    return S_ISDIR(status.st_mode) ? EISDIR : 0;
}

char *program_find(const char *name, struct errbuf *err)
{
    if (strchr(name, '/')) {
        int error = why_not_runnable(name);

        if (error)
            set_error(err, "cannot run %s: %s", name, strerror(error));
        return error ? NULL : xasprintf("%s", name);
    }
    for (const char *rest = getenv("PATH") ?: "/usr/bin:/bin";; rest++) {
        int length = (int)strcspn(rest, ":");
        char *path = xasprintf("%.*s%s%s", length, rest, length ? "/" : "", name);

        if (!why_not_runnable(path))
            return path;
        free(path);
        if (!*(rest += length))
            break;
    }
    set_error(err, "cannot run '%s': it is not on PATH%s", name,
              why_not_runnable(name) ? "" : " (for the file here, write ./ before it)");
    return NULL;
}

/* The loader itself has no interpreter either, but is a library with a name. */
static bool loads_libraries(int fd, const Elf64_Ehdr *header)
{
    Elf64_Phdr segment;
    Elf64_Dyn entry;

    for (size_t i = 0; i < header->e_phnum; i++) {
        if (pread(fd, &segment, sizeof(segment), (off_t)(header->e_phoff + i * sizeof(segment))) !=
                sizeof(segment) ||
            segment.p_type == PT_INTERP)
            return true;
        for (size_t at = 0; segment.p_type == PT_DYNAMIC && at < segment.p_filesz &&
                            pread(fd, &entry, sizeof(entry), (off_t)(segment.p_offset + at)) > 0;
             at += sizeof(entry))
            if (entry.d_tag == DT_SONAME)
                return true;
    }
    return false;
}

static const char *obstacle(int fd, const Elf64_Ehdr *header)
{
    struct stat status;

    if (!fstat(fd, &status) &&
        (status.st_mode & S_ISUID || (status.st_mode & S_ISGID && status.st_mode & S_IXGRP)))
        return "is setuid or setgid, so the loader would ignore the preload; run a plain copy";
    if (fgetxattr(fd, "security.capability", NULL, 0) > 0)
        return "has file capabilities, so the loader would ignore the preload; run a plain copy";
    if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != EM_X86_64)
        return "is not an x86-64 program, and only those can be simulated";
    if (!loads_libraries(fd, header))
        return "is statically linked, so the preload cannot get into it; link it dynamically";
    return NULL;
}

bool program_check(const char *path, const char *shown, struct errbuf *err)
{
    union {
        char text[HEAD_BYTES];
        Elf64_Ehdr elf;
    } head;
    char interpreter[HEAD_BYTES];

    for (int depth = 0; depth <= MAX_INTERPRETERS; depth++) {
        int fd = why_not_runnable(path) ? -1 : open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

        memset(&head, 0, sizeof(head));
        if (fd < 0)
            return true;
        (void)!read(fd, head.text, sizeof(head.text) - 1);

        const char *why = memcmp(head.text, ELFMAG, SELFMAG) == 0 ? obstacle(fd, &head.elf) : NULL;

        close(fd);
        if (why && strstr(path, "valgrind"))
            why = "is part of valgrind, which cannot run beside the simulator's traps; build the "
                  "program with -fsanitize=address instead";
        if (why)
            return set_error(err, "%s %s", shown, why);
        if (strncmp(head.text, "#!", 2) != 0)
            break;

        char *name = head.text + 2 + strspn(head.text + 2, " \t");

        name[strcspn(name, " \t\n")] = '\0';
        shown = path = memcpy(interpreter, name, strlen(name) + 1);
    }
    return true;
}
