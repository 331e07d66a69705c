#include "traces/blocks.h"

#include <sys/stat.h>
#include <unistd.h>

#include "traces/base/base.h"
#include "traces/format.h"

struct extent {
    uint64_t start, end;
};

struct lane_reader {
    struct blocks *blocks;
    uint32_t number;
    struct extent *extents; /* the records of each of its blocks; `start` moves as they are read */
    size_t extent_count, current;
    size_t taken, held; /* the read position in `buffer`, and the bytes there */
    const struct event *next;
    struct codec codec;
    char text[EVENT_MAX_TEXT + 1];
    uint8_t buffer[PAGE_BYTES];
};

struct blocks {
    int fd;
    const uint32_t *kinds;
    size_t row_count;
    enum trace_status ending; /* what to say once every lane has run out */
    bool started;
    struct lane_reader *lanes[TRACE_MAX_LANES];
    struct lane_reader *heap[TRACE_MAX_LANES]; /* those that have an event, the earliest first */
    size_t heap_size;
};

/* Within the current block. */
static int next_byte(void *self)
{
    struct lane_reader *lane = self;
    struct extent *left = &lane->extents[lane->current];

    if (lane->taken == lane->held) {
        ssize_t length =
            pread(lane->blocks->fd, lane->buffer,
                  MIN(sizeof(lane->buffer), left->end - left->start), (off_t)left->start);

        if (length <= 0)
            return -1;
        left->start += (uint64_t)length;
        lane->taken = 0;
        lane->held = (size_t)length;
    }
    return lane->buffer[lane->taken++];
}

/* A lane ends at its first bad record. In a file that is cut short, the cut explains that. */
static bool advance(struct lane_reader *lane)
{
    struct blocks *blocks = lane->blocks;
    struct byte_source source = {next_byte, lane};
    uint64_t kind;

    while (next_byte(lane) <= 0) {
        lane->taken = lane->held = 0;
        if (++lane->current == lane->extent_count)
            return false;
    }
    lane->taken--;
    if (varint_decode(source, &kind) && kind && kind < blocks->row_count &&
        (lane->next = event_decode(source, blocks->kinds[kind], &lane->codec, lane->text)))
        return true;
    if (blocks->ending == TRACE_END)
        blocks->ending = TRACE_DAMAGED;
    return false;
}

static bool is_before(const struct lane_reader *a, const struct lane_reader *b)
{
    return a->next->time_ns != b->next->time_ns ? a->next->time_ns < b->next->time_ns
                                                : a->number < b->number;
}

static void sift_down(struct blocks *blocks, size_t at)
{
    struct lane_reader **heap = blocks->heap, *moving = heap[at];

    for (size_t child; (child = 2 * at + 1) < blocks->heap_size; at = child) {
        child += child + 1 < blocks->heap_size && is_before(heap[child + 1], heap[child]);
        if (!is_before(heap[child], moving))
            break;
        heap[at] = heap[child];
    }
    heap[at] = moving;
}

/* A thread that was killed as it began a block has left zeros, and other blocks may follow them. */
static enum trace_status find_blocks(struct blocks *blocks, uint64_t at)
{
    struct block_head head;
    struct stat status;

    if (fstat(blocks->fd, &status))
        return TRACE_DAMAGED;
    while (pread(blocks->fd, &head, sizeof(head), (off_t)at) == sizeof(head) &&
           at < (uint64_t)status.st_size) {
        if (head.bytes % PAGE_BYTES || head.lane >= TRACE_MAX_LANES || (!head.bytes && head.lane))
            return TRACE_DAMAGED;
        if (head.bytes) {
            struct lane_reader *lane = blocks->lanes[head.lane] ?: NEW(struct lane_reader);

            blocks->lanes[head.lane] = lane;
            lane->blocks = blocks;
            lane->number = head.lane;
            APPEND(lane->extents, lane->extent_count,
                   (struct extent){at + sizeof(head), at + head.bytes});
        }
        at += head.bytes ?: PAGE_BYTES;
    }
    return at == (uint64_t)status.st_size && blocks->lanes[0] ? TRACE_END : TRACE_TRUNCATED;
}

struct blocks *blocks_open(int fd, uint64_t start, const uint32_t *kinds, size_t row_count)
{
    struct blocks *blocks = NEW(struct blocks);

    blocks->fd = fd;
    blocks->kinds = kinds;
    blocks->row_count = row_count;
    blocks->ending = find_blocks(blocks, start);
    for (size_t i = 0; i < TRACE_MAX_LANES; i++)
        if (blocks->lanes[i] && advance(blocks->lanes[i]))
            blocks->heap[blocks->heap_size++] = blocks->lanes[i];
    for (size_t i = blocks->heap_size / 2; i--;)
        sift_down(blocks, i);
    return blocks;
}

void blocks_close(struct blocks *blocks)
{
    for (size_t i = 0; blocks && i < TRACE_MAX_LANES; i++) {
        if (blocks->lanes[i])
            free(blocks->lanes[i]->extents);
        free(blocks->lanes[i]);
    }
    free(blocks);
}

enum trace_status blocks_read(struct blocks *blocks, const struct event **event)
{
    if (blocks->started && blocks->heap_size) {
        if (!advance(blocks->heap[0]))
            blocks->heap[0] = blocks->heap[--blocks->heap_size];
        sift_down(blocks, 0);
    }
    blocks->started = true;
    if (!blocks->heap_size)
        return blocks->ending;
    *event = blocks->heap[0]->next;
    return TRACE_EVENT;
}
