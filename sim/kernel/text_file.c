/*
 * The regular files of the virtual tree. The program gets a real memory file that holds the text.
 * If the text can change, reads come here first: as in sysfs, one from the start renews it.
 */
#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#include "sim/kernel/vfs.h"

struct text_file {
    struct file file;
    struct host *host;
    char *path; /* its entry may go when the tree is built again */
};

int memory_file(void)
{
    int fd = memfd_create("rdmasim", MFD_CLOEXEC);

    if (fd < 0)
        die("memfd_create: %s", strerror(errno));
    return fd;
}

static void fill(int fd, const struct vfs_entry *entry, struct host *host)
{
    char *text;
    size_t length;
    FILE *out = open_memstream(&text, &length);

    if (!out)
        die("out of memory");
    if (entry->counter)
        fprintf(out, "%" PRIu64 "\n", *entry->counter);
    else if (entry->text)
        fputs(entry->text, out);
    else
        entry->write_text(out, host);
    fclose(out);
    if (ftruncate(fd, 0) || pwrite(fd, text, length, 0) != (ssize_t)length)
        die("cannot make %s for a program: %s", entry->path, strerror(errno));
    free(text);
}

long text_file_read_at(struct file *file, uint64_t offset)
{
    const struct text_file *text = (struct text_file *)file;
    const struct vfs_entry *entry;

    if (offset)
        return CALL_PASS;
    if (vfs_look_up(text->host, text->path, &entry) || !entry)
        return -ENODEV;
    fill(file->fd, entry, text->host);
    return CALL_PASS;
}

static long text_read(struct file *file, struct io *io)
{
    return text_file_read_at(file, (uint64_t)lseek(file->fd, 0, SEEK_CUR));
}

static void text_release(struct file *file)
{
    free(((struct text_file *)file)->path);
    free(file);
}

long text_file_open(struct thread *thread, const struct vfs_entry *entry, int flags)
{
    static const struct file_ops ops = {
        .name = "a file", .read = text_read, .release = text_release};
    int fd = memory_file();

    fill(fd, entry, host_of(thread));
    if (!entry->changes && !entry->counter)
        return fd_give(thread, fd, flags);

    struct text_file *text = NEW(struct text_file);

    file_init(&text->file, run_of(thread), &ops, fd);
    text->file.mode = S_IFREG | 0444;
    text->host = host_of(thread);
    text->path = xasprintf("%s", entry->path);
    return file_give(thread, &text->file, flags, 0);
}
