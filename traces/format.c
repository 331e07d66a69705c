#include "traces/format.h"

#include <string.h>

/* Nearly all values fit in one byte. Returns the new end. */
static inline uint8_t *put_varint(uint8_t *out, uint64_t value)
{
    for (; __builtin_expect(value >= 0x80, 0); value >>= 7)
        *out++ = (uint8_t)(value | 0x80);
    *out = (uint8_t)value;
    return out + 1;
}

size_t varint_encode(uint8_t *out, uint64_t value)
{
    return (size_t)(put_varint(out, value) - out);
}

/* An event's flags. Above these is a bit for each field that has changed. */
enum { HAS_TEXT = 1, NEW_STACK = 2, NEW_OWNER = 4, FIRST_FIELD_BIT = 3 };

_Static_assert(FIRST_FIELD_BIT + EVENT_MAX_FIELDS <= 64, "the flags fit in one varint");

/* Zigzag coding keeps a small negative difference short. */
static uint64_t zigzag(uint64_t difference)
{
    return difference << 1 ^ -(difference >> 63);
}

static uint64_t unzigzag(uint64_t coded)
{
    return coded >> 1 ^ -(coded & 1);
}

static __attribute__((noinline)) uint8_t *put_owner(uint8_t *out, const struct event *event,
                                                    struct event *last)
{
    const uint32_t owner[] = {event->host, event->process, event->thread, event->context,
                              event->count};

    for (size_t i = 0; i < sizeof(owner) / sizeof(*owner); i++)
        out = put_varint(out, owner[i]);
    last->host = event->host;
    last->process = event->process;
    last->thread = event->thread;
    last->context = event->context;
    last->count = event->count;
    memset(last->fields + last->count, 0, (EVENT_MAX_FIELDS - last->count) * sizeof(uint64_t));
    return out;
}

static __attribute__((noinline)) uint8_t *put_text(uint8_t *out, const char *text)
{
    size_t bytes = strnlen(text, EVENT_MAX_TEXT);

    return mempcpy(put_varint(out, bytes), text, bytes);
}

/*
 * All that follows the kind; it is a third of what recording a WR costs. The flags get room for a
 * bit for every field, whether they need it or not, so that one pass over the fields is enough.
 */
static __attribute__((noinline)) size_t encode_body(uint8_t *restrict start,
                                                    const struct event *restrict event,
                                                    struct event *restrict last,
                                                    uint64_t elapsed_ns)
{
    size_t count = event->count, flag_bytes = (FIRST_FIELD_BIT + count + 6) / 7;
    uint8_t *out = put_varint(start + flag_bytes, elapsed_ns);
    uint64_t flags = 0;

    if (event->host != last->host || event->process != last->process ||
        event->thread != last->thread || event->context != last->context || count != last->count) {
        flags |= NEW_OWNER;
        out = put_owner(out, event, last);
    }
    if (event->stack != last->stack) {
        flags |= NEW_STACK;
        out = put_varint(out, last->stack = event->stack);
    }
#pragma GCC unroll 28
    for (size_t i = 0; i < EVENT_MAX_FIELDS; i++) {
        if (i == count)
            break;
        if (__builtin_expect(event->fields[i] != last->fields[i], 0)) {
            flags |= UINT64_C(1) << (FIRST_FIELD_BIT + i);
            out = put_varint(out, zigzag(event->fields[i] - last->fields[i]));
            last->fields[i] = event->fields[i];
        }
    }
    if (event->text && *event->text) {
        flags |= HAS_TEXT;
        out = put_text(out, event->text);
    }
    for (size_t i = 0; i + 1 < flag_bytes; i++, flags >>= 7)
        start[i] = (uint8_t)(flags | 0x80);
    start[flag_bytes - 1] = (uint8_t)flags;
    return (size_t)(out - start);
}

static size_t encode_after_kind(uint8_t *out, const struct event *event, struct codec *codec)
{
    uint64_t elapsed_ns = event->time_ns - codec->time_ns;

    codec->time_ns = event->time_ns;
    return encode_body(out, event, &codec->last[event->kind], elapsed_ns);
}

size_t event_encode(uint8_t out[EVENT_MAX_BYTES], const struct event *event, struct codec *codec)
{
    size_t used = varint_encode(out, event->kind);

    return used + encode_after_kind(out + used, event, codec);
}

_Static_assert(EVENT_KINDS < 1 << 14, "a kind has at most two bytes");

size_t event_publish(uint8_t *target, const struct event *event, struct codec *codec)
{
    size_t used = event->kind < 0x80 ? 1 : 2;

    target[1] = (uint8_t)(event->kind >> 7);
    used += encode_after_kind(target + used, event, codec);
    __atomic_store_n(target, (uint8_t)(event->kind < 0x80 ? event->kind : event->kind | 0x80),
                     __ATOMIC_RELEASE);
    return used;
}

bool varint_decode(struct byte_source source, uint64_t *value)
{
    *value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        int byte = source.next(source.self);

        if (byte < 0)
            return false;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

static bool decode_u32(struct byte_source source, uint32_t *value, uint64_t max)
{
    uint64_t wide;
    bool ok = varint_decode(source, &wide) && wide <= max;

    *value = ok ? (uint32_t)wide : 0;
    return ok;
}

static bool decode_owner(struct byte_source source, struct event *event)
{
    bool ok = decode_u32(source, &event->host, UINT32_MAX) &&
              decode_u32(source, &event->process, UINT32_MAX) &&
              decode_u32(source, &event->thread, UINT32_MAX) &&
              decode_u32(source, &event->context, UINT32_MAX) &&
              decode_u32(source, &event->count, EVENT_MAX_FIELDS);

    memset(event->fields + event->count, 0, (EVENT_MAX_FIELDS - event->count) * sizeof(uint64_t));
    return ok;
}

static bool decode_text(struct byte_source source, char text[EVENT_MAX_TEXT + 1])
{
    uint32_t length;

    if (!decode_u32(source, &length, EVENT_MAX_TEXT))
        return false;
    for (uint32_t i = 0; i < length; i++) {
        int byte = source.next(source.self);

        if (byte < 0)
            return false;
        text[i] = (char)byte;
    }
    text[length] = '\0';
    return true;
}

const struct event *event_decode(struct byte_source source, uint32_t kind, struct codec *codec,
                                 char text[EVENT_MAX_TEXT + 1])
{
    struct event *event = &codec->last[kind];
    uint64_t flags, delta;

    if (!varint_decode(source, &flags) || !varint_decode(source, &delta) ||
        (flags & NEW_OWNER && !decode_owner(source, event)) ||
        (flags & NEW_STACK && !decode_u32(source, &event->stack, UINT32_MAX)) ||
        flags >> FIRST_FIELD_BIT >> event->count)
        return NULL;
    event->kind = kind;
    event->time_ns = codec->time_ns += delta;
    for (uint64_t changed = flags >> FIRST_FIELD_BIT; changed; changed &= changed - 1) {
        if (!varint_decode(source, &delta))
            return NULL;
        event->fields[__builtin_ctzll(changed)] += unzigzag(delta);
    }
    event->text = flags & HAS_TEXT ? text : NULL;
    return !event->text || decode_text(source, text) ? event : NULL;
}
