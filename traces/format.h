/* The trace file's layout (see docs/traces.md), and the encoding of one event. */
#ifndef TRACES_FORMAT_H
#define TRACES_FORMAT_H

#include <stdbool.h>

#include "traces/event.h"

#define TRACE_MAGIC "RDMATRC\n"

enum {
    TRACE_MAGIC_BYTES = 8,
    TRACE_FORMAT_BYTES = 4, /* two for the version, and two for the encoding */
    TRACE_VERSION = 1,
    TRACE_ZSTD = 0,
    TRACE_PLAIN = 1,
    TRACE_RING = 2,
    TRACE_MAX_JSON_BYTES = 16 << 20,
    TRACE_MAX_KINDS = 4096,
    VARINT_MAX_BYTES = 10,
    EVENT_MAX_BYTES = (10 + EVENT_MAX_FIELDS) * VARINT_MAX_BYTES + EVENT_MAX_TEXT,
};

/* The two halves of a ring each begin with this, and follow the header at a multiple of 4096. */
struct ring_half {
    uint64_t generation; /* 0: it is being written anew */
    uint64_t bytes, setup_bytes;
};

/* An event is kept as its difference from the last of its kind. It starts zeroed. */
struct codec {
    uint64_t time_ns;
    struct event last[EVENT_KINDS];
};

/* Both return the number of bytes written. */
size_t varint_encode(uint8_t *out, uint64_t value);
size_t event_encode(uint8_t out[EVENT_MAX_BYTES], const struct event *event, struct codec *codec);

/* Takes bytes from `next`, which gives -1 at the end. False: they ran out or made no sense. */
struct byte_source {
    int (*next)(void *self);
    void *self;
};

bool varint_decode(struct byte_source source, uint64_t *value);

/* Reads what follows the kind. The event lasts until the next call. NULL: it made no sense. */
const struct event *event_decode(struct byte_source source, uint32_t kind, struct codec *codec,
                                 char text[EVENT_MAX_TEXT + 1]);

#endif
