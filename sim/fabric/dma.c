/* Moving bytes through a request's scatter-gather list. */
#include <xxhash.h>

#include "sim/fabric/transport.h"

struct cursor {
    const struct pd *pd;
    const struct ibv_sge *sge, *end;
    uint64_t skip;
    size_t left;
    const char *why;
};

/* Gives the next piece of the range. Entries that it does not touch are not looked at. */
static bool next_piece(struct cursor *cursor, unsigned access, struct span *span, size_t *length)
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

    struct ibv_sge piece = {cursor->sge->addr + cursor->skip, (uint32_t)*length, cursor->sge->lkey};

    cursor->skip += *length;
    cursor->left -= *length;
    cursor->why = local_span(cursor->pd, &piece, access, span);
    return !cursor->why;
}

static struct cursor cursor_at(const struct pd *pd, const struct wr_desc *work, uint64_t offset,
                               size_t length)
{
    return (struct cursor){pd, work->sges, work->sges + work->sge_count, offset, length, NULL};
}

const char *dma_check(const struct pd *pd, const struct wr_desc *work, unsigned access)
{
    struct cursor cursor = cursor_at(pd, work, 0, work->flags & IBV_SEND_INLINE ? 0 : work->length);
    struct span span;
    size_t piece;

    while (cursor.left && next_piece(&cursor, access, &span, &piece))
        continue;
    return cursor.why;
}

const char *dma_gather(const struct pd *pd, const struct wr_desc *work, uint64_t offset,
                       uint8_t *bytes, size_t length)
{
    struct cursor cursor = cursor_at(pd, work, offset, length);
    struct span span;

    if (work->flags & IBV_SEND_INLINE) {
        memcpy(bytes, (const uint8_t *)work->sges + offset, length);
        return NULL;
    }
    for (size_t piece; next_piece(&cursor, 0, &span, &piece); bytes += piece)
        span_read(span, bytes, piece);
    return cursor.why;
}

bool dma_is_as_posted(const struct pd *pd, const struct wr_desc *work, const uint8_t *first_bytes,
                      size_t length)
{
    static uint8_t more[HASHED_BYTES];
    uint64_t hash = 0, left = MIN(work->length, HASHED_BYTES);
    const uint8_t *bytes = length >= left ? first_bytes : more;

    if (bytes == more && dma_gather(pd, work, 0, more, left))
        return true;
    for (const struct ibv_sge *sge = work->sges; sge < work->sges + work->sge_count; sge++) {
        size_t piece = MIN(sge->length, left);

        hash = XXH3_64bits_withSeed(bytes, piece, hash);
        bytes += piece;
        left -= piece;
    }
    return hash == work->hash;
}

void dma_place(struct span span, const uint8_t *bytes, size_t length, struct spoil spoil)
{
    if (spoil.rule)
        place_spoiled(span, bytes, length, spoil);
    else
        span_write(span, bytes, length);
}

const char *dma_scatter(const struct pd *pd, const struct wr_desc *work, uint64_t offset,
                        const uint8_t *bytes, size_t length, struct spoil spoil)
{
    struct cursor cursor = cursor_at(pd, work, offset, length);
    struct span span;

    for (size_t piece; next_piece(&cursor, IBV_ACCESS_LOCAL_WRITE, &span, &piece); bytes += piece) {
        dma_place(span, bytes, piece, spoil);
        spoil.offset += piece;
    }
    return cursor.why;
}
