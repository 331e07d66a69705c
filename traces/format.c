#include "traces/format.h"

#include <string.h>

size_t varint_encode(uint8_t *out, uint64_t value)
{
    size_t used = 0;

    for (; value >= 0x80; value >>= 7)
        out[used++] = (uint8_t)(value | 0x80);
    out[used++] = (uint8_t)value;
    return used;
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

size_t event_encode(uint8_t out[EVENT_MAX_BYTES], const struct event *event, struct codec *codec)
{
    struct event *last = &codec->last[event->kind];
    size_t text_bytes = event->text ? strnlen(event->text, EVENT_MAX_TEXT) : 0;
    const uint32_t owner[] = {event->host, event->process, event->thread, event->context,
                              event->count};
    uint64_t flags = (text_bytes ? HAS_TEXT : 0) | (event->stack != last->stack ? NEW_STACK : 0),
             changed = 0;

    if (event->host != last->host || event->process != last->process ||
        event->thread != last->thread || event->context != last->context ||
        event->count != last->count)
        flags |= NEW_OWNER;
    for (uint32_t i = event->count; i--;)
        changed = 2 * changed + (event->fields[i] != last->fields[i]);

    size_t used = varint_encode(out, event->kind);

    used += varint_encode(out + used, flags | changed << FIRST_FIELD_BIT);
    used += varint_encode(out + used, event->time_ns - codec->time_ns);
    for (size_t i = 0; flags & NEW_OWNER && i < sizeof(owner) / sizeof(*owner); i++)
        used += varint_encode(out + used, owner[i]);
    if (flags & NEW_STACK)
        used += varint_encode(out + used, last->stack = event->stack);
    for (; changed; changed &= changed - 1) {
        int i = __builtin_ctzll(changed);
        uint64_t delta = event->fields[i] - last->fields[i];

        used += varint_encode(out + used, zigzag(delta));
        last->fields[i] = event->fields[i];
    }
    if (flags & NEW_OWNER) {
        memcpy(last, event, offsetof(struct event, fields));
        memset(last->fields + last->count, 0, (EVENT_MAX_FIELDS - last->count) * sizeof(uint64_t));
    }
    if (text_bytes) {
        used += varint_encode(out + used, text_bytes);
        memcpy(out + used, event->text, text_bytes);
    }
    codec->time_ns = event->time_ns;
    return used + text_bytes;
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
