/* DMA through a WR's SGEs. */
#include <xxhash.h>

#include "sim/fabric/transport.h"

struct sge_cursor {
    const struct pd *pd;
    const struct ibv_sge *sge, *end;
    uint64_t skip; /* the offset from the start of `sge` */
    size_t left;
    const char *why;
};

/*
 * Gives the part of the transfer that lies in the next SGE. Returns false at the end, or with `why`
 * set. An SGE that the transfer does not reach is not checked.
 */
static bool next_segment(struct sge_cursor *cursor, unsigned access, struct mr_range *range,
                         size_t *length)
{
    for (; cursor->sge < cursor->end && cursor->skip >= cursor->sge->length; cursor->sge++)
        cursor->skip -= cursor->sge->length;
    if (!cursor->left)
        return false;
    if (cursor->sge == cursor->end) {
        cursor->why = "the list is shorter than the message";
        return false;
    }
    *length = MIN(cursor->left, cursor->sge->length - cursor->skip);

    struct ibv_sge segment = {cursor->sge->addr + cursor->skip, (uint32_t)*length,
                              cursor->sge->lkey};

    cursor->skip += *length;
    cursor->left -= *length;
    cursor->why = check_lkey(cursor->pd, &segment, access, range);
    return !cursor->why;
}

static struct sge_cursor cursor_at(const struct pd *pd, const struct wr_desc *wr, uint64_t offset,
                                   size_t length)
{
    return (struct sge_cursor){pd, wr->sges, wr->sges + wr->sge_count, offset, length, NULL};
}

const char *dma_check(const struct pd *pd, const struct wr_desc *wr, unsigned access)
{
    struct sge_cursor cursor = cursor_at(pd, wr, 0, wr->flags & IBV_SEND_INLINE ? 0 : wr->length);
    struct mr_range range;
    size_t segment;

    while (cursor.left && next_segment(&cursor, access, &range, &segment))
        continue;
    return cursor.why;
}

const char *dma_gather(const struct pd *pd, const struct wr_desc *wr, uint64_t offset,
                       uint8_t *bytes, size_t length)
{
    struct sge_cursor cursor = cursor_at(pd, wr, offset, length);
    struct mr_range range;

    if (wr->flags & IBV_SEND_INLINE) {
        memcpy(bytes, (const uint8_t *)wr->sges + offset, length);
        return NULL;
    }
    for (size_t segment; next_segment(&cursor, 0, &range, &segment); bytes += segment)
        mr_read(range, bytes, segment);
    return cursor.why;
}

bool dma_is_as_posted(const struct pd *pd, const struct wr_desc *wr, const uint8_t *first_bytes,
                      size_t length)
{

    uint64_t hash = 0, left = MIN(wr->length, HASHED_BYTES);
    uint8_t *gathered = length < left ? xrealloc(NULL, left) : NULL;
    const uint8_t *bytes = gathered ?: first_bytes;

    /* Memory that is no longer registered fails the WR later, and is not reported as changed. */
    if (gathered && dma_gather(pd, wr, 0, gathered, left)) {
        free(gathered);
        return true;
    }
    for (const struct ibv_sge *sge = wr->sges; sge < wr->sges + wr->sge_count; sge++) {
        size_t segment = MIN(sge->length, left);

        hash = XXH3_64bits_withSeed(bytes, segment, hash);
        bytes += segment;
        left -= segment;
    }
    free(gathered);
    return hash == wr->hash;
}

void dma_place(struct mr_range range, const uint8_t *bytes, size_t length, struct data_fault fault)
{
    if (fault.rule)
        inject_data_fault(range, bytes, length, fault);
    else
        mr_write(range, bytes, length);
}

const char *dma_scatter(const struct pd *pd, const struct wr_desc *wr, uint64_t offset,
                        const uint8_t *bytes, size_t length, struct data_fault fault)
{
    struct sge_cursor cursor = cursor_at(pd, wr, offset, length);
    struct mr_range range;

    for (size_t segment; next_segment(&cursor, IBV_ACCESS_LOCAL_WRITE, &range, &segment);
         bytes += segment) {
        dma_place(range, bytes, segment, fault);
        fault.offset += segment;
    }
    return cursor.why;
}
