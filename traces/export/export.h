/* A stream of events in other tools' formats. Each exporter writes as it goes. */
#ifndef TRACES_EXPORT_EXPORT_H
#define TRACES_EXPORT_EXPORT_H

#include "traces/checks/checks.h"

struct exporter {
    const char *name;
    void (*begin)(FILE *out, struct stacks *stacks);
    void (*add)(const struct event *event, uint64_t number);
    void (*completed)(const struct completed *work); /* before its completion is added; or NULL */
    bool (*end)(const json_t *findings);             /* closes the file. False: a write failed */
};

extern const struct exporter pcap_exporter, perfetto_exporter, html_exporter;

/* mad.c: a connection manager's message, as the 256 bytes of a management datagram. */
enum { MAD_BYTES = 256 };
void mad_build(uint8_t mad[MAD_BYTES], const char *name, const struct event *message,
               uint32_t from_ip, uint32_t to_ip);

static inline void put_big_endian(uint8_t *out, uint64_t value, size_t bytes)
{
    for (; bytes--; value >>= 8)
        out[bytes] = (uint8_t)value;
}

static inline bool close_output(FILE *out)
{
    bool good = !ferror(out);

    return !fclose(out) && good;
}

#endif
