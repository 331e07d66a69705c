/*
 * A connection manager's message as a management datagram (MAD), for captures. The layouts are
 * those of chapter 12 of the InfiniBand specification, and of its annex A11 for the IP header.
 */
#ifndef TRACES_EXPORT_MAD_H
#define TRACES_EXPORT_MAD_H

#include "traces/event.h"

enum { MAD_BYTES = 256 };

/* `name` is the text of the `packet` event, and `message` the `cm_message` event before it. */
void mad_build(uint8_t mad[MAD_BYTES], const char *name, const struct event *message,
               uint32_t from_ip, uint32_t to_ip);

/* Stores the low `bytes` bytes of the value in network order. */
static inline void put_big_endian(uint8_t *out, uint64_t value, size_t bytes)
{
    for (; bytes--; value >>= 8)
        out[bytes] = (uint8_t)value;
}

#endif
