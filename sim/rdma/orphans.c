#include "sim/rdma/orphans.h"

enum {
    CHUNK_BYTES = 256 << 10, /* are read at a time: few calls, and still within the cache */
    BLOCK_BYTES = 256,       /* are kept or left out together: about a buffer's header */
};

/* Consecutive blocks that are not all zeros. */
struct stretch {
    uint64_t offset, length;
    uint8_t *bytes;
};

struct orphaned_pages {
    unsigned references;
    uint64_t length;
    uint8_t *bytes; /* NULL while there are stretches instead */
    struct stretch *stretches;
    size_t count;
};

struct orphaned_pages *orphans_new(uint64_t bytes)
{
    struct orphaned_pages *pages = NEW(struct orphaned_pages);

    *pages = (struct orphaned_pages){.references = 1, .length = bytes};
    return pages;
}

struct orphaned_pages *orphans_get(struct orphaned_pages *pages)
{
    pages->references++;
    return pages;
}

void orphans_put(struct orphaned_pages *pages)
{
    if (!pages || --pages->references)
        return;
    for (size_t i = 0; i < pages->count; i++)
        free(pages->stretches[i].bytes);
    free(pages->stretches);
    free(pages->bytes);
    free(pages);
}

static bool starts_with_zeros(const uint8_t *bytes, size_t length)
{
    static const uint8_t zeros[BLOCK_BYTES];

    return memcmp(bytes, zeros, MIN(length, sizeof(zeros))) == 0;
}

static void keep_chunk(struct orphaned_pages *pages, uint64_t offset, const uint8_t *chunk,
                       size_t length)
{
    for (size_t start = 0, end; start < length; start = end + BLOCK_BYTES) {
        for (end = start; end < length && !starts_with_zeros(chunk + end, length - end);)
            end = MIN(end + BLOCK_BYTES, length);
        if (end > start)
            APPEND(
                pages->stretches, pages->count,
                (struct stretch){offset + start, end - start,
                                 memcpy(xrealloc(NULL, end - start), chunk + start, end - start)});
    }
}

void orphans_fill(struct orphaned_pages *pages, uint64_t offset, const struct process *process,
                  uint64_t address, uint64_t length)
{
    uint8_t *chunk = xrealloc(NULL, MIN(CHUNK_BYTES, length));

    assert(!pages->bytes && offset + length <= pages->length);
    for (uint64_t done = 0; done < length; done += CHUNK_BYTES) {
        size_t part = MIN(CHUNK_BYTES, length - done);

        dma_read(process, address + done, chunk, part);
        keep_chunk(pages, offset + done, chunk, part);
    }
    free(chunk);
}

uint8_t *orphans_bytes(struct orphaned_pages *pages)
{
    if (!pages->bytes)
        pages->bytes = xzalloc(pages->length);
    for (; pages->count; pages->count--) {
        const struct stretch *last = &pages->stretches[pages->count - 1];

        memcpy(pages->bytes + last->offset, last->bytes, last->length);
        free(last->bytes);
    }
    return pages->bytes;
}
