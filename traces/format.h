/*
 * The layout of a trace file, and the encoding of one event. All numbers are little-endian.
 *
 *   magic, version, encoding
 *   records, each of which starts with a kind as a varint:
 *     kind 0      a varint length and a JSON object: first the header, and last the result
 *     any other   an event of that row of the header's "events", counted from 1
 *
 * An event is a varint of flags that say what differs from the last event of its kind, the time
 * since the previous event, and then those parts: owner, stack, fields (as zigzag differences) and
 * text.
 *
 * The formats are released, so a change needs a new version. Version 2 only adds TRACE_BLOCKS, and
 * the other encodings are still written as version 1.
 */
#ifndef TRACES_FORMAT_H
#define TRACES_FORMAT_H

#include <stdbool.h>
#include <string.h>

#include "traces/event.h"

#define TRACE_MAGIC "RDMATRC\n"

enum {
    TRACE_MAGIC_BYTES = 8,
    TRACE_FORMAT_BYTES = 4, /* two for the version, and two for the encoding */
    TRACE_VERSION = 1,
    TRACE_ZSTD = 0,   /* the command writes this: the records in zstd frames */
    TRACE_PLAIN = 1,  /* a bare preload of release 0.2 wrote this: the records as they are */
    TRACE_RING = 2,   /* a bare preload under a size limit: two halves that are written in turn */
    TRACE_BLOCKS = 3, /* a bare preload otherwise: a stream of records for each thread */
    TRACE_BLOCKS_VERSION = 2,
    TRACE_MAX_LANES = 1024,
    /* These two bound what a damaged file can make a reader allocate. */
    TRACE_MAX_JSON_BYTES = 16 << 20,
    TRACE_MAX_KINDS = 4096,
    /* Before compression. Each frame has a checksum, and a file cut short loses at most one. */
    TRACE_FRAME_BYTES = 64 << 10,
    VARINT_MAX_BYTES = 10,
    EVENT_FIXED_VARINTS = 10, /* kind, flags, time, five for the owner, stack, length of text */
    EVENT_MAX_BYTES = (EVENT_FIXED_VARINTS + EVENT_MAX_FIELDS) * VARINT_MAX_BYTES + EVENT_MAX_TEXT,
};

_Static_assert((int)EVENT_KINDS <= TRACE_MAX_KINDS, "a reader must accept our own header");

/* The two halves of a ring each begin with this, and follow the header at a multiple of 4096. */
struct ring_half {
    uint64_t generation;  /* 0: the half is being rewritten */
    uint64_t bytes;       /* the size of a half */
    uint64_t setup_bytes; /* its first records, which repeat the set-up of live objects */
};

/*
 * Blocks follow the header, and begin and end at multiples of 4096. Each begins with this, or is
 * still all zeros. A lane is one stream of records with its own codec, which runs through its
 * blocks in the order of the file. A zero in place of a kind ends a block. Readers merge the lanes
 * by time.
 */
struct block_head {
    uint32_t bytes; /* with this head */
    uint32_t lane;
};

/* The state that an encoder and its decoder keep in step. It starts zeroed. */
struct codec {
    uint64_t time_ns;
    struct event last[EVENT_KINDS];
};

/* Both return the number of bytes written. */
size_t varint_encode(uint8_t *out, uint64_t value);
size_t event_encode(uint8_t out[EVENT_MAX_BYTES], const struct event *event, struct codec *codec);

/*
 * The same into a mapped trace, which must have event_room() zeros there. The first byte goes in
 * last: until then, the zero there ends the records.
 */
size_t event_publish(uint8_t *target, const struct event *event, struct codec *codec);

static inline size_t event_room(const struct event *event)
{
    return 1 + (EVENT_FIXED_VARINTS + event->count) * VARINT_MAX_BYTES +
           (event->text ? strnlen(event->text, EVENT_MAX_TEXT) : 0);
}

/* `next` returns one byte, or -1 at the end. */
struct byte_source {
    int (*next)(void *self);
    void *self;
};

/* False: the bytes ran out, or are not a varint. */
bool varint_decode(struct byte_source source, uint64_t *value);

/* Reads what follows the kind. The event is valid until the next call. NULL: it is malformed. */
const struct event *event_decode(struct byte_source source, uint32_t kind, struct codec *codec,
                                 char text[EVENT_MAX_TEXT + 1]);

#endif
