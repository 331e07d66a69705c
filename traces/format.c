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

size_t event_encode(uint8_t out[EVENT_MAX_BYTES], const struct event *event, uint64_t previous_ns)
{
    size_t text_bytes = event->text ? strnlen(event->text, EVENT_MAX_TEXT) : 0;
    const uint64_t head[] = {event->kind, event->time_ns - previous_ns,
                             event->host, event->thread,
                             event->site, event->count,
                             text_bytes};
    size_t used = 0;

    for (size_t i = 0; i < sizeof(head) / sizeof(head[0]); i++)
        used += varint_encode(out + used, head[i]);
    for (uint32_t i = 0; i < event->count; i++)
        used += varint_encode(out + used, event->fields[i]);
    if (text_bytes)
        memcpy(out + used, event->text, text_bytes);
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

bool event_decode(struct byte_source source, struct event *event, char text[EVENT_MAX_TEXT + 1])
{
    enum { ELAPSED, HOST, THREAD, SITE, COUNT, TEXT_BYTES, HEAD_FIELDS };
    uint64_t head[HEAD_FIELDS];

    for (size_t i = 0; i < HEAD_FIELDS; i++)
        if (!varint_decode(source, &head[i]))
            return false;
    if (head[COUNT] > EVENT_MAX_FIELDS || head[TEXT_BYTES] > EVENT_MAX_TEXT)
        return false;
    event->time_ns += head[ELAPSED];
    event->host = (uint32_t)head[HOST];
    event->thread = (uint32_t)head[THREAD];
    event->site = head[SITE];
    event->count = (uint32_t)head[COUNT];
    memset(event->fields, 0, sizeof(event->fields));
    for (uint32_t i = 0; i < event->count; i++)
        if (!varint_decode(source, &event->fields[i]))
            return false;
    for (size_t i = 0; i < head[TEXT_BYTES]; i++) {
        int byte = source.next(source.self);

        if (byte < 0)
            return false;
        text[i] = (char)byte;
    }
    text[head[TEXT_BYTES]] = '\0';
    event->text = head[TEXT_BYTES] ? text : NULL;
    return true;
}
