/*
 * dma-bufs, and /dev/udmabuf, which makes them from ranges of memfds. They stand in for a GPU's
 * memory. The supervisor maps the memfds itself, so the device reaches them whether or not any
 * program can, and for as long as an MR holds the dma-buf.
 */
#include <fcntl.h>
#include <linux/dma-buf.h>
#include <linux/udmabuf.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "sim/core/journal.h"
#include "sim/os/limits.h"
#include "sim/rdma/features.h"

#define UDMABUF_NUMBER makedev(10, 123)

enum { MAX_PIECES = 1024 }; /* the module's list_limit */

struct piece {
    int fd; /* the supervisor's own, of the memfd */
    uint64_t inode, offset, length;
    uint8_t *bytes;
};

struct dmabuf {
    struct file file;
    struct piece *pieces;
    size_t count;
};

struct dmabuf_region {
    struct memory_source source;
    struct dmabuf *dmabuf;
    uint64_t offset;
};

/* Turns an offset in the dma-buf into one in the piece that it returns. */
static const struct piece *piece_at(const struct dmabuf *dmabuf, uint64_t *offset)
{
    const struct piece *piece = dmabuf->pieces;

    assert(*offset < dmabuf->file.size);
    for (; *offset >= piece->length; piece++)
        *offset -= piece->length;
    return piece;
}

static long give_piece(const struct dmabuf *dmabuf, struct thread *thread, uint64_t argument)
{
    struct dmabuf_piece range;

    if (PEEK(thread, argument, range))
        return -EFAULT;
    if (!range.length || time_after(range.offset, range.length) > dmabuf->file.size)
        return -EINVAL;

    const struct piece *piece = piece_at(dmabuf, &range.offset);

    range.length = MIN(range.length, piece->length - range.offset);
    range.offset += piece->offset;
    return POKE(thread, argument, range)
               ?: fd_give(thread, fcntl(piece->fd, F_DUPFD_CLOEXEC, 0), O_CLOEXEC);
}

static long dmabuf_ioctl(struct file *file, struct thread *thread, unsigned request,
                         uint64_t argument)
{
    struct dma_buf_sync sync;

    if (request == DMABUF_GET_PIECE)
        return give_piece((struct dmabuf *)file, thread, argument);
    if (request == DMA_BUF_SET_NAME_A || request == DMA_BUF_SET_NAME_B)
        return 0;
    if (request != DMA_BUF_IOCTL_SYNC)
        return _IOC_TYPE(request) == DMA_BUF_BASE
                   ? unsupported(thread, ENOTTY, "the fences of a dma-buf")
                   : -ENOTTY;
    if (PEEK(thread, argument, sync))
        return -EFAULT;
    return sync.flags & ~(uint64_t)DMA_BUF_SYNC_VALID_FLAGS_MASK || !(sync.flags & DMA_BUF_SYNC_RW)
               ? -EINVAL
               : 0;
}

/* A dma-buf has no position. Programs only ask for its size. */
static long dmabuf_seek(const struct file *file, uint64_t offset, int whence)
{
    if (offset || (whence != SEEK_SET && whence != SEEK_END))
        return -EINVAL;
    return whence == SEEK_END ? (long)file->size : 0;
}

static void dmabuf_release(struct file *file)
{
    struct dmabuf *dmabuf = (struct dmabuf *)file;

    for (size_t i = 0; i < dmabuf->count; i++) {
        munmap(dmabuf->pieces[i].bytes, dmabuf->pieces[i].length);
        close(dmabuf->pieces[i].fd);
    }
    free(dmabuf->pieces);
    free(dmabuf);
}

static const struct file_ops dmabuf_ops = {
    .name = "a dma-buf", .ioctl = dmabuf_ioctl, .seek = dmabuf_seek, .release = dmabuf_release};

enum { FD_PATH_BYTES = 64 };

static const char *fd_path(const struct thread *thread, int fd, char path[FD_PATH_BYTES])
{
    snprintf(path, FD_PATH_BYTES, "/proc/%d/fd/%d", thread->tid, fd);
    return path;
}

/* The link is read first, since to open a pipe or a device could disturb it. */
static int open_memfd(const struct thread *thread, int fd)
{
    char path[FD_PATH_BYTES], target[sizeof("/memfd:")] = "";

    if (file_at(thread->process, fd) ||
        readlink(fd_path(thread, fd, path), target, sizeof(target) - 1) < 0 ||
        strcmp(target, "/memfd:") != 0)
        return -EBADFD;

    int own = open(path, O_RDWR | O_CLOEXEC);

    if (own < 0)
        die("cannot open a program's memfd for /dev/udmabuf: %s", strerror(errno));
    return own;
}

static int add_piece(struct dmabuf *dmabuf, const struct thread *thread,
                     struct udmabuf_create_item item)
{
    if ((item.offset | item.size) % PAGE_BYTES)
        return -EINVAL;
    if (!item.size)
        return 0;

    int fd = open_memfd(thread, (int)item.memfd);
    struct stat status;

    if (fd < 0)
        return fd;

    int seals = fcntl(fd, F_GET_SEALS) & (F_SEAL_SHRINK | F_SEAL_WRITE | F_SEAL_FUTURE_WRITE);

    if (seals != F_SEAL_SHRINK || fstat(fd, &status) ||
        time_after(item.offset, item.size) > (uint64_t)status.st_size) {
        close(fd);
        return -EINVAL;
    }

    void *bytes = mmap(NULL, item.size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, fd,
                       (off_t)item.offset);

    if (bytes == MAP_FAILED) {
        limits_blame("this dma-buf");
        close(fd);
        return -ENOMEM;
    }
    APPEND(dmabuf->pieces, dmabuf->count,
           (struct piece){fd, status.st_ino, item.offset, item.size, bytes});
    dmabuf->file.size += item.size;
    return 0;
}

static long create(struct thread *thread, const struct udmabuf_create_item *items, size_t count,
                   uint32_t flags)
{
    struct dmabuf *dmabuf = NEW(struct dmabuf);
    int error = 0;

    file_init(&dmabuf->file, run_of(thread), &dmabuf_ops, memory_file());
    for (size_t i = 0; i < count && !error; i++)
        error = add_piece(dmabuf, thread, items[i]);
    if (!error && dmabuf->count)
        return file_give(thread, &dmabuf->file, flags & UDMABUF_FLAGS_CLOEXEC ? O_CLOEXEC : 0, 0);
    file_put(&dmabuf->file);
    return error ?: -EINVAL;
}

static long udmabuf_ioctl(struct file *file, struct thread *thread, unsigned request,
                          uint64_t argument)
{
    struct udmabuf_create one;
    struct udmabuf_create_list list;
    struct udmabuf_create_item items[MAX_PIECES];

    if (request == UDMABUF_CREATE) {
        if (PEEK(thread, argument, one))
            return -EFAULT;
        items[0] = (struct udmabuf_create_item){one.memfd, 0, one.offset, one.size};
        return create(thread, items, 1, one.flags);
    }
    if (request != UDMABUF_CREATE_LIST)
        return -ENOTTY;
    if (PEEK(thread, argument, list))
        return -EFAULT;
    if (list.count > MAX_PIECES)
        return -EINVAL;
    return peek(thread->process, argument + sizeof(list), items, list.count * sizeof(*items))
               ?: create(thread, items, list.count, list.flags);
}

static void udmabuf_release(struct file *file)
{
    free(file);
}

static long udmabuf_open(struct thread *thread, const struct vfs_entry *entry, int flags)
{
    static const struct file_ops ops = {
        .name = "/dev/udmabuf", .ioctl = udmabuf_ioctl, .release = udmabuf_release};
    struct file *file = NEW(struct file);

    file_init(file, run_of(thread), &ops, memory_file());
    file->mode |= S_IFCHR;
    file->device = entry->device;
    return file_give(thread, file, flags, 0);
}

void dmabuf_add_files(struct vfs_tree *tree)
{
    struct vfs_entry *entry = vfs_add(tree, xasprintf("/dev/udmabuf"), NULL);

    entry->open = udmabuf_open;
    entry->device = UDMABUF_NUMBER;
    /*
     * Libraries search this file to learn whether dma-bufs can be registered. The machine's own
     * has megabytes, and changes with each module or BPF program that is loaded.
     */
    vfs_add(tree, xasprintf("/proc/kallsyms"),
            xasprintf("0000000000000000 T ib_umem_dmabuf_get\t[ib_uverbs]\n"));
}

static void transfer(struct memory_source *source, const struct process *process, uint64_t offset,
                     void *bytes, size_t length, bool writing)
{
    const struct dmabuf_region *region = (struct dmabuf_region *)source;

    for (size_t done = 0, part; done < length; done += part) {
        uint64_t skip = region->offset + offset + done;
        const struct piece *piece = piece_at(region->dmabuf, &skip);
        uint8_t *own = piece->bytes + skip, *other = (uint8_t *)bytes + done;

        part = MIN(length - done, piece->length - skip);
        memcpy(writing ? own : other, writing ? other : own, part);
    }
}

static void release(struct memory_source *source)
{
    file_put(&((struct dmabuf_region *)source)->dmabuf->file);
    free(source);
}

bool is_dmabuf(const struct pin *pin)
{
    return pin_source(pin) && pin_source(pin)->transfer == transfer;
}

/*
 * An iova may be any number. But if the program has another byte of the same dma-buf mapped at that
 * address, it has almost certainly meant that byte.
 */
static void check_iova(struct thread *thread, const struct dmabuf *dmabuf,
                       const struct registration *asked)
{
    struct mapping mapping;
    uint64_t start = 0, meant = asked->start;

    if (!mapping_at(thread->process, asked->iova, &mapping) || !mapping.is_shared)
        return;
    for (const struct piece *piece = dmabuf->pieces; piece < dmabuf->pieces + dmabuf->count;
         start += piece++->length) {
        uint64_t skip = mapping.offset + asked->iova - mapping.start - piece->offset;

        if (piece->inode == mapping.inode && skip < piece->length &&
            (meant = start + skip) == asked->start)
            return;
    }
    if (meant == asked->start)
        return;

    struct event *event = EVENT(dmabuf_shifted, NULL, .iova = asked->iova, .offset = asked->start,
                                .mapped_offset = meant);

    event->stack = stack_of_thread(thread);
    journal_by(thread, event);
}

int dmabuf_pin(const struct uverbs_command *command, int fd, const struct registration *asked,
               struct pin **pin)
{
    struct file *file = file_at(command->thread->process, fd);
    char path[FD_PATH_BYTES];
    struct stat status;

    if (asked->access & IBV_ACCESS_ZERO_BASED)
        return refuse(command, EINVAL, "A dma-buf region cannot be zero-based; give an iova of 0.");
    if ((asked->start - asked->iova) % PAGE_BYTES)
        return refuse(command, EINVAL,
                      "iova 0x%" PRIx64 " and offset 0x%" PRIx64 " differ within a page.",
                      asked->iova, asked->start);
    if (!file && lstat(fd_path(command->thread, fd, path), &status))
        return refuse(command, EBADF, "Descriptor %d is not open.", fd);
    if (!file || file->ops != &dmabuf_ops)
        return refuse(command, EINVAL, "Descriptor %d is no dma-buf; /dev/udmabuf makes them.", fd);
    if (!asked->length || time_after(asked->start, asked->length) > file->size)
        return refuse(command, EINVAL,
                      "%" PRIu64 " bytes at offset %" PRIu64
                      " are no range of the dma-buf, which has %" PRIu64 ".",
                      asked->length, asked->start, file->size);

    struct dmabuf_region *region = NEW(struct dmabuf_region);

    *region = (struct dmabuf_region){{transfer, release}, (struct dmabuf *)file, asked->start};
    file_hold(file);
    check_iova(command->thread, region->dmabuf, asked);
    *pin = pin_adopt(command->thread->process, asked->iova, asked->length, &region->source);
    return 0;
}
