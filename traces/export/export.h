/*
 * traces/export is the top layer of traces/: it writes a stream of events in other tools' formats.
 * It may use everything else in traces/. An export writes as it goes, and holds no list of events.
 * A new format is one file that defines a struct export_format.
 */
#ifndef TRACES_EXPORT_EXPORT_H
#define TRACES_EXPORT_EXPORT_H

#include "traces/base/files.h"
#include "traces/checks/checks.h"

/* `self` is what begin() returned. */
struct export_format {
    const char *name;

    /* Takes over the file. */
    void *(*begin)(FILE *out, struct stacks *stacks);
    void (*add)(void *self, const struct event *event, uint64_t number);

    /* A WR that the checks have matched with its CQE, before that event is added. May be NULL. */
    void (*completed)(void *self, const struct completed_wr *wr);

    /* Closes the file and frees `self`. False, with errno, if a write failed. */
    bool (*end)(void *self, const json_t *findings);

    uint64_t max_events; /* that its viewer can show; 0: any number */
};

extern const struct export_format pcap_format, perfetto_format, html_format;

#endif
